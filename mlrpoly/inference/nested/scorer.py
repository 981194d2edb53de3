"""The NumPy scorer for the nested form."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.arrays import MISSING, Array, Codes, Floats, Integers, blocks
from mlrpoly.inference.nested.circuit import Circuit, Layer
from mlrpoly.inference.scorer import LeaveOneOut, Scorer, log_likelihoods
from mlrpoly.logs import TINY, log_sum_exp, pick, quiet_log, scaled_exp

_BLOCK_CELLS = 2**21  # rows times slots, or times one layer's inputs
_FAINT = 1e-100  # a variable's leave-one-out total, below which its row is redone in logs


class CircuitScorer(Scorer):
    """Multiplies probabilities directly, and redoes in logs the rows that may have underflowed."""

    def __init__(self, terms: Nested) -> None:
        super().__init__(terms)
        self.circuit = circuit = Circuit(terms)
        self._width = max(circuit.n_slots, *(layer.inputs.size for layer in circuit.layers))

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        return blocks(
            n_rows, self._width, max(_BLOCK_CELLS, min(8 * _BLOCK_CELLS, 32 * self._width))
        )

    def _leaves(self, codes: Codes) -> Array:
        """(literals, rows): whether the row allows the literal."""
        cells = codes.T[self.owners]
        return np.asarray((cells == self.literal_codes[:, None]) | (cells == MISSING))

    @cached_property
    def _weights(self) -> list[Floats]:
        return [np.exp(layer.log_weights) for layer in self.circuit.layers]

    # Forward

    def _forward(self, codes: Codes) -> Floats:
        """(slots, rows)"""
        slots = np.empty((self.circuit.n_slots, len(codes)))
        slots[: self.circuit.one], slots[self.circuit.one] = self._leaves(codes), 1
        for layer, weights in zip(self.circuit.layers, self._weights, strict=True):
            np.einsum(
                "oc,ocr->or", weights, slots[layer.inputs].prod(axis=0), out=slots[layer.outputs]
            )
        return slots

    def _log_forward(self, log_leaves: Floats) -> Floats:
        """(slots, rows) logs, from those of the leaves."""
        slots = np.zeros((self.circuit.n_slots, log_leaves.shape[1]))
        slots[: self.circuit.one] = log_leaves
        for layer in self.circuit.layers:
            logs = _cell_logs(layer, slots).swapaxes(1, 2)
            sums = log_sum_exp(logs.reshape(-1, logs.shape[2]))
            slots[layer.outputs] = sums.reshape(logs.shape[:2])
        return slots

    def _log_slots(self, codes: Codes) -> Floats:
        return self._log_forward(np.where(self._leaves(codes), 0.0, -np.inf))

    def sums(self, codes: Codes) -> Floats:
        """The circuit's value for each row."""
        found = np.empty(len(codes))
        for rows in self._blocks(len(codes)):
            found[rows] = self._forward(codes[rows])[-1]
        return found

    def log_sums(self, codes: Codes) -> Floats:
        logs = quiet_log(sums := self.sums(codes))
        faint = np.flatnonzero(sums <= TINY)
        for part in self._blocks(len(faint)):
            logs[faint[part]] = self._log_slots(codes[faint[part]])[-1]
        return logs + self.circuit.log_unit

    def _weighted_slots(self, weights: Mapping[int, Likelihood]) -> Floats:
        leaves = np.zeros((self.circuit.one, 1))
        for position, row in weights.items():
            span = slice(self.offsets[position], self.offsets[position + 1])
            leaves[span, 0] = log_likelihoods(row, self.sizes[position])
        return self._log_forward(leaves)

    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        return float(self._weighted_slots(weights)[-1, 0]) + self.circuit.log_unit

    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        slots = self._weighted_slots(weights)
        return np.asarray(np.exp(_cell_logs(self.circuit.layers[-1], slots) - slots[-1]).ravel())

    # Backward

    @cached_property
    def _scatters(self) -> list[tuple[Integers, Any]]:
        """For each layer, the slots that it reads, and a matrix that adds its inputs up by slot."""
        found = []
        for layer in self.circuit.layers:
            targets, places = np.unique(layer.inputs.ravel(), return_inverse=True)
            entries = np.ones(len(places)), (places, np.arange(len(places)))
            found.append((targets, sparse.csr_array(entries)))
        return found

    def gradients(self, codes: Codes) -> Floats:
        """(rows, literals): the circuit's derivative in each leaf, which is a leave-one-out sum."""
        found = np.empty((len(codes), self.circuit.one))
        steps = list(zip(self.circuit.layers, self._weights, self._scatters, strict=True))[::-1]
        for rows in self._blocks(len(codes)):
            slots = self._forward(codes[rows])
            gradients = np.zeros_like(slots)
            gradients[-1] = 1
            for layer, weights, (targets, scatter) in steps:
                above = weights[:, :, None] * gradients[layer.outputs, None]
                parts = _all_but_one(np.multiply, slots[layer.inputs], above)
                gradients[targets] += scatter @ parts.reshape(-1, slots.shape[1])
            found[rows] = gradients[: self.circuit.one].T
        return found

    def _log_gradients(self, codes: Codes) -> Floats:
        found = np.empty((len(codes), self.circuit.one))
        steps = list(zip(self.circuit.layers, self._scatters, strict=True))[::-1]
        for rows in self._blocks(len(codes)):
            slots = self._log_slots(codes[rows])
            gradients = np.full_like(slots, -np.inf)
            gradients[-1] = 0
            for layer, (targets, scatter) in steps:
                above = layer.log_weights[:, :, None] + gradients[layer.outputs, None]
                parts = _all_but_one(np.add, slots[layer.inputs], above).reshape(-1, slots.shape[1])
                sums = np.logaddexp.reduceat(parts[scatter.indices], scatter.indptr[:-1])
                gradients[targets] = np.logaddexp(gradients[targets], sums)
            found[rows] = gradients[: self.circuit.one].T
        return found

    def _faint_rows(self, gradients: Floats) -> Integers:
        totals = np.add.reduceat(gradients, self.offsets[:-1], axis=1)
        return np.flatnonzero(totals.min(axis=1) < _FAINT)

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        values, log_unit = self.gradients(codes), np.zeros(len(codes))
        if len(faint := self._faint_rows(values)):
            values[faint], log_unit[faint] = scaled_exp(self._log_gradients(codes[faint]))
        return LeaveOneOut(values, log_unit + self.circuit.log_unit, np.full(len(codes), TINY))

    def conditionals(self, codes: Codes, literals: Integers, out: Floats) -> None:
        """Nothing cancels here, so a 0 needs no pass of its own, however many a network has."""
        values, starts = self.gradients(codes), self.offsets[:-1]
        if len(faint := self._faint_rows(values)):
            logs = self._log_gradients(codes[faint])
            peaks = np.maximum.reduceat(logs, starts, axis=1)
            values[faint] = np.exp(logs - np.where(peaks > -np.inf, peaks, np.nan)[:, self.owners])
        totals = np.add.reduceat(values, starts, axis=1)
        np.divide(values[:, literals], totals[:, self.owners[literals]], out=out)

    # Sampling

    @cached_property
    def _units(self) -> Integers:
        """For each slot, its variable; or after those the constant, and then its layer."""
        counts = [1, *(len(layer.log_weights) for layer in self.circuit.layers)]
        later = np.repeat(len(self.sizes) + np.arange(len(counts)), counts)
        return np.concatenate([self.owners, later])

    def _descend(self, slots: Floats, count: int, rng: np.random.Generator, power: float) -> Codes:
        """From the top, a cell of each layer reached. A single column of slots serves all rows."""
        first = len(self.sizes) + 1
        reached = np.full((first + len(self.circuit.layers), count), -1, np.int32)
        reached[-1] = self.circuit.n_slots - 1
        for unit, layer in reversed(list(enumerate(self.circuit.layers, first))):
            if not len(rows := np.flatnonzero(reached[unit] >= 0)):
                continue
            outputs = reached[unit, rows] - layer.start
            if slots.shape[1] > 1:
                logs = slots[layer.inputs[:, outputs], rows[:, None]].sum(axis=0)
                weights = scaled_exp(power * (logs + layer.log_weights[outputs]))[0]
            else:
                distinct, places = np.unique(outputs, return_inverse=True)
                logs = slots[layer.inputs[:, distinct], 0].sum(axis=0)
                weights = scaled_exp(power * (logs + layer.log_weights[distinct]))[0][places]
            chosen = layer.inputs[:, outputs, pick(weights, rng.random(len(rows)))]
            reached[self._units[chosen], rows] = chosen
        return reached[: len(self.sizes)].T - self.offsets[:-1]

    def _draw(self, codes: Codes, rng: np.random.Generator, power: float = 1.0) -> Codes:
        result, layers = np.empty(codes.shape, np.intp), self.circuit.layers
        if len(codes) and (codes == codes[0]).all():
            slots = self._log_slots(codes[:1])
            width = max(len(layers) + len(self.sizes), *(la.log_weights.shape[1] for la in layers))
            for rows in blocks(len(codes), width, 2 * _BLOCK_CELLS):
                result[rows] = self._descend(slots, rows.stop - rows.start, rng, power)
            return result
        for rows in self._blocks(len(codes)):
            slots = self._log_slots(codes[rows])
            result[rows] = self._descend(slots, rows.stop - rows.start, rng, power)
        return result

    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        return self._draw(codes, rng)

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        """At a temperature so high that all possible cells are about as likely."""
        return self._draw(np.full((count, len(self.sizes)), MISSING), rng, power=1e-6)


def _cell_logs(layer: Layer, slots: Floats) -> Floats:
    """(outputs, cells, rows)"""
    logs: Floats = slots[layer.inputs].sum(axis=0) + layer.log_weights[:, :, None]
    return logs


def _all_but_one(operation: np.ufunc, values: Floats, start: Floats) -> Floats:
    """For each entry along the first axis, `start` joined with all the others, with no inverse."""
    result = np.empty_like(values)
    result[0] = start
    for place in range(1, len(values)):
        operation(result[place - 1], values[place - 1], out=result[place])
    after = values[-1]
    for place in range(len(values) - 2, -1, -1):
        operation(result[place], after, out=result[place])
        after = operation(after, values[place]) if place else after
    return result
