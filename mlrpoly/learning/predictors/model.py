"""Several runs of a mixture with terms for each class, and the gradient of their objective.

Each term belongs to one class of the target, and has a distribution for every other column. So the
model is a joint distribution, and a missing cell is summed out exactly. With one term for each
class it is logistic regression. With more, it can also learn interactions.

The logits of a term are the column's log marginals, plus effects that all terms of the class share,
plus the term's own effects. On a scale, effects are sums of a slope and of soft steps, so that
neighbouring states learn from each other's rows. All the runs are held in the same arrays.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mlrpoly.algebra.scopes.variables import Variable, ordered_codes
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, blocks
from mlrpoly.learning.models.tree import Tree, one_node
from mlrpoly.learning.shared.priors import Priors

# These constants were tuned on the tables that benchmarks/classifiers.py names as its practice set.

# On a scale, these are the sizes of one state's own effect, of a soft step and of the slope.
_STATE, _STEP, _SLOPE = 0.15, 0.2, 0.25
# The steps lie at these shares of the rows, and each rises over about 1/_STEEPNESS of the rows.
_KNOTS = np.arange(1, 8) / 8
_STEEPNESS = 12
# The terms' own effects start with this standard deviation.
_NOISE = 0.05
# The joint likelihood and that of the target's tables have these weights, over the column count.
_JOINT = 0.05
_TABLES = 1.0
# A term that is this many nats behind a row's best counts as that far behind, for float32's sake.
_FAR_BEHIND = -30


class Effects(NamedTuple):
    """The free parameters, or their gradient."""

    own: Array
    """(features, terms of a class, classes times runs)."""
    shared: Array
    """(features, 1, classes times runs)."""
    masses: Array
    """(terms of a class, classes, runs): the logits of the terms within their run."""


class Logs(NamedTuple):
    """The log-probabilities that some effects stand for."""

    table: Array
    """(literals, terms), where the terms are in the order of `masses`."""
    masses: Array


class ClassMixtures:
    """The computations on the effects, for one sample and the position of its target."""

    def __init__(self, priors: Priors, target: int) -> None:
        self._priors = priors
        self._sample = sample = priors.sample
        self._target = target
        self._classes = np.arange(sample.sizes[target])
        marginals = np.split(priors.marginals[:, 0], sample.offsets[1:-1])
        features = list(map(_features, sample.scope, marginals))
        self._features = sparse.block_diag(features, "csr", np.float32)
        self._transposed = self._features.T.tocsr()
        n_literals = len(sample.owners)
        ones = np.ones(n_literals, np.float32)
        self._adder = sparse.csr_array((ones, np.arange(n_literals), sample.offsets))
        self._base = np.log(priors.marginals).astype(np.float32)

    def start(self, size: int, runs: int, rng: np.random.Generator) -> Effects:
        """Return effects near 0, for `size` terms in each class."""
        shape = self._features.shape[1], size, len(self._classes) * runs
        shares = self._base[self._sample.scope.literals(self._target)]
        return Effects(
            _NOISE * rng.standard_normal(shape, np.float32),
            np.zeros((shape[0], 1, shape[2]), np.float32),
            np.tile(shares, (size, 1, runs)),
        )

    def logs(self, effects: Effects) -> Logs:
        summed = (effects.own + effects.shared).reshape(len(effects.own), -1)
        table = (self._features @ summed).clip(_FAR_BEHIND / 2, -_FAR_BEHIND / 2) + self._base
        table -= np.log(self._adder @ np.exp(table))[self._sample.owners]
        return Logs(table, effects.masses - np.log(np.exp(effects.masses).sum(axis=(0, 1))))

    def indicators(self, codes: Codes) -> Array:
        """Return the (rows, literals) indicators of all cells but the target's."""
        offsets = self._sample.offsets
        shown = np.zeros((len(codes), offsets[-1] + 1), np.float32)
        literals = np.where(codes == MISSING, -1, codes + offsets[:-1])
        literals[:, self._target] = -1
        np.put_along_axis(shown, literals, 1, axis=1)
        return shown[:, :-1]

    def term_weights(self, logs: Logs, shown: Array) -> Array:
        """Return P(term, the row's cells), up to a factor for each run and row.

        The shape is (terms of a class, classes, runs, rows).
        """
        values = (logs.table.T @ shown.T).reshape(*logs.masses.shape, -1)
        values += logs.masses[..., None]
        values -= values.max(axis=(0, 1))
        return np.asarray(np.exp(np.maximum(values, _FAR_BEHIND, out=values), out=values))

    def target_tables(self, weights: Floats) -> Array:
        """Return the (literals, classes, runs) shares of the rows, given (rows, runs) weights."""
        sample = self._sample
        tables = np.zeros((len(sample.owners), len(self._classes), weights.shape[1]), np.float32)
        for rows in blocks(len(sample), max(len(tables), tables[0].size), 2**20):
            is_class = sample.codes[rows, self._target, None] == self._classes
            shares = is_class[:, :, None] * (weights[rows, None] / sample.total).astype(np.float32)
            tables += np.tensordot(self.indicators(sample.codes[rows]), shares, (0, 0))
        return tables

    def gradient(self, effects: Effects, codes: Codes, weights: Array, tables: Array) -> Effects:
        """Return the gradient of log P(class | cells), plus a little of log P(class, cells).

        It is summed over the rows, each of which has a weight in each run, as (runs, rows). A row
        whose class is missing adds only to the second part. A third part is the likelihood of
        the `target_tables`, which keeps the predictions from a single column right.
        """
        logs = self.logs(effects)
        shown = self.indicators(codes)
        pulls = self.term_weights(logs, shown)
        by_class = pulls.sum(axis=0)
        is_class = (codes[:, self._target] == self._classes[:, None])[:, None].astype(np.float32)
        joint = _JOINT / len(self._sample.sizes)
        without_class = joint - (1 + joint) * is_class.sum(axis=0)
        pulls *= weights * (
            (1 + joint) * is_class / by_class + without_class / by_class.sum(axis=0)
        )
        by_logit = shown.T @ pulls.reshape(-1, len(codes)).T
        chances = np.exp(logs.table)
        # For each literal and class, the share of each term in the model's cell.
        parts = chances.reshape(-1, *logs.masses.shape) * np.exp(logs.masses)
        parts *= (_TABLES / len(self._sample.sizes) * tables / (parts.sum(axis=1) + 1e-30))[:, None]
        by_logit += parts.reshape(by_logit.shape)
        by_logit -= chances * (self._adder @ by_logit)[self._sample.owners]
        own = (self._transposed @ by_logit).reshape(effects.own.shape)
        by_mass = pulls.sum(axis=3) + parts.sum(axis=0)
        by_mass -= np.exp(logs.masses) * by_mass.sum(axis=(0, 1))
        return Effects(own, own.sum(axis=1, keepdims=True), by_mass)

    def mixture(self, logs: Logs) -> Tree:
        """Return the average of the runs, as one mixture in which the classes take turns."""
        table = np.exp(logs.table.astype(float))
        classes = np.broadcast_to(self._classes[:, None], logs.masses.shape).ravel()
        table[self._sample.scope.literals(self._target)] = self._classes[:, None] == classes
        masses = np.exp(logs.masses.astype(float)).ravel()
        order = np.arange(len(masses)).reshape(logs.masses.shape).swapaxes(1, 2).ravel()
        table = self._priors.normalized(table[:, order])
        return one_node(self._sample.scope, masses[order] / masses.sum(), table)


def _features(variable: Variable, marginals: Floats) -> sparse.csr_array:
    """Return the (states, features) matrix by which a column's effects become its logits."""
    order = ordered_codes(variable)
    each_state = sparse.eye_array(len(marginals), format="csr")
    if len(order) < 3:
        return each_state
    shares = marginals[order] / marginals[order].sum()
    ranks = shares.cumsum() - shares / 2
    numbers = variable.means or [variable.states[code] for code in order]
    is_numeric = not any(isinstance(number, str) or np.isinf(float(number)) for number in numbers)
    values = np.array(numbers, float) if is_numeric else ranks
    values = values / np.abs(values).max()
    values -= shares @ values
    slope = (values / max(np.sqrt(shares @ values**2), 1e-300)).clip(-4, 4)
    curves = np.column_stack(
        [_SLOPE * slope, _STEP * np.tanh(_STEEPNESS * (ranks[:, None] - _KNOTS))]
    )
    smooth = np.zeros((len(marginals), curves.shape[1]))
    smooth[order] = curves - shares @ curves
    sizes = np.ones(len(marginals))
    sizes[order] = _STATE  # A label beside the bins has only its own effect, at full size.
    return sparse.hstack([each_state * sizes, sparse.csr_array(smooth)], format="csr")
