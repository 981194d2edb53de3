from fractions import Fraction

import pandas as pd
import polars as pl
import pytest

import mlrpoly as mp

rain, wet = mp.Variable("rain", ["no", "yes"]), mp.Variable("wet", ["dry", "damp"])
(wind,) = mp.booleans("wind")
ROWS = [[[0.9, 0.1], [0.8, 0.2]], [[0.3, 0.7], [0, 1]]]
FRAME = pd.DataFrame(
    [*ROWS[0], *ROWS[1]],
    pd.MultiIndex.from_product([rain.states, [0, 1]], names=["rain", "wind"]),
    pd.Index(wet.states, name="wet"),
)


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        {"yes": {1: {"damp": 1}, 0: [0.3, 0.7]}, "no": ROWS[0]},
        {(r, w): ROWS[i][w] for i, r in enumerate(rain.states) for w in (0, 1)},
        FRAME,
        FRAME.iloc[::-1, ::-1].rename_axis(index=[None, None], columns=None),
        FRAME.swaplevel(),
        FRAME.T,
        FRAME.stack().sort_values(),
        {"no": pd.DataFrame(ROWS[0]), "yes": [pd.Series({"damp": 0.7, "dry": 0.3}), [0, 1]]},
    ],
)
def test_every_spelling_of_a_table(table):
    p = mp.conditional(wet, table, given=[rain, wind], exact=True)
    assert p.to_array(rain, wind, wet).astype(float).tolist() == ROWS
    assert p.evaluate({"rain": "no", "wind": 0, "wet": "damp"}) == Fraction(1, 10)
    assert p.marginalize(wet) == 1


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"no": [0.9, 0.2], "yes": [0.3, 0.7]}, "'rain': 'no'.*sum to 1"),
        ({"no": [1.1, -0.1], "yes": [0.3, 0.7]}, "negative"),
        ({"no": [0.9, 0.1]}, "lacks.*'yes'"),
        ({"no": [1], "yes": [0.3, 0.7]}, "one entry"),
        ({"no": [0.9, 0.1], "Yes": [0.3, 0.7]}, "Did you mean 'yes'"),
    ],
)
def test_each_row_is_checked(table, words):
    with pytest.raises(mp.MLRError, match=words):
        mp.conditional(wet, table, given=[rain])


def test_the_labels_of_a_boolean_are_not_taken_for_its_probabilities():
    shares = pd.Series([1] * 19 + [0]).value_counts(normalize=True)  # the commonest comes first
    assert mp.conditional(wind, shares).prob(wind) == 0.95
    assert mp.conditional(wind, pd.DataFrame([[0.95, 0.05]], ["all"])).prob(wind) == 0.05
    backwards = mp.Variable("x", [1, 0])
    assert mp.conditional(backwards, pd.Series([0.95, 0.05])).prob({"x": 1}) == 0.05


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (pl.DataFrame(ROWS[0]), "without an index"),
        (FRAME.droplevel("wind"), "2 levels in all, but need one for each of 'rain', 'wind'"),
        (pd.concat([FRAME, FRAME[:1]]), "given {'rain': 'no', 'wind': 0} twice"),
        (FRAME[1:], "lacks the row"),
        (pd.Series(ROWS, pd.Index([0, 1], name="wind")), "'wind', which comes later"),
    ],
)
def test_a_frame_that_cannot_be_read_by_its_labels_is_refused(table, words):
    with pytest.raises(mp.DataError, match=words):
        mp.conditional(wet, table, given=[rain, wind])


def test_sevenths_as_exact_floats_ask_for_fractions():
    with pytest.raises(mp.NotADistributionError, match="give Fractions"):
        mp.conditional(mp.Variable("die", range(6)), [1 / 7] * 5 + [2 / 7], exact=True)
