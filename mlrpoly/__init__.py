"""Probability distributions over discrete variables as multilinear polynomials."""

from mlrpoly.algebra.variables import Variable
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
from mlrpoly.learning.learn import learn
from mlrpoly.learning.settings import Approx, ClosedPatterns, Exact, Factored, FixedSize, Grown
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
    parse,
    product,
)
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.evaluator import Evaluator
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.positivity.export import Encoding
from mlrpoly.positivity.results import Optimum, Positivity
from mlrpoly.report import Report
from mlrpoly.tables.csv import read_csv
from mlrpoly.tables.encoded import EncodedRows

__version__ = "0.1.0"

__all__ = [
    "Approx",
    "ArgumentError",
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
    "LimitError",
    "MLRError",
    "MLRWarning",
    "NotADistributionError",
    "NotAnEventError",
    "Optimum",
    "Polynomial",
    "Positivity",
    "Range",
    "Report",
    "Variable",
    "VariableError",
    "ZeroProbabilityError",
    "booleans",
    "conditional",
    "from_array",
    "from_cnf",
    "from_sympy",
    "indicator",
    "indicators",
    "learn",
    "load",
    "mixture",
    "parse",
    "product",
    "read_csv",
]
