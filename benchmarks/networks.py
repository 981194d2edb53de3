"""The Bayesian networks that serve as peers."""

import pandas as pd
import pyagrum as gum

gum.setNumberOfThreads(1)


def as_codes(rows: pd.DataFrame) -> pd.DataFrame:
    """Categorical columns as the positions of their states, with -1 for a missing cell."""
    return pd.DataFrame({name: column.cat.codes for name, column in rows.items()})


def learn_network(train: pd.DataFrame, score: str) -> gum.BayesNet:
    """Greedy hill climbing by "AIC" or "BIC", and then tables with one added to each count."""
    learner = _learner(train)
    learner.useGreedyHillClimbing()
    getattr(learner, f"useScore{score}")()
    return with_tables(train, learner.learnDAG())


def with_tables(train: pd.DataFrame, graph: gum.DAG, smoothing: float = 1.0) -> gum.BayesNet:
    learner = _learner(train)
    learner.useScoreLog2Likelihood()
    learner.useSmoothingPrior(smoothing)
    return learner.learnParameters(graph)


def _learner(train: pd.DataFrame) -> gum.BNLearner:
    template = gum.BayesNet()
    for name, column in train.items():
        template.add(gum.RangeVariable(name, "", 0, len(column.cat.categories) - 1))
    return gum.BNLearner(as_codes(train), template)
