"""The NumPy scorer for the nested form, which evaluates the form's circuit.

A forward pass gives the probability of each row. A backward pass gives the derivative in each leaf,
from which the posteriors follow. A walk down from the output gives a sample.

There are three ways to compute, and a row takes the first that can vouch for it: plain floats,
floats that are rescaled row by row, and logarithms. A row that plain floats cannot hold is called
faint. A model so long that most rows would be faint starts with the second way.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.nested.network import Network
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers
from mlrpoly.base.logarithms import TINY, quiet_log, scaled_exp
from mlrpoly.circuits.gradient import differentiated
from mlrpoly.inference.factored.scorer import ProductMixture
from mlrpoly.inference.nested.cliques import FOR_NUMPY, FOR_SAMPLING, Style
from mlrpoly.inference.nested.compiling import compiled
from mlrpoly.inference.nested.lookup import Lookup
from mlrpoly.inference.nested.rescaled import RescaledTerms
from mlrpoly.inference.nested.runners import FAINT, TABLE_CELLS, Runner
from mlrpoly.inference.nested.sampler import Sampler
from mlrpoly.inference.scorer import LeaveOneOut, Scorer, log_likelihoods, shares_from_logs

# A model is long if the log of its number of assignments is above this.
_LONG = 500
# From this many classes, a mixture is scored in its factored form. See benchmarks/accuracy.py.
_MANY_CLASSES = 128


class CircuitScorer(Scorer):
    """Answers queries about nested terms with nonnegative entries, from their circuit."""

    order = "F"
    runner: ClassVar[type[Runner]] = Runner
    mixture: ClassVar[type[ProductMixture]] = ProductMixture
    style: ClassVar[Style] = FOR_NUMPY

    def __init__(self, terms: Nested) -> None:
        super().__init__(terms)
        self._nested = terms
        self.circuit, self.log_unit, self._log_shares = compiled(terms, self.style)
        self._is_long = self.log_sizes.sum() > _LONG

    def steps(self) -> int:
        return 1 + sum(layer.log_weights.size + len(layer.right) for layer in self.circuit.layers)

    def block_rows(self) -> int:
        return max(super().block_rows(), 1024)  # NumPy pays for each layer's calls in every block.

    def single_cost(self) -> float:
        return 2 * len(self.circuit.layers) + self.circuit.starts[-1] / 50

    @cached_property
    def lookup(self) -> Lookup | None:
        return Lookup.of(self._nested)

    @cached_property
    def forward(self) -> Runner:
        return self.runner(self.circuit, self.offsets, TABLE_CELLS)

    @cached_property
    def backward(self) -> Runner:
        """Its outputs are the derivatives of the total in each leaf."""
        return self.runner(differentiated(self.circuit), self.offsets)

    @cached_property
    def _rescaled(self) -> RescaledTerms | None:
        return RescaledTerms.of(self._nested, self._log_shares, self.runner, self.style)

    # Forward

    @cached_property
    def parts(self) -> list[Scorer]:
        """Scorers for the terms that are large mixtures, and for the others. Without those, none.

        A mixture's own scorer takes many classes at a time, which a circuit cannot match.
        """
        scope, terms = self._nested.scope, self._nested.terms
        mixtures = [term for term in terms if _is_large_mixture(term[1])]
        if not mixtures:
            return []
        found: list[Scorer] = [self.mixture(as_factored(Nested(scope, mixtures), None))]
        others = [term for term in terms if not _is_large_mixture(term[1])]
        return [*found, type(self)(Nested(scope, others))] if others else found

    def log_single(self, codes: Codes) -> tuple[float, float]:
        if not self.parts:
            return super().log_single(codes)
        first, last = np.logaddexp.reduce([part.log_single(codes) for part in self.parts]).tolist()
        return first, last

    def looked_up(self, lookup: Lookup, codes: Codes) -> Floats:
        """Return the log value of complete rows, which needs only a lookup in each table."""
        return lookup.log_values(codes)

    def log_sums(self, codes: Codes) -> Floats:
        if self.parts:
            return np.asarray(np.logaddexp.reduce([part.log_sums(codes) for part in self.parts]))
        complete = codes.min(axis=1, initial=0) > MISSING
        if not complete.any() or self.lookup is None:
            return self._log_circuit(codes)
        if complete.all():
            return self.looked_up(self.lookup, codes)
        logs = np.empty(len(codes))
        logs[complete] = self.looked_up(self.lookup, codes[complete])
        logs[~complete] = self._log_circuit(codes[~complete])
        return logs

    def _log_circuit(self, codes: Codes) -> Floats:
        """Return the log sums by the circuits, each row in the first way that can vouch for it."""
        if self._is_long and self._rescaled:
            logs, faint = self._rescaled.log_sums(codes)
        else:
            sums = self.forward.outputs(codes, slice(1))[:, 0]
            logs, faint = quiet_log(sums), sums <= TINY
            if not faint.any() or not self._can_underflow:
                return np.asarray(logs + self.log_unit)
            if self._rescaled:
                rows = np.flatnonzero(faint)
                logs[rows], faint[rows] = self._rescaled.log_sums(codes[rows])
        if faint.any():
            logs[faint] = self.forward.log_outputs(codes[faint], slice(1))[:, 0]
        return np.asarray(logs + self.log_unit)

    @cached_property
    def _log_least(self) -> float:
        return self.circuit.log_least()

    @property
    def _can_underflow(self) -> bool:
        return self._log_least <= math.log(TINY)

    def _weighted_outputs(self, weights: Mapping[int, Likelihood]) -> Floats:
        leaves = np.zeros((self.circuit.one, 1))
        for position, row in weights.items():
            span = slice(self.offsets[position], self.offsets[position + 1])
            leaves[span, 0] = log_likelihoods(row, self.sizes[position])
        program = self.forward.program
        return np.asarray(program.logs(leaves)[program.outputs, 0])

    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        return float(self._weighted_outputs(weights)[0]) + self.log_unit

    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        logs = self._weighted_outputs(weights)
        return np.asarray(np.exp(logs[1:] + self._log_shares - logs[0]))

    def term_logs(self, codes: Codes) -> Floats:
        logs = self.forward.log_outputs(codes, slice(None))
        return np.asarray(logs[:, 1:] + (self._log_shares + self.log_unit))

    def profiles(self) -> Floats:
        found = np.empty((len(self.terms), len(self.owners)))
        blank = np.full((1, len(self.sizes)), MISSING)
        terms: Any = self.terms.split()
        for number, term in enumerate(terms):
            CircuitScorer(term).conditionals(blank, self.literals_of(None), found[number, None])
        return found.T

    # Backward: the derivative in a leaf is a leave-one-out sum.

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        values, log_unit = self.backward.outputs(codes, slice(None)), np.zeros(len(codes))
        if len(faint := np.flatnonzero(values.max(axis=1) < FAINT)):
            logs = self.backward.log_outputs(codes[faint], slice(None))
            values[faint], log_unit[faint] = scaled_exp(logs)
        return LeaveOneOut(values, log_unit + self.log_unit, np.full(len(codes), TINY))

    @cached_property
    def _support(self) -> Runner:
        """A backward pass with the same zeros, whose other values are too large to underflow."""
        tempered = self.circuit.tempered(math.log(TINY) / self._log_least)
        return self.runner(differentiated(tempered), self.offsets)

    def _plain_conditionals(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> Array:
        """Fill `out` in plain floats, and tell for each row whether it may have lost digits."""
        least = self.backward.shares(codes, literals, ends, out)[0]
        faint = least < FAINT
        # Nothing cancels here, so a true 0 needs no second pass, however many a network has.
        if self._can_underflow:
            floors = TINY / np.maximum(least, FAINT)
            if len(rows := np.flatnonzero((out.min(axis=1) < floors) & ~faint)):
                with np.errstate(over="ignore", invalid="ignore"):
                    possible = self._support.outputs(codes[rows], slice(None))[:, literals] != 0
                faint[rows] = ((out[rows] < floors[rows, None]) & possible).any(axis=1)
        return faint

    def _rescaled_conditionals(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> Array:
        if not (self._is_long or self._can_underflow) or self._rescaled is None:
            return np.ones(len(codes), bool)
        return self._rescaled.conditionals(codes, literals, ends, out)

    def conditionals(self, codes: Codes, literals: Integers, out: Floats) -> None:
        ends = np.append(self.variable_starts(literals), len(literals))
        ways = self._plain_conditionals, self._rescaled_conditionals
        first, second = ways[::-1] if self._is_long else ways
        if not len(rows := np.flatnonzero(first(codes, literals, ends, out))):
            return
        redone = np.empty((len(rows), len(literals)), order="F")
        if (faint := second(codes[rows], literals, ends, redone)).any():
            logs = self.backward.log_outputs(codes[rows[faint]], slice(None))[:, literals]
            redone[faint] = shares_from_logs(logs, ends[:-1])
        out[rows] = redone

    # Sampling

    @cached_property
    def sampler(self) -> Sampler:
        circuit = compiled(self._nested, FOR_SAMPLING).circuit
        return self.runner(circuit, self.offsets).sampler

    @cached_property
    def _rescaled_for_draws(self) -> RescaledTerms | None:
        return RescaledTerms.of(self._nested, self._log_shares, self.runner, FOR_SAMPLING)

    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        keys = rng.integers(2**64, size=len(codes), dtype=np.uint64)
        result = np.empty(codes.shape, np.int32, order="F")
        alike = len(codes) > 1 and (codes[-1] == codes[0]).all() and (codes == codes[0]).all()
        faint = self.sampler.draws(codes[:1] if alike else codes, keys, result) < FAINT
        if not len(rows := np.flatnonzero(faint)):
            return result
        if self._rescaled_for_draws:
            result[rows], doubted = self._rescaled_for_draws.draws(codes[rows], keys[rows])
            rows = rows[doubted]
        if len(rows):
            redone = result[rows]
            self.sampler.draws_in_logs(codes[:1] if alike else codes[rows], keys[rows], redone, 1)
            result[rows] = redone
        return result

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        # The temperature is so high that all possible cells are about equally likely.
        result = np.empty((count, len(self.sizes)), np.int32)
        keys = rng.integers(2**64, size=count, dtype=np.uint64)
        blank = np.full((min(1, count), len(self.sizes)), MISSING)
        self.sampler.draws_in_logs(blank, keys, result, 1e-6)
        return result


def _is_large_mixture(network: Network) -> bool:
    """Tell whether one hidden variable of many states makes all the others independent."""
    if network.n_hidden != 1 or network.sizes[~0] < _MANY_CLASSES:
        return False
    tables = (
        f for f in network.factors if isinstance(f, Table) and sum(a >= 0 for a in f.axes) < 2
    )
    return sum(1 for _ in tables) == len(network.factors)
