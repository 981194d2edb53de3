"""Fits and algebra beside another checkout: python -m benchmarks.release PATH [PART ...]

The parts are numba and numpy, for the default fit on that back end; algebra; and auto, for the
score and the time of a row under that learner. Each side runs in a process of its own, on the same
rows.
"""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import mlrpoly as mp
from benchmarks import common, polynomials

FIT = """
if backend == "numpy":
    sys.modules["numba"] = None
import mlrpoly as mp
mp.learn(warm_up, terms=mp.Factored(size=64, restarts=1, smoothing=1, temperature=1))
seconds, scores = 0, []
for train, test in splits:
    start = time.process_time()
    d = mp.learn(train, bins=bins)
    seconds += time.process_time() - start
    scores.append(d.compile().log_prob(test).mean())
found = seconds / len(splits), sum(scores) / len(scores)
"""
AUTO = """
import mlrpoly as mp
ev = mp.learn(train, terms="auto").compile("numba", threads=1)
coded = ev.encode(test.sample(512, replace=True, random_state=0))
seconds = min(timeit.repeat(lambda: ev.log_prob(coded), number=1, repeat=7))
found = ev.log_prob(test).mean(), seconds / len(coded) * 1e6
"""


def run(root: Path, code: str, **names):
    """What the code leaves in `found`, with these names set, on the package under `root`."""
    before = "import pickle, sys, time, timeit; globals().update(pickle.load(sys.stdin.buffer))"
    command = [sys.executable, "-Pc", f"{before}{code}pickle.dump(found, sys.stdout.buffer)"]
    options = {"env": {**os.environ, "PYTHONPATH": str(root.resolve())}, "stdout": subprocess.PIPE}
    return pickle.loads(
        subprocess.run(command, input=pickle.dumps(names), check=True, **options).stdout
    )


def fits(roots: list[Path], backend: str):
    wages, ratios = common.r_table("AER", "CPS1988"), []
    tables = {name: list(common.splits(name)) for name in common.TABLES + common.BINARY}
    for name, splits in (tables | {"CPS1988": [(wages[:14_000], wages[14_000:])]}).items():
        bins = {"wage": 10, "experience": 10} if name == "CPS1988" else None
        names = {
            "backend": backend,
            "splits": splits,
            "bins": bins,
            "warm_up": common.synthetic(3000),
        }
        (theirs, before), (ours, after) = (run(root, FIT, **names) for root in roots)
        ratios.append(theirs / ours)
        yield [name, theirs, ours, ratios[-1], f"{before:.3f}", f"{after - before:+.3f}"]
    yield ["Geometric mean", "", "", statistics.geometric_mean(ratios), "", ""]


def auto(roots: list[Path]):
    """Compare the models of "auto" on the first fold of each table."""
    for name in common.TABLES + common.BINARY:
        train, test = next(common.splits(name))
        (before, theirs), (after, ours) = (run(r, AUTO, train=train, test=test) for r in roots)
        yield [name, f"{before:.3f}", f"{after:.3f}", theirs, ours, theirs / ours]


def algebra_times(roots: list[Path], works: str) -> list[list[float]]:
    """Each side's times for the list of works that this code gives, in `polynomials`."""
    code = f"\nexec(source)\nfound = list(map(best_time, {works}))\n"
    return [run(root, code, source=Path(polynomials.__file__).read_text()) for root in roots]


def algebra_ratios(roots: list[Path], works: str) -> list[float]:
    ratios = [theirs / ours for theirs, ours in zip(*algebra_times(roots, works), strict=True)]
    return [*ratios, statistics.geometric_mean(ratios)]


def algebra(roots: list[Path], folder: str) -> None:
    cases = [(kind, 2000 if kind == "symbols" else 100_000, 100) for kind in polynomials.NUMBERS]
    cases += [("whole numbers", count, 6) for count in (2, 4, 10)] + [("floats", 4, 6)]
    works = {
        f"{count:,} terms, {kind}": f"works{kind, count, width}" for kind, count, width in cases
    }
    works["4 factored terms"] = "factored_works()"
    rows = ([title, *algebra_ratios(roots, own)] for title, own in works.items())
    common.print_table("Times faster", ["", *polynomials.OPERATIONS, "Geometric mean"], rows)

    sizes = {}
    for name, size, restarts in (("house-votes", 24, 42), ("letter", 960, 4)):
        terms = mp.Factored(size=size, restarts=restarts, smoothing=2, temperature=1)
        (d := mp.learn(common.read_table(name), terms=terms)).save(f"{folder}/{name}.mlr")
        sizes[name] = d.n_terms
    rows = (
        [name, size, *algebra_ratios(roots, f"model_works({f'{folder}/{name}.mlr'!r})")]
        for name, size in sizes.items()
    )
    header = ["Model", "Terms", *polynomials.MODEL_OPERATIONS, "Geometric mean"]
    common.print_table("Times faster on factored models", header, rows)

    works = {
        "`d * d` on house-votes": f"lambda d=mp.load({f'{folder}/house-votes.mlr'!r}): d * d",
        "Pólya's urn": "urn()",
        "`sum` of 20,000 products": "sum_of_products(20_000)",
    }
    times = algebra_times(roots, f"[{', '.join(works.values())}]")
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
    main()
