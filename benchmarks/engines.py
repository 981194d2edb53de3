"""Exact inference in the peers, one query at a time. Rows are dicts of codes."""

import logging
import math
import warnings

import pandas as pd
import pyagrum as gum

from benchmarks.networks import as_codes

ENGINES = (gum.LazyPropagation, gum.ShaferShenoyInference)


def as_dicts(rows: pd.DataFrame) -> list[dict[str, int]]:
    records = as_codes(rows).to_dict("records")
    return [{name: code for name, code in row.items() if code >= 0} for row in records]


def pyagrum_conditionals(engine, asked: list[dict], known: list[dict]) -> list[float]:
    def log_evidence(cells: dict) -> float:
        engine.setEvidence(cells)
        return math.log(engine.evidenceProbability())

    return [log_evidence(q | e) - log_evidence(e) for q, e in zip(asked, known, strict=True)]


def pyagrum_posteriors(engine, known: list[dict]) -> None:
    names = engine.BN().names()
    for cells in known:
        engine.setEvidence(cells)
        engine.makeInference()
        for name in names - cells.keys():
            engine.posterior(name)


def pgmpy_engine(network: gum.BayesNet):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.inference import VariableElimination
        from pgmpy.models import DiscreteBayesianNetwork
    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    model = DiscreteBayesianNetwork()
    for table in map(network.cpt, sorted(network.names())):
        (name, *parents), values = table.names, table.toarray().T
        model.add_node(name)
        model.add_edges_from((parent, name) for parent in parents)
        flat = values.reshape(len(values), -1)
        model.add_cpds(TabularCPD(name, len(values), flat, parents, values.shape[1:]))
    return VariableElimination(model)


def pgmpy_conditionals(engine, asked: list[dict], known: list[dict]) -> list[float]:
    """By the chain rule, since a joint table of the asked variables may not fit in memory."""
    logs = []
    for query, cells in zip(asked, map(dict, known), strict=True):
        logs.append(0.0)
        for name, code in query.items():
            logs[-1] += math.log(engine.query([name], cells, show_progress=False).values[code])
            cells[name] = code
    return logs
