"""`minimize` beside CP-SAT with one worker, and the times of the gallery's problems."""

import random
import statistics
from functools import partial
from itertools import combinations

import mlrpoly as mp
from benchmarks import common
from benchmarks.positivity import LIMIT, cp_sat_minimum
from examples import gallery

SEEDS = range(5)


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


def compared(name: str, problems: list[mp.Polynomial]) -> list:
    ours, theirs, solved = [], [], 0
    for p in problems:
        time, best = common.timed(partial(p.minimize, timeout=300))
        peer, minimum = cp_sat_minimum(p)
        assert best.proven
        assert minimum in (None, best.value)
        ours.append(time)
        theirs.append(peer)
        solved += minimum is not None
    ratios = [mine / peer for mine, peer in zip(ours, theirs, strict=True)]
    medians = map(statistics.median, (ours, theirs, ratios))
    return [name, *medians, max(ratios), f"{solved} of {len(problems)}"]


def rows():
    yield compared("30 variables, all pairs", [quadratic(30, 1, seed) for seed in SEEDS])
    yield compared("100 variables, a tenth", [quadratic(100, 0.1, seed) for seed in SEEDS])
    for count in (20, 25):
        yield compared(f"autocorrelation, {count}", [autocorrelation(count)])


def main() -> None:
    common.print_machine()
    common.print_table(
        "The gallery",
        ["Problem", "Seconds"],
        ([problem.__name__, common.seconds(problem, 3)] for problem in gallery.PROBLEMS),
    )
    quadratic(60, 0.1, 99).minimize()  # loads the solvers
    common.print_table(
        f"Median seconds to a proven minimum; CP-SAT is stopped after {LIMIT}",
        ["Problem", "Ours", "CP-SAT", "Ratio", "Worst ratio", "CP-SAT proved"],
        rows(),
    )


if __name__ == "__main__":
    main()
