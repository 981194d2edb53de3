"""Algebra beside python-flint, its growth in time and memory, and mining beside pyfim."""

import statistics
import tracemalloc
from functools import partial

import fim
import flint

import mlrpoly as mp
from benchmarks import common, polynomials
from mlrpoly.learning.monomials.closed import closed_patterns
from mlrpoly.learning.shared.training import Training
from mlrpoly.tables.weights import Rows


def flint_works(count: int, width: int) -> list:
    """python-flint leaves x² as it is, so its products do less than ours."""
    ring = flint.fmpz_mpoly_ctx.get([f"x{n}" for n in range(width)], "lex")

    def powers(key: tuple) -> list[int]:
        row = [0] * width
        for variable, _ in key:
            row[variable] = 1
        return row

    a, b, c, d, small = (
        ring.from_dict({tuple(powers(key)): value for key, value in terms.items()})
        for terms in polynomials.operands(count, width)
    )
    at = polynomials.point(width)
    return [
        lambda: len(a + b),
        lambda: len(a * 3),
        lambda: len(a.subs({"x3": 1})),
        lambda: len(a.subs({"x3": 1}) + a.subs({"x3": 0})),
        lambda: a * small,
        lambda: c * d,
        lambda: a(*at),
    ]


def beside_flint(count: int, width: int):
    """Our times in ms, and then the ratios."""
    pairs = zip(
        polynomials.works("whole numbers", count, width), flint_works(count, width), strict=True
    )
    times = []
    for ours, theirs in pairs:
        assert not isinstance(found := theirs(), int | flint.fmpz) or found == ours()
        times.append(common.in_turns([ours, theirs], 9))
    ratios = [theirs / ours for ours, theirs in times]
    yield [count, width, "ours, ms", *(ours * 1e3 for ours, _ in times), ""]
    yield ["", "", "times faster", *ratios, statistics.geometric_mean(ratios)]


def cost(work) -> tuple[float, float]:
    """The seconds, and the peak of memory in MB."""
    seconds = polynomials.best_time(work)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def growth():
    def building(count: int):
        terms = polynomials.random_terms(count, 10_000, range(3, 4), 0)
        pairs = [(c, {f"x{v}": state for v, state in key}) for key, c in terms.items()]
        return partial(mp.Polynomial.from_terms, pairs, names)

    def using(count: int):
        p = building(count)()
        return lambda: (p + p.marginalize("x3")).n_terms

    names = [f"x{n}" for n in range(10_000)]
    for title, make, count in (
        ("`from_terms`, cubic terms in 10,000 variables", building, 100_000),
        ("`p + p.marginalize(x)` on those", using, 100_000),
        ("`sum(c * x[i] * x[j] for ...)`", polynomials.sum_of_products, 10_000),
        ("a loop of `*` on Booleans", polynomials.loop_of_products, 10_000),
    ):
        yield [title, count, *cost(make(count)), *cost(make(10 * count))]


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


def main() -> None:
    common.print_machine()
    header = ["Terms", "Variables", "", *polynomials.OPERATIONS, "Geometric mean"]
    sizes = [(100_000, 40), (100_000, 100), (100_000, 300), (3000, 100), (500_000, 100)]
    rows = (row for size in sizes for row in beside_flint(*size))
    common.print_table("Beside python-flint", header, rows)
    header = ["Work", "Length", "Seconds", "MB", "Ten times as long, s", "MB"]
    common.print_table("Growth", header, growth())
    mined = [mining(name, supports[0]) for name, supports in common.SUPPORTS.items()]
    header = ["Work", "Ours, s", "Peer", "Peer, s", "Ratio"]
    common.print_table("Mining", header, ([*row, row[3] / row[1]] for row in mined))


if __name__ == "__main__":
    main()
