"""Names for stand-in variables."""

import pytest

import mlrpoly as mp
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable


def test_unused_names_avoid_earlier_stand_ins():
    scope = Scope([Variable("x")])
    for count in (0, 1, 3, 2):
        names = scope.unused_names(count)
        assert len(names) == len(set(names) - set(scope.positions)) == count
        scope = scope.union(map(Variable, names))


@pytest.mark.parametrize(
    ("states", "value", "state"),
    [
        ([54, 55], "55", 55),
        (["54", "55"], 55.0, "55"),
        ([False, True], "true", True),
        (["55", 55], "55", "55"),
        (["1.1", "2"], "1.10", None),
        (["1.1", "1.10"], 1.1, None),
        (["007", "008"], 7, None),
        ([0, 1, 2], "true", None),
        (["TRUE", "FALSE"], 1, None),
    ],
)
def test_text_stands_for_the_value_that_it_spells_if_only_one_state_fits(states, value, state):
    variable = mp.Variable("x", states)
    if state is None:
        with pytest.raises(mp.VariableError, match="has no state"):
            mp.indicator(variable, value)
    else:
        assert mp.indicator(variable, value).normalize().mode() == {"x": state}
