"""Textbook problems, each solved exactly in a few lines of algebra."""

from fractions import Fraction
from itertools import combinations, pairwise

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
    throws = mp.uniform(dice).distribution_of(sum(map(mp.value, dice)), "total")
    return throws.posteriors()["total"]


def range_of_five_dice():
    """The distribution of the highest less the lowest."""
    dice = [mp.Variable(f"die{i}", range(1, 7)) for i in range(5)]
    return mp.uniform(dice).distribution_of(mp.maximum(dice) - mp.minimum(dice), "range")


def second_highest():
    """The mean of the second highest of thirty twenty-sided dice."""
    dice = [mp.Variable(f"die{i}", range(1, 21)) for i in range(30)]
    second = mp.reduce(lambda top, face: tuple(sorted([*top, face])[-2:]), dice, (), finish=min)
    return mp.uniform(dice).expectation(second)


def run_of_heads():
    """The chance of at least 10 heads in a row, in 200 tosses."""
    tosses = mp.booleans([f"toss{i}" for i in range(200)])
    run = mp.any_of(mp.all_of(tosses[i : i + 10]) for i in range(191))
    return mp.uniform(tosses).prob(run)


def eight_queens():
    """The number of ways to place them, with a variable for the column of each row's queen."""
    columns = [mp.value(mp.Variable(f"row{i}", range(8))) for i in range(8)]
    lines = ([column + slope * i for i, column in enumerate(columns)] for slope in (-1, 0, 1))
    return mp.all_of(map(mp.all_different, lines)).total()


def derangements():
    """The ways to hand ten hats back so that nobody gets their own."""
    hats = [mp.Variable(f"guest{i}", range(10)) for i in range(10)]
    nobody = mp.all_of(~mp.indicator(hat, i) for i, hat in enumerate(hats))
    return (mp.all_different(hats) & nobody).total()


def ising_chain():
    """The partition function of 50 spins, in the coupling K."""
    coupling = sympy.Symbol("K", positive=True)
    spins = [mp.Variable(f"spin{i}", [-1, 1]) for i in range(50)]
    bonds = (mp.apply(lambda a, b: sympy.exp(coupling * a * b), *pair) for pair in pairwise(spins))
    return mp.product(bonds).total()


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
    [top] = queue
    return top.extension(0.01), top.gradient(0.01)


def forty_of_eighty():
    """The chance that at least 40 of 80 parts work, if each does with chance 1/2."""
    parts = mp.booleans([f"part{i}" for i in range(80)])
    return mp.at_least(40, parts).extension(Fraction(1, 2))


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
    range_of_five_dice,
    second_highest,
    run_of_heads,
    eight_queens,
    derangements,
    ising_chain,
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
