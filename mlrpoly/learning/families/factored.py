"""Factored terms: an average of latent class models, each from smoothed and tempered EM.

Smoothing adds pseudocounts in the M-step, and tempering spreads each row over more terms in the
E-step. The average of several runs predicts better than any one, and is again a sum of products.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.arrays import Floats
from mlrpoly.errors import LimitError
from mlrpoly.learning.families.family import (
    Average,
    Axis,
    Choices,
    Family,
    Stage,
    given_or,
    nearest,
)
from mlrpoly.learning.models.mixture import as_runs, average, is_heavy, merged, pooled
from mlrpoly.learning.models.tree import Tree, one_node
from mlrpoly.learning.models.whole import LaidOut
from mlrpoly.learning.settings import Factored
from mlrpoly.learning.shared.em import Counts, EMSchedule, EMSteps
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import FOLDS

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# A term that explains fewer rows than this is as good as empty.
_EMPTY = 0.01
# A batch has at least this many rows, and if possible this many for each term.
_BATCH_ROWS = 400
_ROWS_PER_TERM = 16
_PLAIN = {
    "trial": EMSchedule(least_steps=3, most_steps=100, tolerance=3e-3),
    "final": EMSchedule(least_steps=8, most_steps=300, tolerance=5e-4),
    "refit": EMSchedule(least_steps=3, most_steps=20, tolerance=1e-3),
}
# Where there are rows for three batches, stepwise EM comes first, on at most `batches` of them.
_STEPWISE = {
    "trial": EMSchedule(batches=16, epochs=3, least_steps=1, most_steps=1, tolerance=1e-3),
    "final": EMSchedule(batches=16, epochs=4, least_steps=1, most_steps=6, tolerance=1e-3),
}
# A small model then takes more plain steps, up to this many rows times terms times steps for each.
_POLISH_WORK = 400_000
_MOST_RESTARTS = 32
# On a table of at most this many cells, a trial makes four runs instead of two.
_CHEAP_CELLS = 200_000
# A tuned model has at most this many terms times literals, which bounds its memory.
_MOST_WEIGHTS = 2**21
# Runs disagree if averaging them gains more than this many nats per row.
_DISAGREEMENT = 0.025
# With this many rows for each term, the sample was not what limited the number of terms.
_AMPLE_ROWS = 200


class MixtureSteps(EMSteps[Tree]):
    """EM for at most `size` terms, at a temperature T.

    The objective is T·Σ_rows log Σ_terms term(row)^(1/T) + Σ pseudocounts·log factor. Each term
    gets `smoothing` rows of pseudocounts, which follow the marginals. A term that stands for too
    few rows is dropped, unless `keeps_ids` asks that the terms keep their numbers.
    """

    def __init__(
        self,
        rows: LaidOut,
        priors: Priors,
        size: int,
        temperature: float,
        smoothing: float = 1.0,
        *,
        keeps_ids: bool = False,
    ) -> None:
        sample = priors.sample
        self.rows = rows
        self.priors = priors
        self.size = min(size, sample.most_states)
        self.temperature = temperature
        self.sample = rows.sample
        self.threads = rows.mixtures.threads(size)
        self.pseudocounts = smoothing * sample.unit * priors.marginals
        self._least = 0 if keeps_ids else max(_EMPTY * sample.unit, sample.least_weight)

    def start(self, rng: np.random.Generator) -> Tree:
        table = self.priors.start(self.size, rng)
        masses = np.full(table.shape[1], 1 / table.shape[1])
        return one_node(self.sample.scope, masses, table)._replace(temperature=self.temperature)

    def e_step(self, model: Tree, rows: slice) -> Counts:
        return self.rows.counts(model, rows)

    def m_step(self, model: Tree, counts: Counts) -> Tree:
        return _maximized(model, self.priors, counts, self.pseudocounts)

    def batch_m_step(self, model: Tree, counts: Counts) -> Tree:
        """Keep the masses fixed, since a term that one batch has no use for would never recover."""
        return self.m_step(model, counts)._replace(transitions=model.transitions)

    def penalty(self, model: Tree) -> float:
        ratios = np.maximum(model.table / self.priors.marginals, 1e-37).astype(np.float32)
        return float(self.pseudocounts[:, 0] @ np.log(ratios).sum(axis=1))

    def pruned(self, counts: Counts) -> Counts:
        kept = is_heavy(counts.masses[0, 0], self._least)
        if kept.all():
            return counts
        return Counts(counts.log_likelihood, counts.masses[:, :, kept], counts.table[:, kept])

    def has_converged(self, counts: Counts, gain: float, tolerance: float) -> bool:
        """Scale the tolerance by how far the model scores above independent columns.

        A model with fewer parameters than rows can hardly overfit, so it gets a smaller tolerance.
        """
        sample = self.sample
        lead = max(0.1, counts.log_likelihood / sample.total - self.priors.independent)
        return gain < tolerance * lead * min(1.0, counts.table.size * sample.unit / sample.total)


def _maximized(model: Tree, priors: Priors, counts: Counts, pseudocounts: Floats) -> Tree:
    """Take an M-step. `pseudocounts` is (literals, terms), or (literals, 1) for all terms alike."""
    masses = np.maximum(counts.masses / counts.masses.sum(), 1e-300)
    return model._replace(transitions=masses, table=priors.normalized(counts.table + pseudocounts))


@dataclass
class FactoredFamily(Family[Factored]):
    """The family of `mp.Factored`, which describes all its settings but one.

    That is `blend`, the share of the pseudocounts that follows the marginals. The rest follows the
    states that are similar to a term's own.
    """

    name = "factored"
    title = "factored terms, smoothed EM"
    runs_name = "restarts"
    passes_over_whole = 8

    @cached_property
    def room(self) -> int:
        """The most terms that a tuned model may have. By default a wide table gets fewer."""
        if self.given.max_terms != Factored.max_terms:
            return self.given.max_terms or _MOST_RESTARTS * len(self.sample)
        return min(self.given.max_terms or 0, max(16, _MOST_WEIGHTS // len(self.sample.owners)))

    @cached_property
    def axes(self) -> list[Axis]:
        given, sample = self.given, self.sample
        most = max(1, min(self.room // (given.restarts or 1), sample.most_states))
        sizes = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
        temperatures = (1.0, 1.25, 1.6, 2.0, 2.5, 3.2)
        smoothings = [sample.unit * 2.0**power for power in range(-8, 10)]
        return [
            Axis(
                "size",
                [min(given.size, sample.most_states)] if given.size else sizes,
                0.001,
                slack=0.03,
            ),
            Axis("temperature", given_or(given.temperature, temperatures), 0.001, slack=0.01),
            Axis("smoothing", given_or(given.smoothing, smoothings), -1e-5, needs_runs=False),
            Axis("blend", (0.01, 0.2, 1.0), needs_runs=False),
        ]

    def first_choices(self) -> list[Choices]:
        """Start with about as many terms as the square root of the rows."""
        sizes, temperatures, smoothings, blends = (axis.values for axis in self.axes)
        if sizes[0] * (self.given.restarts or 1) * len(self.sample.owners) > limits.FACTORS:
            raise LimitError(
                f"size times restarts times the {len(self.sample.owners):,} states of the table is "
                f"above {limits.FACTORS:,} weights. Lower size or restarts."
            )
        usual = {
            "size": nearest(sizes, math.sqrt(len(self.sample))),
            "restarts": 1,
            "temperature": temperatures[0],
            "smoothing": nearest(smoothings, 2 * self.sample.unit),
            "blend": blends[1],
        }
        return [usual, usual | {"size": sizes[-1]}]

    @property
    def is_settled(self) -> bool:
        given = self.given
        return all((given.size, given.restarts, given.smoothing, given.temperature))

    @property
    def trial_runs(self) -> int:
        return 4 if self.sample.codes.size <= _CHEAP_CELLS else 2

    def untuned(self) -> Choices:
        choices = self.first_choices()[0] | {"size": self.axes[0].values[0]}
        return choices | {"restarts": self.most_runs(choices)}

    def most_runs(self, choices: Choices) -> int:
        most = 1 if choices["size"] == 1 else min(_MOST_RESTARTS, self.room // choices["size"])
        return self.given.restarts or max(1, most)

    def steps(self, choices: Choices, stage: Stage) -> tuple[MixtureSteps, EMSchedule]:
        size, count = choices["size"], len(self.sample)
        if stage == "trial" and size > 32:  # Each term gets as many rows as in the final fit.
            size = math.ceil(size * (1 - 1 / FOLDS))
        steps = MixtureSteps(
            self.rows, self.priors, size, choices["temperature"], keeps_ids=stage == "refit"
        )
        if stage == "refit" or size == 1 or count < 3 * _BATCH_ROWS:
            return steps, _PLAIN[stage]
        usual = _STEPWISE[stage]
        batches = min(max(3, count // max(_BATCH_ROWS, _ROWS_PER_TERM * size)), usual.batches)
        polish = usual.most_steps * max(1, _POLISH_WORK / (count * size))
        most_steps = min(int(polish), _PLAIN[stage].most_steps)
        return steps, usual._replace(batches=batches, most_steps=most_steps)

    def last_step(self, model: Tree, counts: Counts) -> Callable[[Choices], Tree]:
        """EM runs with light smoothing. The tuned smoothing enters only here."""
        similar, cooled = self.priors.similar(counts.table), model._replace(temperature=1.0)

        def smoothed(choices: Choices) -> Tree:
            expected = similar + choices["blend"] * (self.priors.marginals - similar)
            return _maximized(cooled, self.priors, counts, choices["smoothing"] * expected)

        return smoothed

    def for_whole(self, choices: Choices, growth: float, averaging_gain: float) -> Choices:
        """Raise the size and lower the temperature, by the square root of the growth.

        Runs that agree, or whose terms have rows to spare, have found all the terms there are.
        """
        given, size = self.given, choices["size"]
        is_short = len(self.sample) < _AMPLE_ROWS * size
        if not given.size and is_short and averaging_gain > _DISAGREEMENT:
            widest = max(size, self.room // (given.restarts or min(4, choices["restarts"])))
            size = min(widest, round(size * math.sqrt(growth)))
        cooler = 1 + (choices["temperature"] - 1) / math.sqrt(growth)
        return choices | {
            "size": size,
            "restarts": min(choices["restarts"], self.most_runs(choices | {"size": size})),
            "temperature": given.temperature or cooler,
        }

    def joined(self, models: list[Tree], choices: Choices, start: Average | None) -> Average:
        """Merge the terms that are nearly equal. In a refit, each goes to its old place."""
        if start:
            places = np.array([term for run in start.runs for term, _ in run])
            mixture = pooled(average(models), places)
        else:
            mixture, places = merged(average(models))
        return Average([(1.0, mixture)], choices, as_runs(models, places))

    def separated(self, average: Average) -> list[Tree]:
        [(_, mixture)] = average.members
        heated = mixture._replace(temperature=average.choices["temperature"])
        return [
            heated.with_terms(np.array(masses), mixture.table[:, terms])
            for terms, masses in (zip(*run, strict=True) for run in average.runs)
        ]
