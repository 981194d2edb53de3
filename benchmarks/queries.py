"""Query time beside pyAgrum, pgmpy and StepMix. With a path, also draws the plot there.

Each peer answers the first of the same distinct queries, on the AIC network of the same rows.
"""

import statistics
import sys
from functools import partial

import numpy as np
import pandas as pd

import mlrpoly as mp
from benchmarks import common, engines, networks
from benchmarks.latent_classes import fit_stepmix

BATCH, PEER_BATCH, SINGLES = 4096, 200, 500
BACKENDS = ("numba", "numpy")
WORK = ("conditional", "posteriors", "single")


def micros(work, count: int, repeats: int = 7) -> float:
    return common.seconds(work, repeats) / count * 1e6


def distinct_queries(test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(0)
    rows = test.sample(2 * BATCH, replace=True, random_state=rng, ignore_index=True)
    asked, known = common.queries(rows, 0.3, 0.3, rng)
    fresh = ~pd.concat([asked, known], axis=1, ignore_index=True).duplicated()
    fresh &= asked.notna().any(axis=1) & known.notna().any(axis=1)
    return asked[fresh][:BATCH], known[fresh][:BATCH]


def peer_times(train, asked, known) -> dict[str, float]:
    network = networks.with_tables(train, networks.climbed_graph(train, "AIC"))
    first, second = engines.as_dicts(asked[:PEER_BATCH]), engines.as_dicts(known[:PEER_BATCH])
    made = [engine(network) for engine in engines.ENGINES]
    for engine in made:
        engine.setNumberOfThreads(1)
    pgmpy = partial(engines.pgmpy_conditionals, engines.pgmpy_engine(network))
    conditionals = [partial(engines.pyagrum_conditionals, e, first, second) for e in made]
    assert np.allclose(pgmpy(first[:5], second[:5]), conditionals[0]()[:5])
    posteriors = [partial(engines.pyagrum_posteriors, engine, second) for engine in made]
    conditional = min(micros(work, PEER_BATCH, 3) for work in conditionals)
    return {
        "conditional": conditional,
        "single": conditional,
        "posteriors": min(micros(work, PEER_BATCH, 3) for work in posteriors),
        "pgmpy": micros(partial(pgmpy, first[:40], second[:40]), 40, 1),
    }


def our_times(d: mp.Distribution, backend: str, asked, known) -> dict[str, float]:
    compiling, ev = common.timed(partial(d.compile, backend, threads=1))
    coded = ev.encode(asked), ev.encode(known)
    pairs = [
        [{name: cell for name, cell in row.items() if cell == cell} for row in side]
        for side in zip(*(s[:SINGLES].to_dict("records") for s in (asked, known)), strict=True)
    ]
    return {
        "compile": compiling * 1000,
        "conditional": micros(partial(ev.log_prob, *coded), BATCH),
        "frames": micros(partial(ev.log_prob, asked, known), BATCH),
        "posteriors": micros(partial(ev.posteriors, coded[1]), BATCH, 3),
        "single": micros(lambda: [ev.log_prob(*pair) for pair in pairs], SINGLES, 3),
    }


def measure() -> dict[str, dict]:
    results = {}
    for backend in BACKENDS:  # loads the code, so that it does not count as compiling
        mp.product([mp.parse("1 + x")]).normalize().compile(backend)
    for name in common.SUPPORTS:
        train, test = next(common.splits(name))
        asked, known = distinct_queries(test)
        peer = peer_times(train, asked, known)
        for kind, terms in (("F-1", common.paper_terms(name)), ("default", mp.Factored())):
            d = mp.learn(train, terms=terms)
            ours = {backend: our_times(d, backend, asked, known) for backend in BACKENDS}
            results[f"{name}, {kind}"] = {"terms": d.n_terms, "peer": peer, **ours}
    return results


def print_work(results: dict[str, dict], work: str, title: str) -> None:
    rows, ratios = [], []
    for model, found in results.items():
        peer, ours = found["peer"][work], [found[backend][work] for backend in BACKENDS]
        ratios.append([peer / time for time in ours])
        rows.append([model, peer, *ours, *ratios[-1]])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    header = ["Model", "pyAgrum, µs", "Numba, µs", "NumPy, µs", "Numba ratio", "NumPy ratio"]
    common.print_table(title, header, [*rows, ["Geometric mean", "", "", "", *means]])


def complete_rows() -> list[list]:
    train, _ = next(common.splits("letter"))
    d = mp.learn(train, terms=mp.Factored(size=64, restarts=1))
    peer = micros(
        partial(fit_stepmix(train, 64, 5).score, networks.as_codes(train).to_numpy()), len(train)
    )
    rows = []
    for ev in (d.compile(backend, threads=1) for backend in BACKENDS):
        ours = micros(partial(ev.log_prob, ev.encode(train)), len(train))
        rows.append([ev.backend, d.n_terms, ours, peer, peer / ours])
    return rows


def draw(results: dict[str, dict], path: str) -> None:
    from matplotlib import pyplot as plt

    figure, ax = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    series = {
        "mlrpoly, Numba": ("numba", "conditional", "o"),
        "mlrpoly, NumPy": ("numpy", "conditional", "s"),
        "pyAgrum": ("peer", "conditional", "D"),
        "pgmpy": ("peer", "pgmpy", "^"),
    }
    for label, (side, work, marker) in series.items():
        ax.plot(
            [found[side][work] for found in results.values()], list(results), marker, label=label
        )
    ax.set(xscale="log", xlabel="microseconds per exact conditional query (less is faster)")
    ax.invert_yaxis()
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    common.print_machine()
    results = measure()
    print_work(results, "conditional", "Conditional queries, encoded batch")
    print_work(results, "posteriors", "All posteriors of a row, 30% observed")
    print_work(results, "single", "One query from a dict of labels")
    common.print_table(
        "Beside the encoded batch",
        ["Model", "Terms", "Compile, ms", "From categorical frames, µs", "pgmpy, µs"],
        (
            [model, r["terms"], r["numba"]["compile"], r["numba"]["frames"], r["peer"]["pgmpy"]]
            for model, r in results.items()
        ),
    )
    header = ["Back end", "Terms", "Ours, µs", "StepMix, µs", "Ratio"]
    common.print_table("Complete rows of letter", header, complete_rows())
    for path in sys.argv[1:]:
        draw(results, path)


if __name__ == "__main__":
    main()
