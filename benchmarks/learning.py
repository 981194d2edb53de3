"""The time and memory of the default learner, beside StepMix."""

from functools import partial

import numpy as np

import mlrpoly as mp
from benchmarks import common
from benchmarks.latent_classes import fit_stepmix
from mlrpoly.learning.mixtures import expectation
from mlrpoly.learning.mixtures.em import Priors, run_em
from mlrpoly.learning.training import read_sample


def our_iteration(train) -> float:
    sample = read_sample(train, None, None, None)
    rows, priors = expectation.Rows(sample), Priors(sample)
    start = priors.start(64, np.random.default_rng(0))
    run = partial(run_em, rows, priors, start, 1.0, 1e-3, lambda: None)
    return common.seconds(run, 3) / len(run().objectives)


def letter() -> list[list]:
    train, _ = next(common.splits("letter"))
    few, many = (common.seconds(partial(fit_stepmix, train, 64, n, 0), 3) for n in (2, 22))
    peer, numba = (many - few) / 20, our_iteration(train)
    whole, _ = common.timed(partial(mp.learn, train))
    threshold, expectation._KERNEL_WORK = expectation._KERNEL_WORK, np.inf
    numpy, (whole_numpy, _) = our_iteration(train), common.timed(partial(mp.learn, train))
    expectation._KERNEL_WORK = threshold
    return [
        ["StepMix", peer * 1000, "", "", ""],
        ["Numba", numba * 1000, peer / numba, whole, whole / peer],
        ["NumPy", numpy * 1000, peer / numpy, whole_numpy, whole_numpy / peer],
    ]


def by_rows(n_rows: int) -> list:
    rows, found = common.synthetic(n_rows), []
    _, peak = common.extra_megabytes(lambda: found.extend(common.timed(partial(mp.learn, rows))))
    fixed = mp.Factored(size=64, restarts=4, smoothing=1, temperature=1)
    return [
        n_rows,
        found[0],
        found[1].n_terms,
        peak,
        common.timed(partial(mp.learn, rows, terms=fixed))[0],
    ]


def main() -> None:
    common.print_machine()
    header = ["", "EM iteration, ms", "Ratio", "Default fit, s", "In StepMix iterations"]
    common.print_table("Letter; an iteration has 64 terms", header, letter())
    header = ["Rows", "Default, s", "Terms", "Peak of the process, MB", "4 runs of 64 terms, s"]
    common.print_table("30 columns", header, map(by_rows, (20_000, 200_000, 1_000_000)))


if __name__ == "__main__":
    main()
