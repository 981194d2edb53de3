"""StepMix, the peer that fits the same kind of model as `Factored`."""

import warnings

import numpy as np
import pandas as pd
from stepmix import StepMix

from benchmarks.networks import as_codes


def fit_stepmix(
    train: pd.DataFrame, size: int, iterations: int = 100, tol: float = 1e-3
) -> StepMix:
    states = [len(column.cat.categories) for _, column in train.items()]
    outcomes = {"max_n_outcomes": max(states), "total_outcomes": sum(states)}
    model = StepMix(
        n_components=size,
        measurement="binary" if max(states) == 2 else "categorical",
        measurement_params=None if max(states) == 2 else outcomes,
        max_iter=iterations,
        abs_tol=tol,
        random_state=0,
        progress_bar=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns when the iterations run out
        return model.fit(as_codes(train).to_numpy())


def stepmix_score(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """With the number of classes doubled while a held-out fifth of the rows gains."""
    held = np.arange(len(train)) % 5 == 0
    size, best = 1, -np.inf
    while (score := _score(train[~held], train[held], 2 * size)) > best and size < 256:
        size, best = 2 * size, score
    return _score(train, test, size)


def _score(train: pd.DataFrame, test: pd.DataFrame, size: int) -> float:
    return fit_stepmix(train, size).score(as_codes(test).to_numpy())
