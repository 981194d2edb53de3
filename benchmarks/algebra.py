"""Algebra and mining beside qubovert, SymPy, python-flint and pyfim."""

import random
from functools import partial
from operator import mul

import fim
import flint
import qubovert
import sympy

import mlrpoly as mp
from benchmarks import common
from mlrpoly.learning.monomials.closed import closed_patterns
from mlrpoly.learning.shared.training import Training
from mlrpoly.tables.weights import Rows

NAMES = [f"x{number}" for number in range(40)]


def random_terms(count: int, seed: int) -> dict[tuple[str, ...], int]:
    rng, terms = random.Random(seed), {}
    while len(terms) < count:
        terms[tuple(sorted(rng.sample(NAMES, rng.randint(1, 4))))] = rng.randint(1, 100)
    return terms


def as_pairs(terms: dict) -> list[tuple[int, dict]]:
    return [(value, dict.fromkeys(key, 1)) for key, value in terms.items()]


def products() -> list[list]:
    """SymPy and python-flint leave x² as it is, so they do less than the others."""
    sides = [random_terms(700, seed) for seed in (0, 1)]
    ours = [mp.Polynomial.from_terms(as_pairs(side), NAMES) for side in sides]
    powers = [{tuple(int(n in key) for n in NAMES): v for key, v in s.items()} for s in sides]
    peers = {
        "qubovert": list(map(qubovert.PUBO, sides)),
        "SymPy `ring`": list(map(sympy.ring(NAMES, sympy.ZZ)[0].from_dict, powers)),
        "python-flint": list(map(flint.fmpz_mpoly_ctx.get(NAMES, "lex").from_dict, powers)),
    }
    time, *times = common.in_turns([partial(mul, *pair) for pair in (ours, *peers.values())], 5)
    assert mul(*ours).identical(mp.Polynomial.from_terms(as_pairs(mul(*peers["qubovert"])), NAMES))
    return [["700 × 700 terms", time, *peer] for peer in zip(peers, times, strict=True)]


def built_in_sum() -> list:
    terms = random_terms(2000, 0)
    ours = [mp.Polynomial.from_terms([pair]) for pair in as_pairs(terms)]
    theirs = [qubovert.PUBO({key: value}) for key, value in terms.items()]
    time = common.seconds(partial(sum, ours), 3)
    return ["`sum()` of 2,000 terms", time, "qubovert", common.timed(partial(sum, theirs))[0]]


def mining(name: str, support: int) -> list:
    """Each side starts from its own form of the rows, and ends with patterns as tuples."""
    sample = Training.of(Rows.read(table := common.read_table(name), None), "counts").sample()
    rows = (sample.codes + sample.offsets[:-1]).repeat(sample.weights.astype(int), axis=0).tolist()
    ours = partial(closed_patterns, sample, support, None)
    theirs = partial(fim.eclat, rows, target="c", supp=-support)
    assert len(rows) == len(table)
    assert len(ours().monomials) == len(theirs()) + 1  # pyfim leaves out the empty pattern
    work = f"{len(theirs()) + 1:,} closed patterns of {name}"
    return [work, common.seconds(ours), "pyfim", common.seconds(theirs)]


def growth(count: int) -> list:
    build = partial(mp.Polynomial.from_terms, as_pairs(random_terms(count, 0)), NAMES)
    works = build, partial(build().marginalize, NAMES[::2])
    return [count, *(common.seconds(work) / count * 1e6 for work in works)]


def main() -> None:
    common.print_machine()
    header = ["Terms", "`from_terms`", "`marginalize`"]
    common.print_table("Microseconds per term", header, map(growth, (5000, 50_000)))
    mined = [mining(name, supports[0]) for name, supports in common.SUPPORTS.items()]
    common.print_table(
        "Algebra and mining",
        ["Work", "Ours, s", "Peer", "Peer, s", "Ratio"],
        ([*row, row[3] / row[1]] for row in [*products(), *mined]),
    )
    header = ["Work", "Ours, s", "Peer", "Peer, s"]
    common.print_table("Adding one term at a time", header, [built_in_sum()])


if __name__ == "__main__":
    main()
