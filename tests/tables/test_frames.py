"""Tables in memory, on their way into `learn` and back out of `sample` and `impute`."""

import copy
import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mlrpoly as mp

QUICK = mp.Factored(size=2, restarts=1, smoothing=1, temperature=1)
COLUMNS = {
    "x1": ["b", "a", None, "b"] * 5,
    "x2": [3, 7, 7, None] * 5,
    "x3": [True, None, False, True] * 5,
    "x4": [0.5, 1.5, None, 0.5] * 5,
}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
FRAME = pd.DataFrame(COLUMNS)


def learn(table, **options):
    return mp.learn(table, terms=QUICK, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: FRAME.convert_dtypes(),
        lambda: FRAME.convert_dtypes(dtype_backend="pyarrow"),
        lambda: FRAME.astype("category"),
        lambda: FRAME.astype(object).set_axis(pd.MultiIndex.from_product([range(4), range(5)])),
        lambda: FRAME.astype({"x4": "float32", "x2": "UInt8"}),
        lambda: pl.DataFrame(COLUMNS),
        lambda: pl.DataFrame(COLUMNS, schema_overrides={"x1": pl.Categorical}),
        lambda: pl.DataFrame(COLUMNS, schema_overrides={"x1": pl.Enum(["a", "b"])}),
        lambda: pa.table(COLUMNS),
        lambda: RECORDS,
        lambda: [{name: v for name, v in row.items() if v is not None} for row in RECORDS],
        lambda: FRAME.to_numpy(),
    ],
)
def test_every_kind_of_table_gives_the_same_model(make):
    expected, table = learn(FRAME), make()
    assert learn(table).identical(expected)
    ev = expected.compile("numpy")
    np.testing.assert_array_equal(ev.log_prob(table), ev.log_prob(FRAME))
    assert ev.impute(table).to_numpy().tolist() == ev.impute(FRAME).to_numpy().tolist()


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["u", None, "v"]),
        pd.Series(["u", None, "v"], dtype="string"),
        pd.Series(["u", None, 1], dtype=object),
        pd.Series([1, None, 2], dtype="Int16"),
        pd.Series([1, None, 2], dtype="float32"),
        pd.Series([0.1, None, 2], dtype="Float32"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([True, True, False]),
        pd.Series([1, 1, 2], dtype="uint8"),
        pd.Series(pd.Categorical(["low", None, "high"], ["low", "mid", "high"], ordered=True)),
    ],
    ids=lambda column: str(column.dtype),
)
def test_results_keep_the_training_dtypes(column):
    table = pd.DataFrame({"a": column, "b": 0})
    d, before = learn(table), table.copy()
    assert d.sample(5, rng=0).a.dtype == column.dtype
    for method in ("mode", "sample"):
        filled = d.compile("numpy").impute(table, method)
        assert filled.a.dtype == column.dtype
        assert filled.a.notna().all()
        assert filled.a[column.notna()].equals(column.dropna())
    pd.testing.assert_frame_equal(table, before)


def test_no_call_changes_its_arguments():
    rows, states, known = copy.deepcopy(RECORDS), {"x1": ["a", "b"]}, {"x1": {"a", "b"}, "x2": 7}
    d = learn(rows, states=states)
    d.compile("numpy").impute(rows)
    d.posteriors(known)
    assert (rows, states, known) == (RECORDS, {"x1": ["a", "b"]}, {"x1": {"a", "b"}, "x2": 7})


def test_whole_floats_are_integer_states():
    d = learn({"n": [3, 7, np.nan, 7]})
    assert repr(d.variables[0].states) == "(3, 7)"
    assert d.prob({"n": 7}) == d.prob({"n": 7.0}) > 0.5


def test_the_order_of_categories_does_not_change_a_score():
    ev = learn(FRAME).compile("numpy")
    first, second = (FRAME.astype({"x1": pd.CategoricalDtype(list(s))}) for s in ("ab", "bza"))
    np.testing.assert_array_equal(ev.log_prob(first), ev.log_prob(second))


