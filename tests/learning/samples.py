"""Training rows for the tests that call a learner's parts directly."""

from mlrpoly.learning.shared.training import Training
from mlrpoly.tables.weights import Rows


def as_sample(table, counts=None):
    return Training.of(Rows.read(table, counts), "counts").sample()
