"""Probability distributions over discrete variables as multilinear polynomials."""

from importlib import import_module as _import_module
from typing import Any as _Any

from mlrpoly.algebra.scopes.variables import Variable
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
    Grown,
    HiddenTrees,
)
from mlrpoly.objects.constructors import (
    booleans,
    conditional,
    from_array,
    from_cnf,
    from_sympy,
    indicator,
    indicators,
    load,
    mixture,
    parameter,
    parse,
    product,
)
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.evaluator import Evaluator
from mlrpoly.objects.events import all_of, any_of, at_least, same, value
from mlrpoly.objects.networks import from_bayes_net
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.positivity.export import Encoding
from mlrpoly.positivity.results import Optimum, Positivity
from mlrpoly.report import Report
from mlrpoly.tables.encoded import EncodedRows
from mlrpoly.tables.reading.csv import read_csv

__version__ = "0.2.0"

__all__ = [
    "Approx",
    "ArgumentError",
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
    "all_of",
    "any_of",
    "at_least",
    "booleans",
    "bootstrap",
    "conditional",
    "from_array",
    "from_bayes_net",
    "from_cnf",
    "from_sympy",
    "indicator",
    "indicators",
    "learn",
    "load",
    "mixture",
    "parameter",
    "parse",
    "product",
    "read_csv",
    "same",
    "value",
]


def __getattr__(name: str) -> _Any:
    """The modules that need an extra load on first use, so `mp.plot` needs no import of its own."""
    if name in ("dask", "plot", "sklearn", "strategies"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
