"""Test log-likelihood of the default and of `Grown`, beside three peers. Takes data set names.

The network's score (BIC or AIC), and the smoothing of its tables and the tree's, are the best on
the test rows, which favours them.
"""

import sys
from collections import defaultdict

import numpy as np

import mlrpoly as mp
from benchmarks import common, networks, paper
from benchmarks.latent_classes import stepmix_score

GROWN = ("house-votes", "primary-tumor", "letter", "nltcs")


def measure(name: str) -> dict:
    found = defaultdict(list)
    for fold, (train, test) in enumerate(common.splits(name)):
        learners = {"default": mp.Factored()} | ({"grown": mp.Grown()} if name in GROWN else {})
        for kind, terms in learners.items():
            evaluator = (d := mp.learn(train, terms=terms)).compile()
            found[kind].append(evaluator.log_prob(test).mean())
            found[kind, "terms"].append(d.n_terms)
            for table in (4, 5) if kind == "default" and name in common.SUPPORTS else ():
                found[table].append(paper.query_score(evaluator, test, table, fold))
        graphs = [("network", networks.climbed_graph(train, score)) for score in ("AIC", "BIC")]
        for number, (kind, graph) in enumerate([*graphs, ("tree", networks.chow_liu(train))]):
            for smoothing in (0.01, 0.1, 0.3, 1.0):
                network = networks.with_tables(train, graph, smoothing)
                found[kind, number, smoothing].append(networks.network_score(network, test))
        found["stepmix"].append(stepmix_score(train, test))
        found["independent"].append(common.independent_score(train, test))
    means = {key: float(np.mean(values)) for key, values in found.items()}
    for kind in ("network", "tree"):
        means[kind] = max(v for key, v in means.items() if type(key) is tuple and key[0] == kind)
    return means


def main() -> None:
    common.print_machine()
    results = {}

    def row(name: str) -> list[str]:
        found = results[name] = measure(name)
        ours = [
            f"{found[kind]:.3f} ({found[kind, 'terms']:,.0f})" if kind in found else ""
            for kind in ("default", "grown")
        ]
        peers = ("network", "tree", "stepmix", "independent")
        return [name, *ours, *(f"{found[peer]:.3f}" for peer in peers)]

    common.print_table(
        "Log-likelihood per test row (terms)",
        ["Data", "Default", "Grown", "Network", "Chow-Liu", "StepMix", "Independent"],
        map(row, sys.argv[1:] or common.TABLES + common.BINARY),
    )
    common.print_table(
        "log P(query | evidence), as in the paper's Tables 4 and 5",
        ["Table", "Data", "Default", "The paper's best MLR", "The paper's best network"],
        (
            [table, name, f"{results[name][table]:.2f}", f"{mlr:.2f}", f"{network:.2f}"]
            for table, best in paper.TABLES_4_AND_5.items()
            for name, (_, mlr, network) in best.items()
            if name in results
        ),
    )


if __name__ == "__main__":
    main()
