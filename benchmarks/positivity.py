"""`check_positivity` beside OR-Tools' CP-SAT with one worker, on six families of polynomials.

From family B on, each polynomial is shifted to a minimum of exactly 0, and then of -1.
"""

import random
import statistics
import sys
from functools import partial

from ortools.sat.python import cp_model
from pysat.solvers import Cadical195

import mlrpoly as mp
from benchmarks import common

SEEDS = range(7)
LIMIT = 20  # seconds


def random_clauses(seed: int) -> list[list[int]]:
    rng = random.Random(seed)
    return [[v * rng.choice((1, -1)) for v in rng.sample(range(1, 201), 3)] for _ in range(852)]


def random_polynomial(
    seed: int, count: int, n_terms: int, *, degrees=(1, 2, 3), size=100, window=0
):
    rng, terms = random.Random(seed), []
    for _ in range(n_terms):
        first = rng.randrange(count - window + 1) if window else 0
        chosen = rng.sample(range(first, first + (window or count)), rng.choice(degrees))
        terms.append((rng.randint(-size, size), {f"x{number}": 1 for number in chosen}))
    return mp.Polynomial.from_terms(terms, [f"x{number}" for number in range(count)])


FAMILIES = {
    "B": ("100 variables, 300 terms", partial(random_polynomial, count=100, n_terms=300)),
    "C": ("as B, 53-bit weights", partial(random_polynomial, count=100, n_terms=300, size=2**53)),
    "D": (
        "1,000 variables, 3,000 terms, window of 6",
        partial(random_polynomial, count=1000, n_terms=3000, window=6),
    ),
    "E": (
        "`(sum(x) - 20)**2`, 40 variables",
        lambda _: (sum(mp.booleans([f"x{number}" for number in range(40)])) - 20) ** 2,
    ),
    "F": (
        "60 variables, 180 terms of degree 3",
        partial(random_polynomial, count=60, n_terms=180, degrees=(3,)),
    ),
}


def solve(model: cp_model.CpModel, **parameters) -> tuple[float, int, cp_model.CpSolver]:
    """Only the solver is timed, and not the building of its model."""
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_time_in_seconds = 1, LIMIT
    for name, value in parameters.items():
        setattr(solver.parameters, name, value)
    return *common.timed(partial(solver.solve, model)), solver


def cp_sat_minimum(p: mp.Polynomial) -> tuple[float, int | None]:
    model = cp_model.CpModel()
    bits = {variable.name: model.new_bool_var(variable.name) for variable in p.variables}
    objective = []
    for coefficient, factors in p.terms():
        members = [bits[name] for name in factors]
        if len(members) > 1:
            term = model.new_bool_var("")
            model.add_bool_and(members).only_enforce_if(term)
            model.add_bool_or([term, *(~member for member in members)])
            members = [term]
        objective += [coefficient * member for member in members]
    model.minimize(sum(objective))
    time, status, solver = solve(model, linearization_level=2)
    at = {name: solver.value(bit) for name, bit in bits.items()}
    return time, p.evaluate(at) if status == cp_model.OPTIMAL else None


def family_a() -> list:
    ours, raw, theirs = [], [], []
    for clauses in map(random_clauses, SEEDS):
        time, verdict = common.timed(mp.from_cnf(clauses).check_positivity)
        ours.append(time)
        time, satisfiable = common.timed(lambda c=clauses: Cadical195(bootstrap_with=c).solve())
        raw.append(time)
        assert bool(verdict) != satisfiable
        model = cp_model.CpModel()
        bits = [model.new_bool_var("") for _ in range(201)]
        for clause in clauses:
            model.add_bool_or([bits[k] if k > 0 else ~bits[-k] for k in clause])
        theirs.append(solve(model)[0])
    mine, cadical, peer = map(statistics.median, (ours, raw, theirs))
    name = f"A. Theorem 2, random 3-SAT, 200 variables (raw CaDiCaL: {cadical:.3f} s)"
    return [name, mine, "", peer, mine / peer, verdict.step]


def family(letter: str) -> list:
    description, make = FAMILIES[letter]
    proofs, witnesses, theirs, steps, solved = [], [], [], set(), True
    for seed in SEEDS[:1] if letter == "E" else SEEDS:
        p = make(seed)
        optimum = p.minimize(timeout=None)
        time, minimum = cp_sat_minimum(p)
        theirs.append(time)
        solved &= minimum is not None
        assert minimum in (None, optimum.value)
        for times, shift in ((proofs, 0), (witnesses, 1)):
            time, verdict = common.timed((p - optimum.value - shift).check_positivity)
            assert bool(verdict) == (not shift)
            times.append(time)
            steps |= set() if shift else {verdict.step}
    proof, witness, peer = map(statistics.median, (proofs, witnesses, theirs))
    versus = [peer, max(proof, witness) / peer] if solved else [f"not proved in {LIMIT}", ""]
    return [f"{letter}. {description}", proof, witness, *versus, ", ".join(sorted(steps))]


def rewrite_chain(length: int) -> list:
    terms = [(-1, {f"x{n}": 1, f"x{n + 1}": 1}) for n in range(1, length)]
    p = mp.Polynomial.from_terms([(length - 1, {}), *terms])
    return [length, p.nonnegative_expansion().n_terms, common.seconds(p.nonnegative_expansion, 3)]


def main() -> None:
    common.print_machine()
    FAMILIES["B"][1](99).minimize()  # loads the solvers
    common.print_table(
        f"Median seconds over {len(SEEDS)} seeds",
        [
            "Family",
            "Minimum 0",
            "Minimum -1",
            "CP-SAT",
            "Our slower time over CP-SAT's",
            "Proved by",
        ],
        (family_a() if letter == "A" else family(letter) for letter in sys.argv[1:] or "ABCDEF"),
    )
    common.print_table(
        "Rewriting the sum of `1 - x_i*x_(i+1)`",
        ["Variables", "Terms", "Seconds"],
        map(rewrite_chain, (1000, 10_000)),
    )


if __name__ == "__main__":
    main()
