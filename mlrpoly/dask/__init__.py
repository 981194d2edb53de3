"""Learning from, scoring and filling Dask DataFrames, for tables beyond one machine's memory."""

from mlrpoly.errors import missing_extra

try:
    import dask.dataframe  # noqa: F401
except ImportError as error:
    raise missing_extra("mlrpoly.dask", "dask", "dask") from error

from mlrpoly.dask.fitting import learn
from mlrpoly.dask.mapping import impute, log_prob, predict_proba

__all__ = ["impute", "learn", "log_prob", "predict_proba"]
