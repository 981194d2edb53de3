"""The algebra that two benchmarks time. It uses only public names, so any version can run it."""

import functools
import math
import operator
import random
import timeit
from collections.abc import Callable
from fractions import Fraction

import sympy

import mlrpoly as mp

OPERATIONS = ("Add", "Scale", "Substitute", "Marginalize", "× (1 + x)", "Product", "Evaluate")
NUMBERS = {
    "whole numbers": int,
    "floats": lambda n: n / 7,
    "Fractions": lambda n: Fraction(n, 1 + n % 12),
    "200-bit integers": lambda n: n * 2**193 + 1,
    "five states": int,
    "symbols": lambda n: n * sympy.Symbol("t"),
}

Terms = dict[tuple[tuple[int, int], ...], int]
"""A whole coefficient for each tuple of (variable, state) pairs."""


def random_terms(count: int, width: int, degrees: range, seed: int, states: int = 2) -> Terms:
    """With two states, every indicator is that of the state 1."""
    rng, terms = random.Random(seed), {}
    while len(terms) < count:
        variables = sorted(rng.sample(range(width), rng.choice(degrees)))
        key = tuple((v, 1 if states == 2 else rng.randrange(states)) for v in variables)
        terms[key] = rng.randint(1, 100)
    return terms


def operands(count: int, width: int, states: int = 2) -> list[Terms]:
    """Two sums of `count` terms, two of at most 700 for the product, and 1 + x."""
    high, low = (range(3, 6), range(1, 5)) if count > 10 else (range(1, 4),) * 2
    sizes = [(count, high)] * 2 + [(min(count, 700 if count > 10_000 else 70), low)] * 2
    made = [random_terms(n, width, own, seed, states) for seed, (n, own) in enumerate(sizes)]
    return [*made, {(): 1, ((3, 1),): 1}]


def polynomial(terms: Terms, variables: list, number: Callable = int) -> mp.Polynomial:
    pairs = [(number(c), {f"x{v}": state for v, state in key}) for key, c in terms.items()]
    return mp.Polynomial.from_terms(pairs, variables)


def point(width: int, states: int = 2) -> list[int]:
    return random.Random(0).choices(range(states), k=width)


def works(kind: str, count: int, width: int) -> list[Callable]:
    """The `OPERATIONS`. Each reads its result, so that no work is left waiting."""
    states = 5 if kind == "five states" else 2
    variables = [mp.Variable(f"x{n}", range(states)) for n in range(width)]
    *sums, factor = operands(count, width, states)
    a, b, c, d = (polynomial(terms, variables, NUMBERS[kind]) for terms in sums)
    small = polynomial(factor, variables)
    at = {f"x{n}": state for n, state in enumerate(point(width, states))}
    return [
        lambda: (a + b).n_terms,
        lambda: (a * 3).n_terms,
        lambda: a.substitute({"x3": 1}).n_terms,
        lambda: a.marginalize("x3").n_terms,
        lambda: (a * small).n_terms,
        lambda: (c * d).n_terms,
        lambda: a.evaluate(at),
    ]


def factored_works() -> list[Callable]:
    """The `OPERATIONS` on a few factored terms."""
    texts = "2*(x + 3*~x)*(y + 2*~y) + (2*x + ~x)*z + 3*y + 1", "(x + 5*~x)*z + 2*y", "1 + x"
    p, q, small = (mp.parse(text).as_form("factored") for text in texts)
    return [
        lambda: (p + q).n_terms,
        lambda: (p * 3).n_terms,
        lambda: p.substitute({"x": 1}).n_terms,
        lambda: p.marginalize("x").n_terms,
        lambda: (p * small).n_terms,
        lambda: (p * q).n_terms,
        lambda: p.evaluate({"x": 1, "y": 0, "z": 1}),
    ]


MODEL_OPERATIONS = ("`marginalize`", "× an event", "`total`", "`==`", "`load`", "`compile`")


def model_works(path: str) -> list[Callable]:
    """The `MODEL_OPERATIONS`. Renaming nothing gives a copy that has cached nothing."""
    d, same = mp.load(path), mp.load(path)
    variable = d.variables[1]
    event, row = mp.indicator(variable, variable.states[0]), {variable.name: variable.states[0]}
    plain = d * 1
    return [
        lambda: plain.marginalize(variable).n_terms,
        lambda: (d * event).n_terms,
        plain.total,
        lambda: d.rename({}) == same.rename({}),
        lambda: mp.load(path),
        lambda: d.rename({}).compile("numpy").log_prob(row),
    ]


def sum_of_products(count: int) -> Callable:
    """Python's `sum` of `c * x[i] * x[j]`, with a quarter as many variables as terms."""
    xs, rng = mp.booleans([f"x{n}" for n in range(count // 4)]), random.Random(0)
    triples = [(rng.randint(1, 9), *rng.choices(xs, k=2)) for _ in range(count)]
    return lambda: sum(c * x * y for c, x, y in triples).n_terms


def loop_of_products(count: int) -> Callable:
    xs = mp.booleans([f"x{n}" for n in range(count)])
    return lambda: functools.reduce(operator.mul, xs).n_terms


def urn() -> Callable:
    """The probability of four red balls in ten draws from Pólya's urn, in factored form."""
    xs = mp.booleans([f"x{n}" for n in range(10)])
    draws = [
        (x * (1 + sum(xs[:n])) + ~x * (1 + n - sum(xs[:n]))) / (2 + n) for n, x in enumerate(xs)
    ]
    d = mp.product(draws).normalize()
    return lambda: d.rename({}).prob(sum(xs).eq(4))


def best_time(work: Callable) -> float:
    """The least time of a few runs. A short work is repeated for 20 ms in each."""
    first = timeit.timeit(work, number=1)
    number = math.ceil(0.02 / first)
    return min(timeit.repeat(work, number=number, repeat=7 if first < 0.1 else 2)) / number
