"""Fits and algebra beside another checkout: python -m benchmarks.release PATH [PART ...]

The parts are numba and numpy, for the default fit on that back end; algebra; and auto, for the
score and the time of a row under that learner. Each side runs in a process of its own, on the same
rows.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import mlrpoly as mp
from benchmarks import common, polynomials


def default_fits(backend: str, splits: list, bins: dict | None) -> tuple[float, float]:
    """The mean seconds of a fit, and its mean score."""
    if backend == "numpy":
        sys.modules["numba"] = None
    warm_up = mp.Factored(size=64, restarts=1, smoothing=1, temperature=1)
    mp.learn(common.synthetic(3000), terms=warm_up)
    seconds, scores = 0, []
    for train, test in splits:
        start = time.process_time()
        d = mp.learn(train, bins=bins)
        seconds += time.process_time() - start
        scores.append(d.compile().log_prob(test).mean())
    return seconds / len(splits), statistics.fmean(scores)


def fits(roots: list[Path], backend: str):
    wages, ratios = common.r_table("AER", "CPS1988"), []
    tables = {name: list(common.splits(name)) for name in common.TABLES + common.BINARY}
    for name, splits in (tables | {"CPS1988": [(wages[:14_000], wages[14_000:])]}).items():
        bins = {"wage": 10, "experience": 10} if name == "CPS1988" else None
        found = (common.call_in(root, default_fits, backend, splits, bins) for root in roots)
        (theirs, before), (ours, after) = found
        ratios.append(theirs / ours)
        yield [name, theirs, ours, ratios[-1], f"{before:.3f}", f"{after - before:+.3f}"]
    yield ["Geometric mean", "", "", statistics.geometric_mean(ratios), "", ""]


def auto_fit(name: str) -> tuple[float, float]:
    """The score of "auto" on a table's first fold, and the microseconds of a row."""
    train, test = next(common.splits(name))
    ev = mp.learn(train, terms="auto").compile("numba", threads=1)
    coded = ev.encode(test.sample(512, replace=True, random_state=0))
    [seconds] = common.in_turns([partial(ev.log_prob, coded)])
    return ev.log_prob(test).mean(), seconds / len(coded) * 1e6


def auto(roots: list[Path]):
    for name in common.TABLES + common.BINARY:
        (before, theirs), (after, ours) = (common.call_in(root, auto_fit, name) for root in roots)
        yield [name, f"{before:.3f}", f"{after:.3f}", theirs, ours, theirs / ours]


def best_times(works: Callable[[], list]) -> list[float]:
    return list(map(polynomials.best_time, works()))


def algebra_times(roots: list[Path], works: Callable[[], list]) -> list[list[float]]:
    """Each side's times for the list of works that this function makes."""
    return [common.call_in(root, best_times, works) for root in roots]


def long_works(path: str) -> list[Callable]:
    d = mp.load(path)
    return [lambda: d * d, polynomials.urn(), polynomials.sum_of_products(20_000)]


def algebra_ratios(roots: list[Path], works: Callable[[], list]) -> list[float]:
    ratios = [theirs / ours for theirs, ours in zip(*algebra_times(roots, works), strict=True)]
    return [*ratios, statistics.geometric_mean(ratios)]


def algebra(roots: list[Path], folder: str) -> None:
    cases = [(kind, 2000 if kind == "symbols" else 100_000, 100) for kind in polynomials.NUMBERS]
    cases += [("whole numbers", count, 6) for count in (2, 4, 10)] + [("floats", 4, 6)]
    works = {
        f"{count:,} terms, {kind}": partial(polynomials.works, kind, count, width)
        for kind, count, width in cases
    }
    works["4 factored terms"] = polynomials.factored_works
    rows = ([title, *algebra_ratios(roots, own)] for title, own in works.items())
    common.print_table("Times faster", ["", *polynomials.OPERATIONS, "Geometric mean"], rows)

    sizes = {}
    for name, size, restarts in (("house-votes", 24, 42), ("letter", 960, 4)):
        terms = mp.Factored(size=size, restarts=restarts, smoothing=2, temperature=1)
        (d := mp.learn(common.read_table(name), terms=terms)).save(f"{folder}/{name}.mlr")
        sizes[name] = d.n_terms
    rows = (
        [
            name,
            size,
            *algebra_ratios(roots, partial(polynomials.model_works, f"{folder}/{name}.mlr")),
        ]
        for name, size in sizes.items()
    )
    header = ["Model", "Terms", *polynomials.MODEL_OPERATIONS, "Geometric mean"]
    common.print_table("Times faster on factored models", header, rows)

    works = "`d * d` on house-votes", "Pólya's urn", "`sum` of 20,000 products"
    times = algebra_times(roots, partial(long_works, f"{folder}/house-votes.mlr"))
    common.print_table("Seconds", ["Work", "Other", "This"], zip(works, *times, strict=True))


def main() -> None:
    common.print_machine()
    roots = [Path(sys.argv[1]), Path(__file__).parents[1]]
    for part in sys.argv[2:] or ("numba", "numpy", "algebra", "auto"):
        if part == "algebra":
            with tempfile.TemporaryDirectory() as folder:
                algebra(roots, folder)
        elif part == "auto":
            header = ["Data", "Other's score", "This score", "Other, µs", "This, µs", "Ratio"]
            common.print_table('A complete row under "auto"', header, auto(roots))
        else:
            header = ["Data", "Other, s", "This, s", "Ratio", "Other's score", "Change"]
            common.print_table(f"The default fit with {part}", header, fits(roots, part))


if __name__ == "__main__":
    from benchmarks import release  # so that another process can find these functions

    release.main()
