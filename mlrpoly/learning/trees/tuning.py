"""Choosing the settings of hidden trees, by coordinate-wise hill climbing on held-out rows.

Trees are costly, so the search has a budget. Work is counted as rows times epochs times size, and
not as time, so that the result does not depend on the machine.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError
from mlrpoly.learning.settings import HiddenTrees
from mlrpoly.learning.shared.em import run_restarts, seeds
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.shared.tuning import CONFIRMING_RUNS, HeldOut, Score, Trial, climb, nearest
from mlrpoly.learning.trees.expectation import TreeRows
from mlrpoly.learning.trees.steps import TreeChoices, TreeSteps
from mlrpoly.learning.trees.structure import Shapes

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

_STATES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_GROUP_SIZES = (1, 2, 4, 8)
_SMOOTHINGS = tuple(4.0**power for power in range(-4, 4))
_EPOCHS = (6, 12, 24, 48)
_MOST_TREES = 32
_TRIAL_TREES = 2
_FEWEST_TREES = 4
# A tuned model has at most this many tables, since each takes time to compile and to save.
_MOST_TABLES = 12_000
# This limits the size of all the trees together. EM holds several arrays of that many floats.
_MOST_SIZE = 2**26
# These are the budgets of the final fit and of all the trials. A core does about 1e10 a second.
_FIT_WORK = 6e11
_TUNING_WORK = 3e11
# Doubling the states or the epochs, or halving the groups, must gain this many nats per row.
_DOUBLING_COST = 0.004
_COSTS = {"hidden_states": _DOUBLING_COST, "group_size": -_DOUBLING_COST, "epochs": _DOUBLING_COST}
# Beside a rival, the probe also tries this many states, if there are enough rows for each.
_MANY_STATES = 128
_ROWS_PER_STATE = 40
# The default model has this many trees, each of which visits about this many rows in its epochs.
_SMALL_TREES = 4
_SMALL_VISITS = 60_000
# Its nodes have this many states for each case that two columns can tell each other.
_STATES_PER_CASE = 2
# The progress bar expects this many trials.
_USUAL_TRIALS = 16


class TreeTuner:
    """The search for the settings that the user left open, one at a time and cheap ones first.

    A trial fits only two trees on each split, but stands for as many as the limits on size and work
    would allow. So small trees are credited with the gain from averaging more of them. `best` holds
    the best settings so far, and `trials` every trial that was made.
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
        """List the values to try. A setting that the user gave has only that value."""
        self.sample = sample
        self.shapes = shapes
        self.held_out = held_out
        self.given = given
        self.rng = rng
        self.progress = progress
        self.splits = [
            (TreeRows(train), Priors(train), Shapes(train), TreeRows(test))
            for train, test in held_out.splits
        ]
        self.seeds = seeds(rng, _TRIAL_TREES)  # Shared seeds steady the comparison of trials.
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
        self.trials: dict[TreeChoices, Trial] = {}
        self.work = 0.0
        self.most_trees = _MOST_TREES
        self.best = self._first()

    def _first(self) -> TreeChoices:
        """Return the usual settings or the nearest that fit `max_size`, or raise LimitError."""
        smoothings = self.options["smoothing"]
        states = self.options["hidden_states"]
        light, plain = (smoothings[nearest(smoothings, s * self.sample.unit)] for s in (0.25, 1))
        epochs, usual = (12, 16) if len(self.sample) > 1000 else (24, 8)
        for count in states[nearest(states, usual) :: -1]:
            for group_size in _GROUP_SIZES:
                choices = TreeChoices(count, group_size, light, plain, epochs)
                if self._trees(choices):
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

    def keep_small(self) -> None:
        """Make `probe` a quick trial of few trees, with a setting that suits the table.

        A link between two columns can carry only as many cases as a node has states. So columns
        that share much information, such as a town and its code, get more states than usual.
        """
        self.most_trees = _SMALL_TREES
        states = self.options["hidden_states"]
        needed = _STATES_PER_CASE * math.exp(self.shapes.most_information)
        epochs = min(max(_SMALL_VISITS // len(self.sample), _EPOCHS[0]), self.best.epochs)
        for count in states[nearest(states, max(self.best.hidden_states, needed)) :: -1]:
            if self._trees(wanted := replace(self.best, hidden_states=count, epochs=epochs)):
                self.best = wanted
                return

    def _size(self, choices: TreeChoices) -> int:
        return self.shapes.size(choices.hidden_states, choices.group_size)

    def _trees(self, choices: TreeChoices) -> int:
        """Return how many trees the final model would have, or 0 if it would be too large."""
        size = self._size(choices)
        given = self.given
        room = min(given.max_size or _MOST_SIZE, _MOST_SIZE) // size
        if given.trees:
            return given.trees if given.trees <= room else 0
        tables = self.shapes.n_nodes(choices.group_size) + len(self.sample.sizes)
        affordable = min(
            _FIT_WORK / len(self.sample) / choices.epochs / size, _MOST_TABLES / tables
        )
        most = 1 if choices.hidden_states == 1 else self.most_trees
        return min(room, most, max(_FEWEST_TREES, int(affordable)))

    def untuned(self) -> TreeChoices:
        """Return the settings for a fit that has no held-out rows."""
        return replace(self.best, trees=self._trees(self.best))

    def probe(self) -> Trial:
        """Return a first trial.

        Only many states may add to a strong rival, so those are tried too.
        """
        options = [self.best]
        states = self.options["hidden_states"]
        if self.held_out.rival is not None and len(self.sample) >= _ROWS_PER_STATE * _MANY_STATES:
            many = states[nearest(states, _MANY_STATES)]
            options.append(replace(self.best, hidden_states=many, group_size=4))
        self.best = max(
            options,
            key=lambda choices: self._score(choices) - _DOUBLING_COST * options.index(choices),
        )
        return self.trials[self.best]

    def tune(self) -> Trial:
        """Climb in each setting until none moves, and return the best trial with its curves.

        A curve gives, for each value of a setting, the best score of any trial that had it.
        """
        self.progress.stage("tuning", _USUAL_TRIALS)
        start = None
        self._score(self.best)
        while start != self.best:
            for name in ("smoothing", "transition_smoothing"):
                self._climb(name)
            start = self.best
            inner = None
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
        """Move `best` to a local maximum in one setting, at most `steps` values away."""
        values = self.options[name]
        at = values.index(getattr(self.best, name))
        values = values[max(0, at - steps) : at + steps + 1]
        score = partial(self._score_at, [replace(self.best, **{name: value}) for value in values])
        place = climb(score, min(at, steps), len(values), _COSTS.get(name, 0.0))
        self.best = replace(self.best, **{name: values[place]})

    def _score_at(self, line: list[TreeChoices], place: int) -> float:
        return self._score(line[place])

    def _score(self, choices: TreeChoices) -> float:
        """Return the score of a trial, which is made once, or -inf if size or budget forbids it."""
        if choices not in self.trials:
            trees = self._trees(choices)
            rows = sum(len(train) for train, _ in self.held_out.splits)
            work = min(trees, _TRIAL_TREES) * rows * choices.epochs * self._size(choices)
            if not trees or (self.trials and self.work + work > _TUNING_WORK):
                return -np.inf
            self.work += work
            logs = self._logs(choices, self.seeds[:trees])
            score = self.held_out.score(logs, trees)
            size = self._size(choices) * trees
            self.trials[choices] = Trial(replace(choices, trees=trees), score, size, {}, [])
            self.progress.step()
        return self.trials[choices].score.value

    def confirmed(self, trial: Trial) -> Score:
        more = seeds(self.rng, min(math.ceil(trial.choices.trees / 4), CONFIRMING_RUNS))
        return self.held_out.score(self._logs(trial.choices, more), len(more))

    def _logs(self, choices: TreeChoices, chosen: list[int]) -> Floats:
        """Return the (seeds, held-out rows) log-likelihoods of a tree for each seed and split."""
        steps = [
            TreeSteps(rows, priors, shapes, choices) for rows, priors, shapes, _ in self.splits
        ]
        tasks = [(split, seed) for seed in chosen for split in steps]
        runs = run_restarts(tasks, steps[0].schedule(), self.progress)
        tests = cycle(test for *_, test in self.splits)
        logs = [next(tests).log_likelihoods(run.model) for run in runs]
        return np.concatenate(logs).reshape(len(chosen), -1)
