"""Choosing the settings of hidden trees on held-out rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError
from mlrpoly.learning.em import run_restarts, seeds
from mlrpoly.learning.priors import Priors
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.settings import HiddenTrees
from mlrpoly.learning.trees.expectation import Rows
from mlrpoly.learning.trees.steps import Choices, TreeSteps
from mlrpoly.learning.trees.structure import Shapes
from mlrpoly.learning.tuning import CONFIRMING_RUNS, HeldOut, Score, Trial, climb, nearest

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_STATES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_GROUP_SIZES = (1, 2, 4, 8)
_SMOOTHINGS = tuple(4.0**power for power in range(-4, 4))
_EPOCHS = (6, 12, 24, 48)
_MOST_TREES, _TRIAL_TREES, _FEWEST_TREES = 32, 2, 4
_MOST_TABLES = 12_000  # in a tuned model; each takes its time to compile and to save
_MOST_SIZE = 2**26  # of all the trees together: EM holds several arrays of that many floats
_FIT_WORK = 6e11  # rows times epochs times size, for the final fit and for all the trials:
_TUNING_WORK = 3e11  # a core does about 1e10 in a second
_WORTH = 0.004  # nats per row for which it is worth doubling the states or the epochs
_COSTS = {"hidden_states": _WORTH, "group_size": -_WORTH, "epochs": _WORTH}
_MANY_STATES, _ROWS_PER_STATE = 128, 40
_USUAL_TRIALS = 16


class Tuner:
    """Hill climbing on one setting at a time, cheap ones first, within a budget of work.

    A trial stands for as many trees as size and work would allow, so small trees are credited
    with the gain of averaging more of them.
    """

    def __init__(
        self,
        sample: Sample,
        shapes: Shapes,
        held_out: HeldOut,
        given: HiddenTrees,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.sample, self.shapes, self.held_out = sample, shapes, held_out
        self.given, self.rng, self.progress = given, rng, progress
        self.splits = [
            (Rows(train), Priors(train), Shapes(train), Rows(test))
            for train, test in held_out.splits
        ]
        self.seeds = seeds(rng, _TRIAL_TREES)  # the same in every trial, which steadies them
        smoothings = (
            [given.smoothing] if given.smoothing else [s * sample.unit for s in _SMOOTHINGS]
        )
        states = [count for count in _STATES if count <= len(sample)]
        self.options: dict[str, Sequence[Any]] = {
            "smoothing": smoothings,
            "transition_smoothing": smoothings,
            "hidden_states": [given.hidden_states] if given.hidden_states else states,
            "group_size": _GROUP_SIZES,
            "epochs": _EPOCHS,
        }
        self.trials: dict[Choices, Trial] = {}
        self.work, self.best = 0.0, self._first()

    def _first(self) -> Choices:
        """The usual settings, or the nearest ones within `max_size`."""
        smoothings, states = self.options["smoothing"], self.options["hidden_states"]
        light, plain = (smoothings[nearest(smoothings, s * self.sample.unit)] for s in (0.25, 1))
        epochs, usual = (12, 16) if len(self.sample) > 1000 else (24, 8)
        for count in states[nearest(states, usual) :: -1]:
            for group_size in _GROUP_SIZES:
                if self._trees(choices := Choices(count, group_size, light, plain, epochs)):
                    return choices
        size = self._size(choices) * (self.given.trees or 1)
        if size > _MOST_SIZE:
            raise LimitError(
                f"Hidden trees on this table need a size of {size:,}, and the limit is "
                f"{_MOST_SIZE:,}, whatever max_size is. Lower hidden_states or trees."
            )
        raise LimitError(
            f"Hidden trees on this table need a size of {size:,}, but max_size is "
            f"{self.given.max_size:,}. Raise max_size, or lower hidden_states or trees."
        )

    def _size(self, choices: Choices) -> int:
        return self.shapes.size(choices.hidden_states, choices.group_size)

    def _trees(self, choices: Choices) -> int:
        """How many the final model would have; 0 if it cannot be made."""
        size, given = self._size(choices), self.given
        room = min(given.max_size or _MOST_SIZE, _MOST_SIZE) // size
        if given.trees:
            return given.trees * (given.trees <= room)
        tables = self.shapes.n_nodes(choices.group_size) + len(self.sample.sizes)
        affordable = min(
            _FIT_WORK / len(self.sample) / choices.epochs / size, _MOST_TABLES / tables
        )
        most = 1 if choices.hidden_states == 1 else _MOST_TREES
        return min(room, most, max(_FEWEST_TREES, int(affordable)))

    def untuned(self) -> Choices:
        return replace(self.best, trees=self._trees(self.best))

    def probe(self) -> Trial:
        """A first trial. A strong rival may gain only from many states, so then also one such."""
        options, states = [self.best], self.options["hidden_states"]
        if self.held_out.rival is not None and len(self.sample) >= _ROWS_PER_STATE * _MANY_STATES:
            many = states[nearest(states, _MANY_STATES)]
            options.append(replace(self.best, hidden_states=many, group_size=4))
        self.best = max(
            options, key=lambda choices: self._score(choices) - _WORTH * options.index(choices)
        )
        return self.trials[self.best]

    def tune(self) -> Trial:
        self.progress.stage("tuning", _USUAL_TRIALS)
        start = None
        self._score(self.best)
        while start != self.best:
            for name in ("smoothing", "transition_smoothing"):
                self._climb(name)
            start, inner = self.best, None
            while inner != self.best:
                inner = self.best
                self._climb("group_size")
                self._climb("hidden_states", steps=1)
            self._climb("epochs")
        curves = {}
        for name in ("hidden_states", *self.options):
            tried = sorted((t.score.value, getattr(c, name)) for c, t in self.trials.items())
            curves[name] = tuple(sorted({value: score for score, value in tried}.items()))
        return self.trials[self.best]._replace(
            curves={name: curve for name, curve in curves.items() if len(curve) > 1}
        )

    def _climb(self, name: str, steps: int = len(_STATES)) -> None:
        values = self.options[name]
        at = values.index(getattr(self.best, name))
        values = values[max(0, at - steps) : at + steps + 1]
        score = partial(self._score_at, [replace(self.best, **{name: value}) for value in values])
        place = climb(score, min(at, steps), len(values), _COSTS.get(name, 0.0))
        self.best = replace(self.best, **{name: values[place]})

    def _score_at(self, line: list[Choices], place: int) -> float:
        return self._score(line[place])

    def _score(self, choices: Choices) -> float:
        if choices not in self.trials:
            trees = self._trees(choices)
            rows = sum(len(train) for train, _ in self.held_out.splits)
            work = min(trees, _TRIAL_TREES) * rows * choices.epochs * self._size(choices)
            if not trees or (self.trials and self.work + work > _TUNING_WORK):
                return -np.inf
            self.work += work
            logs = self._logs(choices, self.seeds[:trees])
            score, size = self.held_out.score(logs, trees), self._size(choices) * trees
            self.trials[choices] = Trial(replace(choices, trees=trees), score, size, {}, [])
            self.progress.step()
        return self.trials[choices].score.value

    def confirmed(self, trial: Trial) -> Score:
        more = seeds(self.rng, min(-(-trial.choices.trees // 4), CONFIRMING_RUNS))
        return self.held_out.score(self._logs(trial.choices, more), len(more))

    def _logs(self, choices: Choices, chosen: list[int]) -> Floats:
        """(seeds, held-out rows), from a tree for each seed on each split."""
        steps = [
            TreeSteps(rows, priors, shapes, choices) for rows, priors, shapes, _ in self.splits
        ]
        tasks = [(split, seed) for seed in chosen for split in steps]
        runs = run_restarts(tasks, steps[0].schedule(), self.progress)
        tests = cycle(test for *_, test in self.splits)
        logs = [next(tests).log_likelihoods(run.model) for run in runs]
        return np.concatenate(logs).reshape(len(chosen), -1)
