from fractions import Fraction

import pytest

import mlrpoly as mp

rain, wet = mp.Variable("rain", ["no", "yes"]), mp.Variable("wet", ["dry", "damp"])
(wind,) = mp.booleans("wind")
ROWS = [[[0.9, 0.1], [0.8, 0.2]], [[0.3, 0.7], [0, 1]]]


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        {"yes": {1: {"damp": 1}, 0: [0.3, 0.7]}, "no": ROWS[0]},
        {(r, w): ROWS[i][w] for i, r in enumerate(rain.states) for w in (0, 1)},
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
