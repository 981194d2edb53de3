"""The probability of evidence in a Bayesian network, by three peers. Rows are codes, or -1."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import pyagrum as gum

ENGINES = (gum.LazyPropagation, gum.ShaferShenoyInference)
HAS_COMPILED_KNOWLEDGE = find_spec("ck") is not None  # it needs Python 3.12


def tables_of(network: gum.BayesNet, names: list[str]) -> list[tuple[list[int], np.ndarray]]:
    """Each with the places of its variables among the names; its own variable is the last."""
    tables = map(network.cpt, names)
    return [([names.index(name) for name in t.names[::-1]], t.toarray()) for t in tables]


def einsum_elimination(tables: list, order: list[int]) -> Callable:
    """Variable elimination on a batch, two operands at a time, with the rows as the last axis."""
    rows = len(tables)  # the label of their axis

    def contracted(first, second, dropped=None):
        axes = sorted({*first[0], *second[0]})
        kept, number = [axis for axis in axes if axis != dropped], axes.index
        labels = [list(map(number, part)) for part in (first[0], second[0], kept)]
        return kept, np.einsum(first[1], labels[0], second[1], labels[1], labels[2])

    def probabilities(codes: np.ndarray) -> np.ndarray:
        factors = list(tables)
        for variable in dict.fromkeys([*order, *range(len(tables))]):
            column, states = codes[:, variable], np.arange(tables[variable][1].shape[-1])[:, None]
            bucket = [factor for factor in factors if variable in factor[0]]
            factors = [factor for factor in factors if variable not in factor[0]]
            bucket.append(([variable, rows], ((column == states) | (column < 0)).astype(float)))
            first, *others = sorted(
                bucket, key=lambda f: f[1].size / (len(codes) if rows in f[0] else 1)
            )
            for other in others:
                first = contracted(first, other, variable if other is others[-1] else None)
            factors.append(first)
        return np.prod([values for _, values in factors], axis=0)

    return probabilities


def compiled_knowledge(tables: list, codes: np.ndarray) -> Callable:
    """`WMCProgram.wmc` with its default compilers, on indicators that are looked up beforehand."""
    from ck.pgm import PGM
    from ck.pgm_circuit.wmc_program import WMCProgram
    from ck.pgm_compiler import DEFAULT_PGM_COMPILER, NamedPGMCompiler

    model = PGM()
    variables = [model.new_rv(f"v{n}", values.shape[-1]) for n, (_, values) in enumerate(tables)]
    for axes, values in tables:
        factor = model.new_factor(*(variables[axis] for axis in axes[::-1]))
        factor.set_dense().set_flat(*values.T.ravel().tolist())
    program = WMCProgram(DEFAULT_PGM_COMPILER(model))
    if not program.wmc():  # its default gives alarm a total of 0
        program = WMCProgram(NamedPGMCompiler.VE_MIN_FILL_THEN_DEGREE(model))
    queries = [[variables[n][c] for n, c in enumerate(row) if c >= 0] for row in codes.tolist()]
    return lambda: [program.wmc(*query) for query in queries]


def pyagrum(network: gum.BayesNet, names: list[str], codes: np.ndarray) -> list[Callable]:
    """One for each exact engine."""
    queries = [{names[n]: c for n, c in enumerate(row) if c >= 0} for row in codes.tolist()]

    def answering(engine) -> Callable:
        engine.setNumberOfThreads(1)
        return lambda: [engine.setEvidence(q) or engine.evidenceProbability() for q in queries]

    return [answering(engine(network)) for engine in ENGINES]
