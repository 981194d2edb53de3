"""`minimize` beside toulbar2, and the times of the gallery's problems."""

import random
import statistics
from functools import partial
from itertools import combinations
from operator import itemgetter

import numpy as np
import pytoulbar2

import mlrpoly as mp
from benchmarks import common
from examples import gallery

SEEDS = range(5)
LIMIT = 15  # seconds


def quadratic(count: int, share: float, seed: int) -> mp.Polynomial:
    """Whole weights within ±100, on each variable and on a share of the pairs."""
    rng, names = random.Random(seed), [f"x{number}" for number in range(count)]
    groups = [(name,) for name in names]
    groups += [pair for pair in combinations(names, 2) if rng.random() < share]
    terms = [(rng.randint(-100, 100), dict.fromkeys(group, 1)) for group in groups]
    return mp.Polynomial.from_terms(terms, names)


def autocorrelation(count: int) -> mp.Polynomial:
    """The energy of a sequence of signs: the sum of its squared autocorrelations."""
    signs = [1 - 2 * x for x in mp.booleans([f"x{number}" for number in range(count)])]
    shifts = (sum(a * b for a, b in zip(signs, signs[k:], strict=False)) for k in range(1, count))
    return sum(shift**2 for shift in shifts)


def higher(count: int, n_terms: int, degrees: tuple[int, ...], seed: int) -> mp.Polynomial:
    """Whole weights within ±100, on random monomials of these degrees."""
    rng, names = random.Random(seed), [f"x{number}" for number in range(count)]
    groups = (rng.sample(names, rng.choice(degrees)) for _ in range(n_terms))
    terms = [(rng.randint(-100, 100), dict.fromkeys(group, 1)) for group in groups]
    return mp.Polynomial.from_terms(terms, names)


SPARSE = {
    "quadratic, 100 variables, a tenth of the pairs": partial(quadratic, 100, 0.1),
    "quadratic, 65 variables, a fifth of the pairs": partial(quadratic, 65, 0.2),
    "quadratic, 250 variables, 2% of the pairs": partial(quadratic, 250, 0.02),
    "180 cubic terms in 60 variables": partial(higher, 60, 180, (3,)),
    "200 cubic terms in 80 variables": partial(higher, 80, 200, (3,)),
    "600 terms of degree 1 to 3 in 200 variables": partial(higher, 200, 600, (1, 2, 3)),
}


def toulbar2_minimum(p: mp.Polynomial) -> tuple[float, int | None]:
    """The seconds to build and solve the problem, and its minimum if that was proved in time."""
    terms, names = p.terms(), [variable.name for variable in p.variables]

    def solve() -> int:
        problem = pytoulbar2.CFN(resolution=0, verbose=-1)
        for name in names:
            problem.AddVariable(name, range(2))
        for weight, states in terms:
            if states:
                costs = np.zeros([2] * len(states), int)
                costs[tuple(states.values())] = weight
                problem.AddFunction(list(states), costs.ravel().tolist())
        return round(problem.Solve(timeLimit=LIMIT)[1]) + sum(
            w for w, states in terms if not states
        )

    # At its limit, `Solve` returns the best value so far, with no sign that it is unproved.
    seconds, least = common.timed(solve)
    return seconds, least if seconds < 0.99 * LIMIT else None


def compared(name: str, problems: list[mp.Polynomial], runs: int = 1) -> list:
    """Each side counts with its best run, since one pause can outlast a quick proof."""
    ours, theirs, solved = [], [], 0
    for p in problems:
        work = partial(p.minimize, timeout=300)
        time, best = min((common.timed(work) for _ in range(runs)), key=itemgetter(0))
        peer, minimum = min((toulbar2_minimum(p) for _ in range(runs)), key=itemgetter(0))
        assert best.proven
        assert minimum in (None, best.value)
        ours.append(time)
        theirs.append(peer)
        solved += minimum is not None
    ratios = [mine / peer for mine, peer in zip(ours, theirs, strict=True)]
    means = map(statistics.geometric_mean, (ours, theirs, ratios))
    return [name, *means, max(ratios), f"{solved} of {len(problems)}"]


def sparse_rows():
    rows = [compared(name, list(map(make, SEEDS)), 3) for name, make in SPARSE.items()]
    means = (statistics.geometric_mean(row[column] for row in rows) for column in (1, 2, 3))
    return [*rows, ["All", *means, max(row[4] for row in rows), ""]]


def dense_rows():
    for count in (30, 50):
        yield compared(f"quadratic, {count} variables, all pairs", [quadratic(count, 1, 0)])
    yield compared("autocorrelation of 25 signs", [autocorrelation(25)])


def main() -> None:
    common.print_machine()
    common.print_table(
        "The gallery",
        ["Problem", "Seconds"],
        ([problem.__name__, common.seconds(problem, 3)] for problem in gallery.PROBLEMS),
    )
    quadratic(100, 0.1, 99).minimize()  # loads the solvers
    header = ["Problem", "Ours", "toulbar2", "Ratio", "Worst ratio", "toulbar2 proved"]
    common.print_table("Sparse: geometric mean of the seconds to a proof", header, sparse_rows())
    common.print_table(f"Dense: toulbar2 is stopped after {LIMIT} s", header, dense_rows())


if __name__ == "__main__":
    main()