def test_dates_are_labels():
    table = pd.DataFrame({"day": [datetime.date(2024, 1, day) for day in (1, 2, 2)]})
    d, day = learn(table), datetime.date(2024, 1, 2)
    assert d.variables[0].states == ("2024-01-01", "2024-01-02")
    assert d == learn(table.astype("datetime64[s]"))
    assert d.prob({"day": day}) == d.prob({"day": pd.Timestamp(day)}) > 0.5
    assert d.compile().impute(pl.DataFrame({"day": [day, None]})).day.tolist() == [day, day]
    stamps = pd.DataFrame({"day": pd.to_datetime([day, None])})
    assert d.compile().impute(stamps).day.tolist() == [pd.Timestamp(day)] * 2


def test_impute_leaves_foreign_columns_and_unseen_labels_alone():
    ev = learn(FRAME[["x1", "x2"]]).compile("numpy", extra="ignore", unknown="sum-out")
    filled = ev.impute(pd.DataFrame({"id": [None, 5], "x1": ["new", None], "x2": [None, 3]}))
    assert filled.x1.tolist() == ["new", "b"]
    assert filled.x2.tolist() == [7, 3]
    assert filled.id.isna().tolist() == [True, False]


@pytest.fixture(scope="module")
def ages():
    table = pd.DataFrame({"age": np.arange(20, 80), "old": np.arange(20, 80) > 53})
    return learn(table, bins={"age": [40, 53]})


def test_a_raw_number_stands_for_its_bin(ages):
    assert ages.variables[0].states == ("(-inf, 40]", "(40, 53]", "(53, inf)")
    middle = ages.prob({"age": "(40, 53]"})
    assert ages.prob({"age": 53}) == ages.prob({"age": 40.5}) == middle
    assert ages.prob({"age": mp.Range(above=40, at_most=53)}) == pytest.approx(middle)
    for cells in ([41, 53], [40.5, 53.0], ["(40, 53]", 44]):
        assert np.exp(ages.compile().log_prob(pd.DataFrame({"age": cells}))) == pytest.approx(
            middle
        )


@pytest.mark.parametrize("value", [{41, 42}, mp.Range(above=45), mp.Range(at_least=40)], ids=str)
def test_a_question_about_part_of_a_bin_is_refused(ages, value):
    with pytest.raises(mp.VariableError, match="40, 53"):
        ages.prob({"age": value})


def test_drawn_numbers_lie_in_their_bin_and_in_the_training_range(ages):
    drawn = ages.sample(200, rng=0).age
    assert drawn.dtype == np.int64
    assert 20 <= drawn.min() <= 40 < 53 < drawn.max() < 80
    assert ages.sample(9, given={"age": 41}, rng=0).age.between(41, 53).all()
    filled = ages.compile().impute(pd.DataFrame({"age": [None, 33.3], "old": True})).age
    assert 53 < filled[0] < 80
    assert filled[1] == 33.3


def test_a_count_gives_bins_of_equal_weight_to_numeric_columns_only():
    d = learn({"v": np.random.default_rng(0).normal(size=400), "k": [0, 1] * 200}, bins=4)
    assert list(d.posteriors()["v"].values()) == pytest.approx([0.25] * 4, abs=0.01)
    assert d.variables[1].edges is None


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"v": np.arange(200)}, {}, r"'v' looks like an identifier.*bins="),
        ({"id": [f"p{n}" for n in range(200)]}, {}, "'id' looks like an identifier.*Drop"),
        ({"id": list(range(200))}, {}, "'id' looks.*identifier"),
        ([], {}, "0 rows"),
        (FRAME[:0], {}, "0 rows"),
        ({"a": [None, None], "b": [1, 2]}, {}, "'a' has only missing.*states="),
        (FRAME, {"weights": [1]}, "20 rows"),
        (FRAME, {"weights": [1] * 19 + [-1]}, "position 19"),
        (FRAME[::-1], {"weights": pd.Series(range(20))}, "another order"),
        (FRAME, {"weights": [0] * 20}, "weight above 0"),
        (FRAME, {"bins": {"x1": 2}}, "'x1' cannot be binned"),
        (FRAME, {"bins": {"x44": 2}}, "Did you mean 'x4'"),
        (FRAME, {"states": {"x1": ["a"]}}, "no state 'b'.*states="),
        ({"a": [1, True]}, {}, "both True and 1"),
        ({"a": [[1], [2]]}, {}, "not labels"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "'a' is repeated"),
        ([1, 2, 3], {}, "two axes"),
        (None, {}, "A table must be"),
    ],
)
def test_faults_are_named(table, options, message):
    with pytest.raises(mp.MLRError, match=message):
        learn(table, **options)
