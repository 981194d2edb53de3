"""Names for stand-in variables."""

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable


def test_unused_names_avoid_earlier_stand_ins():
    scope = Scope([Variable("x")])
    for count in (0, 1, 3, 2):
        names = scope.unused_names(count)
        assert len(names) == len(set(names) - set(scope.positions)) == count
        scope = scope.union(map(Variable, names))
