"""`Graph()` beside pyAgrum's hill climbing: scores, skeletons, times and growth.

pyAgrum climbs once by AIC and once by BIC. It is credited with the better of the two on the test
rows, with the best of three pseudocounts there, and with the fewer errors.
"""

import statistics
from functools import partial

import numpy as np
import pandas as pd

import mlrpoly as mp
from benchmarks import common, networks

PSEUDOCOUNTS = (0.1, 0.5, 1.0)


def peer_fits(train: pd.DataFrame) -> tuple[float, list]:
    """The seconds of both fits, and their graphs."""

    def fit(score: str):
        networks.with_tables(train, graph := networks.climbed_graph(train, score))
        return graph

    return common.timed(lambda: [fit("AIC"), fit("BIC")])


def parents_of(graph, names: list[str]) -> dict[str, list[str]]:
    return {name: [names[p] for p in graph.parents(node)] for node, name in enumerate(names)}


def size_of(train: pd.DataFrame, graph) -> int | str:
    """The cells of the junction tree that our planner finds."""
    try:
        with mp.budget(max_size=2**40):
            return mp.learn(train[:5], terms=mp.Graph(parents_of(graph, list(train)))).size
    except mp.LimitError:
        return "over 2^40"


def compared(train: pd.DataFrame, test: pd.DataFrame) -> tuple:
    ours, d = common.timed(partial(mp.learn, train, terms=mp.Graph()))
    theirs, graphs = peer_fits(train)
    fits = (
        (graph, networks.with_tables(train, graph, a)) for graph in graphs for a in PSEUDOCOUNTS
    )
    scores = [(networks.network_score(network, test), graph) for graph, network in fits]
    best, graph = max(scores, key=lambda pair: pair[0])
    return d.compile("numpy").log_prob(test).mean(), best, ours, theirs, d, graph


def score_rows():
    ratios = []
    for name in common.TABLES + common.BINARY:
        splits = list(common.splits(name))
        results = [compared(*split) for split in splits]
        score, best, ours, theirs = np.mean([result[:4] for result in results], axis=0).tolist()
        ratios.append(theirs / ours)
        sizes = results[0][4].size, size_of(splits[0][0], results[0][5])
        yield [name, f"{score:.3f}", f"{best:.3f}", *sizes, ours, theirs, ratios[-1]]
    yield ["Geometric mean", *[""] * 6, statistics.geometric_mean(ratios)]


def errors(truth: dict, found: dict) -> int:
    """The links that only one of two graphs has, whatever their direction."""
    links = ({frozenset((c, p)) for c in graph for p in graph[c]} for graph in (truth, found))
    return len(next(links) ^ next(links))


def skeleton_rows():
    for name in ("alarm", "child", "insurance", "hepar2"):
        truth, found = mp.BayesNet(common.data_file(f"networks/{name}.bif")), []
        for seed in range(3):
            rows = truth.sample(5000, rng=seed).astype("category")
            ours, d = common.timed(partial(mp.learn, rows, terms=mp.Graph()))
            theirs, graphs = peer_fits(rows)
            fewest = min(errors(truth.parents, parents_of(graph, list(rows))) for graph in graphs)
            found.append([errors(truth.parents, d.parents), fewest, ours, theirs])
        yield [name, *np.mean(found, axis=0).tolist()]


def growth_rows():
    rng = np.random.default_rng(0)
    wide = np.bitwise_xor.accumulate(rng.random((2000, 1000)) < 0.2, axis=1)
    mixture = rng.random((20, 1000))[rng.integers(20, size=2000)] > rng.random(wide.shape)
    tables = [("a mixture", common.synthetic(count)) for count in (10_000, 100_000, 1_000_000)]
    for name, table in [*tables, ("a chain", wide), ("a mixture", mixture)]:
        work = partial(mp.learn, table, terms=mp.Graph())
        seconds, (_, peak) = common.timed(partial(common.extra_megabytes, work))
        yield [name, *table.shape, seconds, peak]


def main() -> None:
    common.print_machine()
    mp.learn(common.synthetic(100), terms=mp.Graph())  # loads the modules
    header = ["Rows from", "Rows", "Columns", "Seconds", "Peak of the process, MB"]
    common.print_table("Growth", header, growth_rows())
    header = [
        "Data",
        "Ours",
        "pyAgrum",
        "Our size",
        "Its size",
        "Ours, s",
        "Its, s",
        "Times faster",
    ]
    common.print_table("Log-likelihood of the test rows", header, score_rows())
    header = ["Network", "Our errors", "pyAgrum's", "Ours, s", "Its, s"]
    common.print_table("Skeletons from 5,000 rows, mean of three draws", header, skeleton_rows())


if __name__ == "__main__":
    main()
