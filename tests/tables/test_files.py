"""Files of tables other than a plain CSV file."""

import bz2
import gzip
import lzma

import pandas as pd
import pyreadstat
import pytest

import mlrpoly as mp

TABLE = pd.DataFrame({"town": ["Zürich", "007", None, "NA"] * 3, "dose": [0.5, None, 2.5, 0.5] * 3})
ARFF = (
    """% A note
@relation doses
@attribute town {007,NA,Zürich}
@attribute dose numeric
@data
"""
    + "Zürich,0.5\n007,?\n?,2.5\nNA,0.5\n" * 3
)
SURVEY = """Id,Q1,Q2
Id of the answer,"Do you
cycle?",Which drink?
"{""ImportId"":""id""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"
100,No,Juice
"""
WRITERS = {
    "parquet": TABLE.to_parquet,
    "XLSX": lambda path: TABLE.to_excel(path, index=False, engine="openpyxl"),
    "dta": lambda path: TABLE.fillna({"town": ""}).to_stata(path, write_index=False),
    "sav": lambda path: pyreadstat.write_sav(TABLE.fillna({"town": ""}), str(path)),
    "arff": lambda path: path.write_text(ARFF, encoding="utf-8"),
}


@pytest.fixture
def written(tmp_path):
    def written(content, name="table.csv"):
        (path := tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        return path

    return written


@pytest.mark.parametrize("suffix", WRITERS)
def test_learn_goes_by_the_suffix_and_read_csv_says_so(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"table.{suffix}")
    assert mp.learn(path).identical(mp.learn(TABLE))
    with pytest.raises(mp.DataError, match=r"mp\.learn"):
        mp.read_csv(path)
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(mp.DataError, match="cannot be read as"):
        mp.learn(path)


def test_text_under_a_workbooks_name_and_a_title_in_a_workbook(written, tmp_path):
    assert len(mp.learn(written("a\tb\n1\tu\n", "table.xls")).variables) == 2
    pd.DataFrame([["Doses", None], ["a", "b"]]).to_excel(
        tmp_path / "t.xlsx", header=False, index=False
    )
    with pytest.warns(mp.MLRWarning, match="title"):
        mp.learn(tmp_path / "t.xlsx")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["BMI", "ID3", "MZ"])
def test_a_first_name_that_looks_like_another_formats_mark(written, pack, encoding, name):
    table = mp.read_csv(written(pack(f"{name},Größe\n21.5,groß\n".encode(encoding))))
    assert table.to_dict("list") == {name: [21.5], "Größe": ["groß"]}


def test_further_header_rows_get_a_warning_and_a_way_out(written):
    with pytest.warns(mp.MLRWarning, match=r"skiprows=\[1, 2\]"):
        mp.read_csv(written(SURVEY))
    found = mp.read_csv(written(SURVEY), skiprows=[1, 2])
    assert found.to_dict("list") == {"Id": [100], "Q1": ["No"], "Q2": ["Juice"]}
    with pytest.warns(mp.MLRWarning, match=r"skiprows=\[1\]"):
        mp.read_csv(written("Q1,Q2\nDo you cycle?,Which drink?\n" + "No,Tea\nYes,Juice\n" * 5))


def test_a_repeated_name_has_a_way_out(written):
    path = written("Title\n\nQ1,Q1\n1,u\n")
    with pytest.raises(mp.DataError, match="header=False, skiprows=3"):
        mp.read_csv(path)
    assert mp.read_csv(path, header=False, skiprows=3).to_dict("list") == {"x1": [1], "x2": ["u"]}


def test_columns_parted_by_spaces(written):
    path = written("  a    b\n 10  dry\n  2  wet \n")
    with pytest.warns(mp.MLRWarning, match="sep=' '"):
        mp.read_csv(path)
    assert mp.read_csv(path, sep=" ").to_dict("list") == {"a": [10, 2], "b": ["dry", "wet"]}
    with pytest.raises(mp.DataError, match="sep=' '"):
        mp.read_csv(written('"a" "b"\n1 "dry"\n2 "wet"\n'))
    assert mp.read_csv(written("town\nNew York\nSan Diego\nLas Vegas\n")).shape == (3, 1)
