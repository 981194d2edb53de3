"""The Bayesian networks that serve as peers."""

from itertools import combinations

import numpy as np
import pandas as pd
import pyagrum as gum
from scipy.sparse import csgraph
from sklearn.metrics import mutual_info_score

gum.setNumberOfThreads(1)


def as_codes(rows: pd.DataFrame) -> pd.DataFrame:
    """Categorical columns as the positions of their states, with -1 for a missing cell."""
    return pd.DataFrame({name: column.cat.codes for name, column in rows.items()})


def climbed_graph(train: pd.DataFrame, score: str) -> gum.DAG:
    """Greedy hill climbing by "AIC" or "BIC"."""
    learner = _learner(train)
    learner.useGreedyHillClimbing()
    getattr(learner, f"useScore{score}")()
    return learner.learnDAG()


def chow_liu(train: pd.DataFrame) -> gum.DAG:
    """The spanning tree of greatest mutual information."""
    codes = as_codes(train).to_numpy(np.intp).T
    size, costs = codes.max() + 1, np.zeros((len(codes), len(codes)))
    for first, second in combinations(range(len(codes)), 2):
        counts = np.bincount(codes[first] * size + codes[second], minlength=size**2)
        information = mutual_info_score(None, None, contingency=counts.reshape(size, size))
        costs[first, second] = -1 - information
    order, parents = csgraph.breadth_first_order(csgraph.minimum_spanning_tree(costs), 0, False)
    graph = gum.DAG()
    graph.addNodes(len(codes))
    for child in order[1:].tolist():
        graph.addArc(int(parents[child]), child)
    return graph


def network_score(network: gum.BayesNet, test: pd.DataFrame) -> float:
    """The mean log-likelihood of complete rows."""
    codes, score = as_codes(test), 0.0
    for table in map(network.cpt, test.columns):
        cells = tuple(codes[name] for name in reversed(table.names))
        score += np.log(table.toarray()[cells]).mean()
    return score


def with_tables(train: pd.DataFrame, graph: gum.DAG, smoothing: float = 0.1) -> gum.BayesNet:
    """`smoothing` is added to each count."""
    learner = _learner(train)
    learner.useScoreLog2Likelihood()
    learner.useSmoothingPrior(smoothing)
    return learner.learnParameters(graph)


def _learner(train: pd.DataFrame) -> gum.BNLearner:
    template = gum.BayesNet()
    for name, column in train.items():
        template.add(gum.RangeVariable(name, "", 0, len(column.cat.categories) - 1))
    return gum.BNLearner(as_codes(train), template)
