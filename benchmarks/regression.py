"""This checkout beside another, such as the last release: python -m benchmarks.regression PATH

Each runs in a process of its own, and they take turns at each piece of work.
"""

import math
import os
import subprocess
import sys
import timeit
from functools import partial
from itertools import pairwise
from operator import mul
from pathlib import Path

ROUNDS = 9


def works() -> dict:
    import numpy as np

    import mlrpoly as mp

    rng = np.random.default_rng(0)
    names = [f"x{number}" for number in range(40)]

    def pairs(count: int) -> list:
        keys = (rng.choice(names, rng.integers(1, 5), replace=False).tolist() for _ in range(count))
        return [(int(rng.integers(1, 100)), dict.fromkeys(key, 1)) for key in keys]

    def model(count: int, factor) -> mp.Distribution:
        terms = [
            (rng.random(), {v: factor(v) for v in variables if factor(v)}) for _ in range(count)
        ]
        return mp.Polynomial.from_terms([(0.1, {}), *terms], variables).normalize()

    build, variables = mp.Polynomial.from_terms, [mp.Variable(f"v{n}", range(4)) for n in range(16)]
    p, small = build(pairs(5000), names), mp.parse("1 + x + y - x*z").normalize()
    signed, (x, y) = p - build(pairs(5000), names), mp.booleans("x y")
    chain = sum(1 - a * b for a, b in pairwise(mp.booleans(names)))
    found = {
        "700 × 700 terms": partial(mul, build(pairs(700), names), build(pairs(700), names)),
        "from_terms": partial(build, pairs(5000), names),
        "sum()": partial(sum, [build([pair]) for pair in pairs(2000)]),
        "marginalize": partial(p.marginalize, names[::2]),
        "total": signed.total,
        "==": lambda: -signed == signed,
        "str": partial(str, signed),
        "to_array": p.marginalize(names[14:]).to_array,
        "small products": lambda: (1 + x) * (x - y),
        "small exact prob": partial(small.prob, {"x": 1}, {"z": 0}),
        "exact posteriors": p.normalize().posteriors,
        "minimize a chain": chain.minimize,
    }
    cells = rng.integers(-6, 4, (4096, 16))
    rows = np.where(cells < 0, np.nan, cells)
    models = {
        "expanded": model(4000, lambda _: int(rng.integers(4)) * (rng.random() < 0.3)),
        "factored": model(500, lambda _: dict(enumerate(rng.random(4)))),
    }
    query, known = {"v0": 1, "v1": 2}, {"v2": 0, "v3": 1, "v4": 3}
    for form, d in models.items():
        found[f"{form}: prob"] = partial(d.prob, query, known)
        found[f"{form}: condition"] = partial(d.condition, known)
        found[f"{form}: sample"] = partial(d.sample, 10_000, rng=0)
        for ev in (d.compile(backend, threads=1) for backend in ("numba", "numpy")):
            coded, label = ev.encode(rows), f"{form}, {ev.backend}"
            found[f"{label}: batch"] = partial(ev.log_prob, coded, coded[::-1])
            found[f"{label}: posteriors"] = partial(ev.posteriors, coded)
            found[f"{label}: single"] = partial(ev.log_prob, query, known)
    return found


def serve() -> None:
    """Answer each name on the standard input with that work's time."""
    found, counts = works(), {}
    print("\t".join(found), flush=True)
    for name in map(str.strip, sys.stdin):
        if name not in counts:
            counts[name] = math.ceil(0.03 / min(timeit.repeat(found[name], number=1, repeat=2)))
        print(timeit.timeit(found[name], number=counts[name]) / counts[name], flush=True)


def main() -> None:
    from benchmarks import common

    def start(root: Path) -> subprocess.Popen:
        environment = {**os.environ, "PYTHONPATH": str(root.resolve())}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([sys.executable, "-PXutf8", __file__], env=environment, **pipes)

    def ask(side: subprocess.Popen, name: str) -> float:
        print(name, file=side.stdin, flush=True)
        return float(side.stdout.readline())

    def row(name: str) -> list:
        turns = [[ask(side, name) for side in sides] for _ in range(ROUNDS)]
        theirs, ours = map(min, zip(*turns, strict=True))
        return [name, theirs * 1e3, ours * 1e3, ours / theirs]

    common.print_machine()
    with start(Path(sys.argv[1])) as other, start(Path(__file__).parents[1]) as own:
        sides = [other, own]
        names, _ = (side.stdout.readline().strip().split("\t") for side in sides)
        header = ["Work", "Other, ms", "This, ms", "Ratio"]
        common.print_table("Beside another checkout", header, map(row, names))


if __name__ == "__main__":
    main() if sys.argv[1:] else serve()
