"""Counting problems that are written the obvious way: python -m benchmarks.counting

Each time includes building the polynomial. Then loops of gates are timed at ten times their length.
"""

import math
import operator
import tracemalloc
from functools import partial, reduce
from itertools import combinations, pairwise

import numpy as np

import mlrpoly as mp
from benchmarks.common import data_file, print_machine, print_table, timed


def bits(count):
    return mp.booleans([f"x{number}" for number in range(count)])


def queens(n):
    board = np.array(bits(n * n), object).reshape(n, n)
    rules = mp.all_of(mp.any_of(row) for row in board)
    for (i, j), (k, m) in combinations(np.ndindex(n, n), 2):
        if i == k or j == m or abs(i - k) == abs(j - m):
            rules &= ~(board[i, j] & board[k, m])
    return rules


def run_of_heads(length, count):
    tosses = bits(count)
    return mp.any_of(mp.all_of(tosses[n : n + length]) for n in range(count - length + 1))


def with_a_run(length, count):
    without = [2**n for n in range(length)]
    while len(without) <= count:
        without.append(sum(without[-length:]))
    return 2**count - without[count]


def chain_of_sums(count):
    return math.prod(1 + mp.same(a, b) for a, b in pairwise(bits(count + 1)))


def models(name):
    return mp.from_cnf(data_file(f"cnf/{name}.cnf"), counting=True)


def loop(join, count):
    return reduce(join, bits(count))


PROBLEMS = {
    "10 queens on 100 Booleans": (partial(queens, 10), 724),
    "the models of uf50-01": (partial(models, "uf50-01"), 24),
    "the models of uf100-01": (partial(models, "uf100-01"), 314),
    "the models of uf150-016": (partial(models, "uf150-016"), 296_295_724),
    "a majority of 1,001 voters": (lambda: mp.at_least(501, bits(1001)), 2**1000),
    "a run of 20 heads in 200 tosses": (partial(run_of_heads, 20, 200), with_a_run(20, 200)),
    "a parity of 2,000 Booleans, by a loop of ^": (partial(loop, operator.xor, 2000), 2**1999),
    "a product of 500 factors 1 + same(a, b)": (partial(chain_of_sums, 500), 2 * 3**500),
}
LOOPS = {
    "^": partial(loop, operator.xor),
    "or": partial(loop, operator.or_),
    "&": partial(loop, operator.and_),
    "* (1 + same)": chain_of_sums,
}


def solved(name):
    build, expected = PROBLEMS[name]
    seconds, found = timed(lambda: build().total())
    assert found == expected, name
    return name, seconds


def growth(name):
    def cost(length):
        seconds, _ = timed(lambda: LOOPS[name](length).extension(0.5))
        tracemalloc.start()  # in a second run, since tracing is slow
        LOOPS[name](length).extension(0.5)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return seconds, peak / 2**20

    (seconds, megabytes), (longer, larger) = cost(2000), cost(20_000)
    return name, seconds, longer / seconds, megabytes, larger / megabytes


if __name__ == "__main__":
    print_machine()
    print_table("Exact counts", ["Problem", "Seconds"], map(solved, PROBLEMS))
    header = ["Loop", "Seconds at 2,000", "Ratio at 20,000", "MB at 2,000", "Ratio at 20,000"]
    print_table("Building a loop, and one pass over it", header, map(growth, LOOPS))
