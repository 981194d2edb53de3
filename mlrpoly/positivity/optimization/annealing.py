"""Simulated annealing. It proves nothing, but finds easy witnesses and good first answers."""

from __future__ import annotations

import random
from collections import defaultdict

from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Objective


def anneal(objective: Objective, sweeps: int) -> Assignment:
    """Return the best assignment seen at the end of a sweep, from a start at the first states.

    Each sweep proposes one other state for every variable, under the Metropolis rule. The
    temperature falls to 0 from about the median weight. The seed is fixed, so runs
    repeat.
    """
    scope, rng = objective.scope, random.Random(0)
    weights = list(objective.terms.values())
    typical = sorted(map(abs, weights))[len(weights) // 2]
    codes = dict.fromkeys(objective.used, 0)
    true = {scope.offsets[position] + code for position, code in codes.items()}
    holding: dict[int, list[int]] = defaultdict(list)
    lacks = []  # for each term, how many of its literals are false
    for number, (key, _) in enumerate(objective.items()):
        lacks.append(len(key) - len(true.intersection(key)))
        for literal in key:
            holding[literal].append(number)

    best, change, least = codes.copy(), 0, 0
    for sweep in range(sweeps):
        temperature = max(0.0, 1 - (sweep + 2) / sweeps)
        for position in objective.deadline.watch(objective.used):
            size, code = scope.sizes[position], codes[position]
            if size == 1:
                continue
            other = (code + 1 + sweep % (size - 1)) % size
            old, new = (holding[scope.offsets[position] + state] for state in (code, other))
            step = sum([weights[t] for t in new if lacks[t] == 1])
            step -= sum([weights[t] for t in old if not lacks[t]])
            # The comparison is in integers, since a weight may be beyond the range of floats.
            if step <= 0 or step << 10 < typical * int(1024 * temperature * rng.expovariate(1)):
                for term in old:
                    lacks[term] += 1
                for term in new:
                    lacks[term] -= 1
                codes[position], change = other, change + step
        if change < least:
            best, least = codes.copy(), change
        objective.deadline.check()
    return best
