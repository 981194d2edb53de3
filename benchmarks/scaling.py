"""How the evaluator's cost follows rows, terms and threads, and how near the machine it runs."""

from functools import partial

import numba
import numpy as np
import pandas as pd

import mlrpoly as mp
from benchmarks import common
from mlrpoly.base.arrays import aligned_empty
from mlrpoly.base.lanes import WIDTH, load, spread, total
from mlrpoly.base.threads import map_threads

VARIABLES = [mp.Variable(f"x{number + 1}", range(4)) for number in range(30)]


def model(form: str, n_terms: int) -> mp.Distribution:
    rng = np.random.default_rng(0)

    def factors() -> dict:
        if form == "factored":
            return {v: dict(enumerate(rng.dirichlet([1] * 4))) for v in VARIABLES}
        return {VARIABLES[n]: int(rng.integers(4)) for n in rng.choice(30, 4, replace=False)}

    terms = [(1e-18, {}), *((rng.random(), factors()) for _ in range(n_terms - 1))]
    return mp.Polynomial.from_terms(terms, VARIABLES).normalize()


def scoring(d: mp.Distribution, backend: str, n_rows: int, threads: int = 1):
    ev = d.compile(backend, threads=threads)
    return partial(ev.log_prob, ev.encode(common.synthetic(n_rows)))


def scaling(form: str, backend: str, n_terms: int) -> list:
    small, large = model(form, n_terms), model(form, 10 * n_terms)
    rows = 100_000 if backend == "numba" else 10_000
    cases = [(small, rows, 1), (small, 10 * rows, 1), (large, rows, 1), (large, rows, 2)]
    base, longer, one, two = common.in_turns([scoring(d, backend, *rest) for d, *rest in cases])
    table = pd.DataFrame(common.synthetic(5_000_000), columns=[v.name for v in VARIABLES])
    extra, _ = common.extra_megabytes(partial(small.compile(backend).log_prob, table))
    return [
        f"{n_terms:,} {form}",
        backend,
        longer / base,
        one / base,
        one / two,
        extra - 8 * len(table) / 1e6,
    ]


@numba.njit(nogil=True)
def multiply_adds(table, count):
    """The kernels' inner step with nothing around it: a load and a multiply-add for each lane."""
    sums, weight = spread(0.0), spread(table[0, 0])
    for _ in range(count):
        for row in range(len(table)):
            sums = sums + weight * load(table, row)
    return total(sums)


def bare_rate(kilobytes: int) -> float:
    table = aligned_empty(kilobytes * 1024 // 8 // WIDTH, WIDTH)
    table[:] = 1.0
    count = 10**9 // table.size
    return count * table.size / common.seconds(partial(multiply_adds, table, count)) / 1e9


def bare_gain() -> float:
    """What two threads gain on the bare loop, which is the most that the machine gives."""
    tables = [np.ones((64, WIDTH)) for _ in range(2)]
    runs = [
        partial(map_threads, lambda table: multiply_adds(table, 10**6), tables, n) for n in (1, 2)
    ]
    one, two = common.in_turns(runs)
    return one / two


def rates() -> list[list]:
    """Billions of multiplications a second, and their share of the rate from the first cache."""
    found = {f"Bare loop over {size} kB": bare_rate(size) for size in (16, 256)}
    train, _ = next(common.splits("letter"))
    for terms in (
        mp.Factored(size=1024, restarts=1, smoothing=1, temperature=1),
        common.paper_terms("letter"),
    ):
        ev = (d := mp.learn(train, terms=terms)).compile("numba", threads=1)
        steps = ev._engine.scorer.steps()
        time = common.seconds(partial(ev.log_prob, ev.encode(train)))
        found[f"letter, {d.n_terms:,} {d.form} terms"] = steps * len(train) / time / 1e9
        if d.form == "factored":
            known = ev.encode(train[:2048].where(np.random.default_rng(0).random((2048, 17)) < 0.3))
            steps = d.n_terms * sum(len(variable.states) for variable in d.variables) * len(known)
            found["all their posteriors"] = (
                steps / common.seconds(partial(ev.posteriors, known)) / 1e9
            )
    return [
        [name, rate, f"{rate / found['Bare loop over 16 kB']:.0%}"] for name, rate in found.items()
    ]


def main() -> None:
    common.print_machine()
    common.print_table(
        "Scoring complete rows of 30 columns",
        [
            "Terms",
            "Back end",
            "Time at 10× rows",
            "At 10× terms",
            "Gain of 2 threads",
            "MB for 5M rows",
        ],
        (
            scaling(form, backend, n_terms)
            for form, n_terms in (("factored", 256), ("expanded", 2000))
            for backend in ("numba", "numpy")
        ),
    )
    common.print_table("Kernel rates", ["Work", "10⁹ multiplications a second", "Share"], rates())


if __name__ == "__main__":
    main()
