"""The nested kernels beside the fastest peers, on the same networks and the same evidence.

With a path, it also draws the plot there. compiled-knowledge is left out where it is not installed.
"""

import statistics
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import pyagrum as gum

import mlrpoly as mp
from benchmarks import common, network_peers, scaling
from benchmarks.common import NETWORKS, evidence
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.circuits.accelerated import _COSTS
from mlrpoly.circuits.lookups import with_lookups
from mlrpoly.learning.models.tree import Shape, Tree, as_term

BATCH, SINGLES, PYAGRUM_ROWS = 16_384, 200, 20


def measure(name: str) -> dict[str, float]:
    """Microseconds for each query."""
    network = gum.loadBN(str(common.data_file(f"networks/{name}.bif")))
    d = mp.from_bayes_net(network, form="nested")
    names, rows = [v.name for v in d.variables], evidence(d, max(4096, min(BATCH, 2**30 // d.size)))
    fast, plain = (d.compile(backend, threads=1) for backend in ("numba", "numpy"))
    coded, complete = fast.encode(rows), fast.encode(d.sample(len(rows), rng=1))
    few = fast.encode(rows[: max(256, min(4096, 2**26 // d.size))])
    codes, answers = np.asarray(coded._codes), np.exp(fast.log_prob(coded))
    dicts = [{k: v for k, v in row.items() if v == v} for row in rows[:SINGLES].to_dict("records")]
    tables = network_peers.tables_of(network, names)
    einsum = network_peers.einsum_elimination(tables, d._terms.terms[0][1].order)

    def in_blocks(size: int) -> np.ndarray:
        return np.concatenate([einsum(codes[n : n + size]) for n in range(0, len(few), size)])

    sizes = [size for size in (64, 256, 1024, 4096) if size * d.size < 2**27]
    checked = {
        "numpy": [lambda: np.exp(plain.log_prob(few))],
        "single": [lambda: np.exp([fast.log_prob(row) for row in dicts])],
        "einsum": [partial(in_blocks, size) for size in sizes],
        "pyagrum": network_peers.pyagrum(network, names, codes[:PYAGRUM_ROWS]),
    }
    if network_peers.HAS_COMPILED_KNOWLEDGE:
        checked["ck"] = [network_peers.compiled_knowledge(tables, codes[:SINGLES])]
    # Each entry is a side's name, its work, and the number of rows that the work answers.
    entries = []
    for key, works in checked.items():
        for work in works:
            result = work()
            # The files round their tables, and we scale the total to 1.
            np.testing.assert_allclose(result, answers[: len(result)], rtol=1e-4)
            entries.append((key, work, len(result)))
    rng = np.random.default_rng(0)
    batches = {
        "numba": partial(fast.log_prob, coded),
        "posteriors": partial(fast.posteriors, coded),
        "draw": partial(fast._engine.conditional_sample, codes, rng),
        "impute": partial(fast.impute, coded, "sample", rng=rng),
        "complete": partial(fast.log_prob, complete),
    }
    entries += [(key, work, len(rows)) for key, work in batches.items()]
    found = {}
    times = common.in_turns([work for _, work, _ in entries], 5)
    for (key, _, count), time in zip(entries, times, strict=True):
        found[key] = min(found.get(key, np.inf), time / count * 1e6)
    many = fast.encode(rows.sample(int(2e5 / found["numba"]), replace=True, random_state=0))
    one, two = common.in_turns(
        [partial(d.compile("numba", threads=n).log_prob, many) for n in (1, 2)]
    )
    found["two threads"] = found["numba"] * two / one
    return found | {"size": d.size, "steps": multiplications(fast)}


def multiplications(evaluator: mp.Evaluator) -> int:
    """Those that the Numba kernel makes for one row. What a lookup replaces does not count."""
    runner = evaluator._engine.scorer.forward
    circuit = with_lookups(runner.circuit, runner.offsets, _COSTS, runner.table_cells)
    computed = (layer for layer in circuit.layers if not layer.patterns)
    return sum(layer.log_weights.size + len(layer.right) for layer in computed)


def print_ratios(results: dict, title: str, columns: dict[str, tuple[str, str]]) -> None:
    """Each column is the first time over the second."""
    some = next(iter(results.values()))
    columns = {name: keys for name, keys in columns.items() if set(keys) <= some.keys()}
    rows = [[r[above] / r[below] for above, below in columns.values()] for r in results.values()]
    means = list(map(statistics.geometric_mean, zip(*rows, strict=True)))
    named = zip([*results, "Geometric mean"], [*rows, means], strict=True)
    common.print_table(title, ["Network", *columns], ([name, *row] for name, row in named))


def hidden_trees() -> list[list]:
    """A random tree of 32 nodes and 64 columns, beside BLAS on each table by 256 rows."""
    rng, rows = np.random.default_rng(0), []
    scope = Scope(mp.Variable(f"x{number}", range(2)) for number in range(64))
    shape = Shape((np.arange(32) - 1) // 2, np.arange(64) // 2)
    for states in (16, 64, 128):
        transitions = rng.dirichlet(np.ones(states), (32, states))
        emissions = rng.dirichlet([1, 1], (64, states)).swapaxes(1, 2).reshape(-1, states)
        term = as_term(scope, 1.0, Tree(shape, transitions, emissions))
        d = mp.Distribution._of(Nested(scope, [term]))
        known = evidence(d, 2048)
        works = [
            partial(ev.log_prob, ev.encode(known))
            for ev in (d.compile(backend, threads=1) for backend in ("numba", "numpy"))
        ]
        inputs, out = rng.random((2, states, 256))
        matrices = [*transitions[1:], *emissions.reshape(64, 2, states).swapaxes(1, 2).copy()] * 8
        products = [(matrix, inputs[: matrix.shape[1]], out) for matrix in matrices]
        works.append(lambda products=products: [np.matmul(*product) for product in products])
        *ours, blas = common.in_turns(works, 5)
        rows.append([states, d.size, *(blas / time for time in ours)])
    return rows


def chain(length: int, rng: np.random.Generator) -> tuple[mp.Distribution, np.ndarray]:
    """A chain of spins, and 512 rows with a tenth of their cells missing."""
    xs = mp.booleans([f"x{number}" for number in range(length)])
    weights = rng.uniform(0.5, 2, length - 1).tolist()
    factors = [1 + w * a * b for w, (a, b) in zip(weights, pairwise(xs), strict=True)]
    rows = np.where(rng.random((512, length)) < 0.9, rng.integers(2, size=(512, length)), np.nan)
    return mp.product(factors, form="nested").normalize(), rows


def chains():
    """A step of a chain of 10,000 spins beside one of 250, in nanoseconds for each row."""
    rng = np.random.default_rng(0)
    models, tables = zip(*(chain(length, rng) for length in (250, 10_000)), strict=True)
    for backend in ("numba", "numpy"):
        evaluators = [d.compile(backend, threads=1) for d in models]
        for query in ("log_prob", "posteriors"):
            works = [
                partial(getattr(ev, query), ev.encode(rows))
                for ev, rows in zip(evaluators, tables, strict=True)
            ]
            _, first_call = (common.timed(work)[0] for work in works)
            short, long = np.divide(common.in_turns(works), [rows.size for rows in tables]) * 1e9
            yield [backend, query, short, long, long / short, first_call]


def memory() -> list[list]:
    """On a random network of millions of cells."""
    rng = np.random.default_rng(0)
    gum.initRandom(1)
    arcs = (f"v{n - b}[3]->v{n}[3]" for n in range(8, 1000) for b in 1 + rng.permutation(8)[:3])
    network, rows = gum.fastBN(";".join(arcs)), []
    known = evidence(mp.from_bayes_net(network, form="nested"), 640)
    for backend, count in (("numba", 64), ("numba", 640), ("numpy", 64)):
        d = mp.from_bayes_net(network, form="nested")

        def work(d=d, backend=backend, part=known[:count]) -> None:
            ev = d.compile(backend, threads=1)
            ev.log_prob(part), ev.posteriors(part), ev.impute(part, "sample")

        rows.append([backend, d.size, count, common.extra_megabytes(work)[0]])
    return rows


def draw(results: dict, path: str) -> None:
    from matplotlib import pyplot as plt

    panels = {
        "A batch of rows": {"numba": "o", "numpy": "s", "einsum": "D"},
        "One query at a time": {"single": "o", "ck": "^", "pyagrum": "v"},
    }
    labels = {"numba": "mlrpoly", "single": "mlrpoly", "numpy": "mlrpoly, no Numba"}
    labels |= {"einsum": "NumPy einsum", "ck": "compiled-knowledge", "pyagrum": "pyAgrum"}
    colors = {"numba": "C0", "single": "C0", "numpy": "C9", "einsum": "C1", "ck": "C3"}
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.3), sharey=True, layout="constrained")
    for ax, (title, series) in zip(axes, panels.items(), strict=True):
        for key, marker in series.items():
            if times := [found[key] for found in results.values() if key in found]:
                ax.plot(
                    times, list(results), marker, color=colors.get(key, "0.4"), label=labels[key]
                )
        ax.set(xscale="log", xlabel=f"{title}: microseconds per query (less is faster)")
        ax.grid(alpha=0.3)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(
            loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, handletextpad=0
        )
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=100)


def main() -> None:
    common.print_machine()
    results = {name: measure(name) for name in NETWORKS}
    keys = {"Size": "size", "Multiplications": "steps", "Numba": "numba", "NumPy": "numpy"}
    keys |= {"einsum": "einsum", "Numba, a dict": "single", "compiled-knowledge": "ck"}
    keys |= {"pyAgrum": "pyagrum"}
    rows = ([name, *(r.get(key, "") for key in keys.values())] for name, r in results.items())
    common.print_table("Microseconds for each query", ["Network", *keys], rows)
    peers = {"einsum": "einsum", "compiled-knowledge": "ck", "pyAgrum": "pyagrum"}
    ratios = {f"Numba batch, {name}": (key, "numba") for name, key in peers.items()}
    ratios |= {f"NumPy batch, {name}": (peers[name], "numpy") for name in ("einsum", "pyAgrum")}
    ratios |= {f"Dict, {name}": (peers[name], "single") for name in list(peers)[1:]}
    print_ratios(results, "Times faster than the peer", ratios)
    others = ("posteriors", "draw", "impute", "complete")
    costs = {key: (key, "numba") for key in others} | {"two threads": ("numba", "two threads")}
    print_ratios(results, "Cost beside that query, and the gain of two threads", costs)
    bare, gain = scaling.bare_rate(16), scaling.bare_gain()
    rates = {name: r["steps"] / r["numba"] / 1000 for name, r in results.items()}
    title = f"Beside the bare loop, which does {bare:.3g} and gains {gain:.3g} from two threads"
    rows = ([name, rate, f"{rate / bare:.0%}"] for name, rate in rates.items())
    common.print_table(title, ["Network", "10⁹ multiplications a second", "Share"], rows)
    header = ["Hidden states", "Size", "Numba: times as fast as BLAS", "NumPy: the same"]
    common.print_table("Hidden trees", header, hidden_trees())
    header = ["Back end", "Query", "250 spins, ns", "10,000 spins, ns", "Ratio", "First call, s"]
    common.print_table("A step of a chain, for one row", header, chains())
    common.print_table("Memory", ["Back end", "Size", "Rows", "MB beyond the model"], memory())
    for path in sys.argv[1:]:
        draw(results, path)


if __name__ == "__main__":
    main()
