"""An iteration of EM beside StepMix's, and how the learners' time and memory follow the table."""

from functools import partial

import numpy as np

import mlrpoly as mp
from benchmarks import common
from benchmarks.latent_classes import fit_stepmix
from mlrpoly.learning.families.factored import MixtureSteps
from mlrpoly.learning.models import mixture_rows
from mlrpoly.learning.models.whole import LaidOut
from mlrpoly.learning.shared.em import EMSchedule, run_em
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.training import Training
from mlrpoly.tables.weights import Rows


def our_iteration(train) -> float:
    sample, rng = Training.of(Rows.read(train, None), "counts").sample(), np.random.default_rng(0)
    steps = MixtureSteps(LaidOut(sample), Priors(sample), 64, 1.0)
    schedule = EMSchedule(least_steps=20, most_steps=20)
    return (
        common.seconds(partial(run_em, steps, steps.start(rng), schedule, rng, lambda: None), 3)
        / 20
    )


def letter() -> list[list]:
    train, _ = next(common.splits("letter"))
    few, many = (common.seconds(partial(fit_stepmix, train, 64, n, 0), 1) for n in (2, 22))
    peer, numba = (many - few) / 20, our_iteration(train)
    threshold, mixture_rows._KERNEL_WORK = mixture_rows._KERNEL_WORK, np.inf
    numpy = our_iteration(train)
    mixture_rows._KERNEL_WORK = threshold
    times = {"StepMix": peer, "Numba": numba, "NumPy": numpy}
    return [[name, time * 1000, peer / time] for name, time in times.items()]


def chains(n_rows: int, n_columns: int) -> np.ndarray:
    """Bits that each repeat the one before nine times in ten."""
    flips = np.random.default_rng(0).random((n_rows, n_columns)) < 0.1
    return np.bitwise_xor.accumulate(flips, axis=1)


def fitted(kind: str, rows: np.ndarray) -> list:
    found = []
    fit = partial(mp.learn, rows, terms=None if kind == "default" else kind)
    _, peak = common.extra_megabytes(lambda: found.extend(common.timed(fit)))
    return [kind, *rows.shape, found[0], found[1].size, peak]


def by_shape():
    mp.learn(chains(500, 20), terms="auto")  # loads the kernels
    for n_rows in (20_000, 200_000, 1_000_000):
        yield fitted("default", common.synthetic(n_rows))
    for kind in ("default", "auto"):
        for shape in ((2000, 100), (20_000, 100), (2000, 1000)):
            yield fitted(kind, chains(*shape))


def main() -> None:
    common.print_machine()
    common.print_table("Letter, with 64 terms", ["", "EM iteration, ms", "Ratio"], letter())
    header = ["Learner", "Rows", "Columns", "Seconds", "Size", "Peak of the process, MB"]
    common.print_table("Synthetic tables", header, by_shape())


if __name__ == "__main__":
    main()
