"""Probability distributions over discrete variables as multilinear polynomials."""

from importlib import import_module as _import_module
from typing import Any as _Any

from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.budget import budget
from mlrpoly.errors import (
    ArgumentError,
    DataError,
    LimitError,
    MLRError,
    MLRWarning,
    NotADistributionError,
    NotAnEventError,
    VariableError,
    ZeroProbabilityError,
)
from mlrpoly.inference.evidence import Range
from mlrpoly.learning.bootstrap import Refits, bootstrap
from mlrpoly.learning.learn import learn
from mlrpoly.learning.settings import (
    Approx,
    Classes,
    ClosedPatterns,
    Exact,
    Factored,
    FixedSize,
    Graph,
    Grown,
    HiddenTrees,
)
from mlrpoly.objects.bayes_net import BayesNet
from mlrpoly.objects.constructors import (
    booleans,
    conditional,
    from_array,
    from_cnf,
    from_sympy,
    indicator,
    indicators,
    mixture,
    parameter,
    parse,
    product,
)
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.evaluator import Evaluator
from mlrpoly.objects.events import all_of, any_of, at_least, same, value
from mlrpoly.objects.loading import from_bayes_net, load
from mlrpoly.objects.networks import from_uai
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.objects.random_variables import all_different, apply, maximum, minimum, reduce, uniform
from mlrpoly.pickles import current as _current
from mlrpoly.pickles import released as _released
from mlrpoly.positivity.export import Encoding
from mlrpoly.positivity.results import Optimum, Positivity
from mlrpoly.report import Report
from mlrpoly.tables.encoded import EncodedRows
from mlrpoly.tables.reading.csv import read_csv

__version__ = "0.3.0"

__all__ = [
    "Approx",
    "ArgumentError",
    "BayesNet",
    "Classes",
    "ClosedPatterns",
    "DataError",
    "Distribution",
    "EncodedRows",
    "Encoding",
    "Evaluator",
    "Exact",
    "Factored",
    "FixedSize",
    "Graph",
    "Grown",
    "HiddenTrees",
    "LimitError",
    "MLRError",
    "MLRWarning",
    "NotADistributionError",
    "NotAnEventError",
    "Optimum",
    "Polynomial",
    "Positivity",
    "Range",
    "Refits",
    "Report",
    "Variable",
    "VariableError",
    "ZeroProbabilityError",
    "all_different",
    "all_of",
    "any_of",
    "apply",
    "at_least",
    "booleans",
    "bootstrap",
    "budget",
    "conditional",
    "from_array",
    "from_bayes_net",
    "from_cnf",
    "from_sympy",
    "from_uai",
    "indicator",
    "indicators",
    "learn",
    "load",
    "maximum",
    "minimum",
    "mixture",
    "parameter",
    "parse",
    "product",
    "read_csv",
    "reduce",
    "same",
    "uniform",
    "unpickle",
    "value",
]


def unpickle(kind: str, *parts: _Any) -> _Any:
    """Rebuild a pickled object. `pickle.loads` calls this, and a program need not.

    It is the only name of this package that a pickle of a model holds. What it is given is trusted,
    so a distribution is not proven again. To open a file from elsewhere, use `load`.

    Args:
        kind: the public name of the object's class.
        *parts: the object's contents. Those of a model begin with the bytes that `save` writes.

    Returns:
        The object.

    Raises:
        DataError: the pickle is damaged, or comes from a newer release.

    Cost: linear in the size of the object.

    >>> import pickle
    >>> pickle.loads(pickle.dumps(mp.parse("1 + x")))
    1 + x
    """
    return _current.rebuilt(kind, parts)


_current.register(unpickle, {name: globals()[name] for name in __all__})
_released.install()


def __getattr__(name: str) -> _Any:
    """Import a module that needs an extra on its first use, so that `mp.plot` just works."""
    if name in ("dask", "plot", "sklearn", "strategies"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
