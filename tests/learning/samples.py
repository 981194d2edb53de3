"""Training rows for the tests that call a learner's parts directly."""

from mlrpoly.learning.shared.training import Training, read_rows


def as_sample(table, counts=None):
    return Training.of(*read_rows(table, counts), "counts").sample()
