"""The suffixes of other formats, under which a saved model would mislead whoever opens it."""

from __future__ import annotations

from pathlib import Path

from mlrpoly.errors import ArgumentError

_OTHER_FORMATS = {
    "a network": "bif bifxml xmlbif xbif xdsl dsl dsc net hugin oobn dne neta uai o3prm pgmx dot",
    "a formula": "cnf wcnf dimacs opb lp mps smt2 nnf sdd psdd",
    "a table": "csv tsv tab parquet pq feather arrow xlsx xlsm xls xlsb ods dta sav zsav arff",
    "data": "json jsonl xml yaml yml toml npy npz mat h5 hdf5 rds rda rdata sqlite onnx pmml pt",
    "a pickle": "pkl pickle joblib",
    "a document": "txt md tex html htm pdf svg png jpg jpeg py ipynb",
    "an archive": "gz bz2 xz zst zip tar 7z",
}
_KINDS = {f".{suffix}": kind for kind, text in _OTHER_FORMATS.items() for suffix in text.split()}


def for_saving(path: Path) -> Path:
    """Return the path, unless its suffix promises a format that `save` does not write."""
    if kind := _KINDS.get(path.suffix.lower()):
        other_way = " For other programs, BayesNet.write writes a network." * (kind == "a network")
        raise ArgumentError(
            f"save writes mlrpoly's own format, but the suffix {path.suffix} stands for {kind} in "
            f"another format. Save it as {path.with_suffix('.mlr').name}.{other_way}"
        )
    return path
