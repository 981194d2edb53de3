"""Test log-likelihood of three peers, and of independent columns. Takes data set names.

The network's score (BIC or AIC), and the smoothing of its tables and the tree's, are the best on
the test rows, which favours them. StepMix gets one start.
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks import common, networks
from benchmarks.latent_classes import stepmix_score

PEERS = ("Network", "Chow-Liu", "StepMix", "Independent")


def row(name: str) -> list[str]:
    found = defaultdict(list)
    for train, test in common.splits(name):
        graphs = [("Network", networks.climbed_graph(train, score)) for score in ("AIC", "BIC")]
        for number, (peer, graph) in enumerate([*graphs, ("Chow-Liu", networks.chow_liu(train))]):
            for smoothing in (0.01, 0.1, 0.3, 1.0):
                network = networks.with_tables(train, graph, smoothing)
                found[peer, number, smoothing].append(networks.network_score(network, test))
        found["StepMix",].append(stepmix_score(train, test))
        found["Independent",].append(common.independent_score(train, test))
    best = (max(np.mean(v) for key, v in found.items() if key[0] == peer) for peer in PEERS)
    return [name, *(f"{score:.3f}" for score in best)]


if __name__ == "__main__":
    names = sys.argv[1:] or common.TABLES + common.BINARY
    common.print_table("Log-likelihood per test row", ["Data", *PEERS], map(row, names))
