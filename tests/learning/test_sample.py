"""The rows as the learners see them, and the loop of EM that runs on them."""

import numpy as np
import pytest

from mlrpoly.learning.families.factored import MixtureSteps
from mlrpoly.learning.models.whole import LaidOut
from mlrpoly.learning.shared.em import EMSchedule, run_em
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import distinct_rows
from tests.learning.samples import as_sample


def test_rows_that_differ_only_in_the_first_of_many_columns_stay_apart():
    codes = np.zeros((3, 70), np.int8)
    codes[:, 0] = [2, 0, 1]
    assert distinct_rows(codes, [3] * 70)[1].tolist() == [2, 0, 1]


def test_each_batch_is_scaled_to_the_weight_of_the_whole_sample():
    sample = as_sample(np.arange(8)[:, None], [1, 1, 1, 1, 2, 9, 4, 9])
    steps, rng = MixtureSteps(LaidOut(sample), Priors(sample), 2, 1.0), np.random.default_rng(0)
    run = run_em(steps, steps.start(rng), EMSchedule(batches=4, epochs=1), rng, lambda: None)
    assert run.counts.masses.sum() == pytest.approx(28, rel=1e-5)
