"""Textbook problems, each solved exactly in a few lines of algebra."""

from fractions import Fraction
from itertools import combinations

import sympy

import mlrpoly as mp


def monty_hall():
    """The chance that switching wins, once the host has opened door 3."""
    car, pick, opened = (mp.Variable(name, [1, 2, 3]) for name in ("car", "pick", "opened"))
    allowed = ~mp.same(opened, car) & ~mp.same(opened, pick)
    game = (allowed * (2 - mp.same(car, pick))).normalize()  # with two doors free, each gets half
    return game.prob({"car": 2}, given={"pick": 1, "opened": 3})


def fifty_dice():
    """The distribution of their sum."""
    dice = [mp.Variable(f"die{i}", range(1, 7)) for i in range(50)]
    total = mp.Variable("total", range(50, 301))
    throws = sum(map(mp.value, dice)).eq(mp.value(total)).normalize()
    return throws.marginal(total).posteriors()["total"]


def bridge():
    """Its reliability, and the Birnbaum importance of each link, as formulas."""
    a, b, c, d, e = links = mp.booleans("a b c d e")
    works = mp.any_of([a & d, b & e, a & c & e, b & c & d])
    chances = {link: mp.parameter(f"p{link}") for link in links}
    importances = {str(link): works.diff(link).extension(chances) for link in links}
    return works.extension(chances), importances


def fault_tree():
    """With 200 gates: the chance of the top event, and each part's Birnbaum importance."""
    parts = mp.booleans([f"part{i}" for i in range(201)])
    queue = list(parts)
    for number in range(200):
        gate = mp.all_of if number % 3 == 0 else mp.any_of
        queue.append(gate([queue.pop(0), queue.pop(0)]))
    [top], q = queue, 0.01
    risk = top.extension(dict.fromkeys(parts, q))
    # Each importance is top.diff(part).extension(...), but one gradient gives them all.
    blame = top.normalize().posteriors({part: {0: 1 - q, 1: q} for part in parts})
    return risk, {name: risk * (p[1] / q - p[0] / (1 - q)) for name, p in blame.items()}


def forty_of_eighty():
    """The chance that at least 40 of 80 parts work, if each does with chance 1/2."""
    parts = mp.booleans([f"part{i}" for i in range(80)])
    return mp.at_least(40, parts).extension(dict.fromkeys(parts, Fraction(1, 2)))


def shapley_shubik():
    """The power of each of 50 members, who have from 1 to 10 votes."""
    members = mp.booleans([f"member{i}" for i in range(50)])
    votes = sum((1 + i % 10) * member for i, member in enumerate(members))
    return votes.ge(138).shapley()


def allowed_correlations():
    """The values of t that give a distribution."""
    t, (x, y) = sympy.Symbol("t"), mp.booleans("x y")
    return (1 + t * (1 - 2 * x) * (1 - 2 * y)).nonnegative_when(t)


def bonferroni():
    """P(any) >= Σ P(a) - Σ P(a and b), because the gap is a sum of events."""
    events = mp.booleans("a b c d")
    gap = mp.any_of(events) - sum(events) + sum(a & b for a, b in combinations(events, 2))
    return gap.nonnegative_expansion()


PROBLEMS = [
    monty_hall,
    fifty_dice,
    bridge,
    fault_tree,
    forty_of_eighty,
    shapley_shubik,
    allowed_correlations,
    bonferroni,
]

if __name__ == "__main__":
    for problem in PROBLEMS:
        answer = str(problem())
        print(f"{problem.__doc__}\n    {answer[:300]}{' ...' * (len(answer) > 300)}")
