"""Empty rows among tick boxes, and rows that may be sums."""

import pytest

import mlrpoly as mp


@pytest.fixture
def read(tmp_path):
    def read(lines, ending="\n"):
        path = tmp_path / "table.csv"
        path.write_bytes("".join(line + ending for line in lines.split(" / ")).encode())
        return mp.read_csv(path)

    return read


@pytest.mark.parametrize("ending", ["\n", "\n\n", "\r\r\n"])
@pytest.mark.parametrize(
    "lines",
    [
        "Cat,Dog / Cat, / ,Dog / Cat,Dog / , / ,",
        "Cat,Dog / Cat, / , / , / ,Dog / Cat,Dog",
        "Cat,Dog,Other / Cat,, / ,Dog,emu / ,, / ,, / Cat,Dog,yak",
    ],
)
def test_empty_cells_are_a_respondent_but_a_blank_line_is_not(read, lines, ending):
    assert (read(lines, ending)["Cat"] == "Cat").mean() == 0.4


def test_zero_is_no_tick(read):
    assert read("id,dose / 1,0 / 2, / 3,0 / 4,")["dose"].isna().tolist() == [False, True] * 2


@pytest.mark.parametrize(
    ("lines", "row"),
    [
        ("g,n / Total,100 / Male,45 / Female,55 / Young,30 / Old,70", 1),
        ("g,n / Total,101 / A,20 / B,30 / C,50", 1),
        ("g,n / A,20 / B,30 / C,51 / Total,100 / Average,33", 4),
        ("g,n / A,10 / B,20 / C,30 / England,60", 4),
        ("g,n / England,100 / A,25 / B,15 / C,60 / Average,33.3", 1),
        ("g,n / A,25 / B,15 / C,60 / England,100 / Mean,33.3", 4),
        ("g,n,a,b,c / A,25,30,1,7 / B,15,40,3,9 / C,60,50,2,8 / England,100,44,2,8", 4),
        ("sex,smoke,n / M,y,10 / M,n,25 / F,y,30 / F,, 40 / ,n,7 / ,,112", 6),
        ("g,share / A,0.25 / B,0.15 / C,0.6 / England,1.0", 4),
        ("g,n / A,10 / Total,10", 2),
    ],
)
def test_the_refusal_names_the_row_that_may_be_a_sum(read, lines, row):
    with pytest.raises(mp.DataError, match=rf"skiprows=\[{row}[],]"):
        read(lines)


def test_a_last_row_that_only_begins_like_a_statistic_is_data(read):
    assert len(read("state,n / Iowa,25 / Ohio,15 / Utah,60 / Texas,100 / Minnesota,33")) == 5


def test_a_box_may_be_called_like_a_missing_value(read):
    table = read("Area,Pets,, / ,Cat,Dog,N/A / N,Cat,, / S,,,N/A / N,,Dog, / S,,,N/A / N,Cat,Dog,")
    assert table["Pets: N/A"].tolist() == ["not ticked", "N/A"] * 2 + ["not ticked"]


def test_a_second_header_row_may_stand_above_free_text(read):
    table = read("Area,Car, / ,Make,Model / N,Ford,Ka / S,Fiat,Uno / N,Audi,A3 / S,Kia,Rio")
    assert list(table) == ["Area", "Car: Make", "Car: Model"]
    assert len(table) == 4


def test_a_sum_by_chance_with_data_below_it_is_data(read):
    assert read("name,age / Ann,12 / Bob,35 / Cy,47 / Di,60")["age"].tolist() == [12, 35, 47, 60]
