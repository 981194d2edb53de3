"""Distributions of dice and tosses, beside icepool: python -m benchmarks.dice

Each time runs from nothing to the exact distribution. icepool remembers earlier results, so every
run has a fresh process, in which a smaller problem of another kind warms both libraries up.
"""

import multiprocessing
import statistics
from fractions import Fraction

import icepool

import mlrpoly as mp
from benchmarks.common import print_machine, print_table, timed

RUNS = 7


def dice(count, sides):
    return [mp.Variable(f"die{number}", range(1, sides + 1)) for number in range(count)]


def our_sum(count=100, sides=6):
    thrown = dice(count, sides)
    return mp.uniform(thrown).distribution_of(sum(map(mp.value, thrown)))


def our_highest():
    thrown = dice(20, 10)
    highest = mp.reduce(lambda top, face: tuple(sorted((*top, face))[-3:]), thrown, (), sum)
    return mp.uniform(thrown).distribution_of(highest)


def our_range():
    thrown = dice(10, 6)
    return mp.uniform(thrown).distribution_of(mp.maximum(thrown) - mp.minimum(thrown))


def toss_until_ten(run, heads):
    """The state is the current run of heads, which stays at 10 once it gets there."""
    return run if run == 10 else (run + 1) * heads


def our_machine(step, start):
    tosses = [mp.Variable(f"toss{number}") for number in range(200)]
    return mp.uniform(tosses).distribution_of(mp.reduce(step, tosses, start))


def their_machine(step, start):
    coin = icepool.Die([0, 1])
    return icepool.map(step, start, coin, repeat=200, star=False)


PROBLEMS = {
    "the sum of 100d6": (our_sum, lambda: 100 @ icepool.d(6)),
    "the highest 3 of 20d10": (our_highest, lambda: icepool.d(10).highest(20, 3)),
    "the range of 10d6": (our_range, lambda: icepool.d(6).pool(10)[-1, ..., 1].sum()),
    "a run of 10 heads in 200 tosses": (
        lambda: our_machine(toss_until_ten, 0),
        lambda: their_machine(toss_until_ten, 0),
    ),
}


def run(name, side):
    """Return the seconds and the distribution of one library."""
    our_sum(3, 4), 3 @ icepool.d(4)
    seconds, found = timed(PROBLEMS[name][side])
    if side == 0:
        return seconds, found.posteriors()["value"]
    return seconds, {value: Fraction(n, found.denominator()) for value, n in found.items() if n}


def compared(name):
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        results = [pool.apply(run, (name, side)) for _ in range(RUNS) for side in (0, 1)]
    assert results[0][1] == results[1][1], name
    ours, theirs = (min(seconds for seconds, _ in results[side::2]) for side in (0, 1))
    return name, 1000 * ours, 1000 * theirs, ours / theirs


if __name__ == "__main__":
    print_machine()
    rows = list(map(compared, PROBLEMS))
    print_table("Exact distributions", ["Problem", "Milliseconds", "icepool", "Ratio"], rows)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(r[-1] for r in rows):.2f}")
    print(f"The sum of 500d6 takes {timed(lambda: our_sum(500))[0]:.2f} s.")
