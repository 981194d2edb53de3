"""Every verb of the algebra on every kind of model, against brute force."""

import cProfile
import functools
import itertools
import operator
import time
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy

import mlrpoly as mp
from mlrpoly.base.deadline import NEVER
from mlrpoly.positivity.checker import enumerated
from mlrpoly.positivity.ranking import ranked
from mlrpoly.positivity.terms import differences, latent_search

NAMES = [f"v{n}" for n in range(8)]
CHAIN = {name: NAMES[max(0, n - 2) : n] for n, name in enumerate(NAMES)}
LEARNERS = {
    "default": {},
    "factored": {"terms": mp.Factored(8)},
    "trees": {"terms": mp.HiddenTrees(hidden_states=3, trees=2)},
    "classes": {"terms": mp.Classes(3)},
    "patterns": {"terms": mp.ClosedPatterns(0.05)},
    "fixed": {"terms": mp.FixedSize(3)},
    "network": {"terms": mp.Graph(CHAIN)},
}


@functools.cache
def learned(kind, seed=0):
    rng = np.random.default_rng(seed)
    rows = (rng.random((600, 8)) < rng.random((3, 8))[rng.integers(3, size=600)]).astype(int)
    return mp.learn(pd.DataFrame(rows, columns=NAMES), **LEARNERS[kind])


def cells(p):
    return p.over(NAMES).to_array(NAMES).astype(float)


def exact_cells(p):
    return p.map_coefficients(Fraction).over(NAMES).to_array(NAMES)


def has_no_minus(p):
    return all(c >= 0 and all((t >= 0).all() for _, t in tables) for c, tables in p.tables())


def mixture(count, seed, n_terms=40):
    rng, names = np.random.default_rng(seed), [f"v{n}" for n in range(count)]
    forms = ({n: dict(enumerate(rng.random(2) + 0.2)) for n in names} for _ in range(n_terms))
    return mp.Polynomial.from_terms([(1.0, own) for own in forms]).normalize()


@pytest.mark.parametrize("kind", LEARNERS)
def test_every_verb_matches_brute_force(kind, tmp_path):
    a, b = learned(kind), learned(kind, 1)
    x, y, *_ = mp.booleans(NAMES)
    e, own = x * y, cells(a)
    outside = own * (1 - cells(e))
    assert np.allclose(cells(a + b), own + cells(b))
    assert np.allclose(cells(a * e), own - outside)
    assert np.allclose(
        cells(a / a.marginal("v0")), own / own.sum(tuple(range(1, 8)), keepdims=True)
    )
    assert np.allclose((a - b).substitute({x: 1}).to_array(NAMES[1:]), (own - cells(b))[1])
    assert np.allclose((a - b).marginalize(x).to_array(NAMES[1:]), (own - cells(b)).sum(0))

    assert (a - a * e).check_positivity()
    for event in (x, e, x | y):
        assert a - a * event == a * ~event
        assert a - a * event + a * event == a
    assert (a - a * x * mp.any_of([x, y])).check_positivity()
    assert (a * 0.3 - 0.3 * a * x * y).check_positivity()
    verdict = (a - b).check_positivity()
    assert exact_cells(a - b)[tuple(verdict.witness[n] for n in NAMES)] == verdict.value < 0
    for p in (a - a * e, 2 * a - a * (x | y), a + b - a * e):
        if p.check_positivity():
            certificate = p.nonnegative_expansion()
            assert has_no_minus(certificate)
            assert certificate == p
        else:  # The sum of two models is rounded before the subtraction.
            assert exact_cells(p).min() < 0

    d = (a - a * e).normalize()
    assert np.allclose(cells(d), outside / outside.sum())
    assert d.prob(e) == 0
    assert type(d.prob(x)) is type(a.condition(~e).prob(x)) is float
    assert (a * ~e).normalize().isclose(d)
    d.save(tmp_path / "d.mlr")
    assert mp.load(tmp_path / "d.mlr") == d
    assert np.exp(d.compile("numpy").log_prob({"v0": 1})) == pytest.approx(
        outside[1].sum() / outside.sum()
    )


@pytest.mark.parametrize("kind", LEARNERS)
def test_no_later_verb_rounds_a_difference_below_zero(kind):
    a, b = learned(kind), learned(kind, 1)
    x, y, z, *rest = mp.booleans(NAMES)
    for e in (x * y, x | y | z, mp.at_least(3, [x, y, *rest])):
        p = a - a * e
        derived = a / a.marginal("v2"), a + b, a.substitute({"v7": 1}), a * b.marginal("v1", "v4")
        derived += ((2 * a).marginalize("v6").over("v6"),)
        later = p / 3, 0.3 * p, p.marginalize("v1", "v4"), p.substitute({"v2": 0})
        for q in (*later, *(c - c * e for c in derived)):
            assert q.check_positivity()
        assert np.allclose(cells(p).sum(1), p.marginalize("v1").to_array("v0", *NAMES[2:]))
        assert p.normalize().isclose(a.condition(~e))
        assert not p.normalize().isclose(a.condition(~e) * (1 + 1e-3 * ~x))


@pytest.mark.parametrize("kind", ["factored", "trees"])
def test_the_search_for_modes_sees_an_edited_model_whole(kind):
    a, xs = learned(kind).as_form("nested"), mp.booleans(NAMES)
    for factor in (1 - mp.at_least(2, xs[1:6]), 3 + 5 * xs[0] * xs[7] - 2 * mp.any_of(xs[2:5])):
        d = (a * factor).normalize()
        assert latent_search.applies(d._terms)
        found = [chance for chance, _ in ranked(d._terms, 6, NEVER)]
        assert np.allclose(found, np.sort(cells(d), axis=None)[:-7:-1])


@pytest.mark.parametrize("form", ["expanded", "factored", "nested"])
def test_a_model_of_many_states_less_any_event_needs_no_search(form):
    rng, xs = np.random.default_rng(0), [mp.Variable(f"v{n}", range(16)) for n in range(12)]
    keys = ({xs[n]: int(rng.integers(16)) for n in rng.permutation(12)[:2]} for _ in range(300))
    a = mp.Polynomial.from_terms([(rng.random(), key) for key in keys], xs).normalize()
    a, firsts = a.as_form(form), [mp.indicator(x, 0) for x in xs]
    for e in (firsts[1] | firsts[5] | firsts[9], mp.at_least(2, firsts[:6])):
        p = (a - a * e).marginalize("v1") / 3
        assert p.check_positivity(timeout=20).step == "signs"
        assert p.total() == pytest.approx(a.prob(~e) / 3)


def test_a_difference_on_a_small_scope_has_optima_by_enumeration():
    a, b = mixture(10, 0), mixture(10, 1)
    p = a - 0.9 * float((a.to_array() / b.to_array()).min()) * b
    values = np.sort(p.map_coefficients(Fraction).to_array(), axis=None)
    assert enumerated(p._terms, 3, NEVER) is not None
    assert (p.minimize().value, p.maximize().value) == (values[0], values[-1])
    assert [chance for chance, _ in ranked(p._terms, 3, NEVER)] == list(values[:-4:-1])


def test_a_ratio_with_many_ties_is_still_exact():
    a = learned("network").map_coefficients(Fraction)
    b = a * (1 + mp.booleans("v3")[0] * Fraction(1, 10**30))
    assert differences.by_ratio((b - a)._terms, Fraction(0), NEVER).witness is None
    assert differences.by_ratio((a - b)._terms, Fraction(0), NEVER).witness[3] == 1


def test_a_parameter_times_an_event_prints_as_a_formula():
    t, event = mp.parameter("t"), mp.at_least(2, mp.booleans("a b c d e f"))
    assert str(t * event) == "t*at_least(2, a, b, c, d, e, f)"
    assert str((t + 1) * event) == "(t + 1)*at_least(2, a, b, c, d, e, f)"


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("share", [0.999, 1.001])
def test_a_difference_is_decided_on_both_sides_of_the_least_ratio(kind, share):
    a, b = learned(kind), learned(kind, 1)
    t = float((cells(a) / cells(b)).min()) * share
    assert bool((a - t * b).check_positivity()) == (share < 1)


@pytest.mark.parametrize("step", [differences.by_ratio, differences.by_enumeration])
def test_a_step_is_exact_at_the_least_ratio(step):
    a, b = (learned("network", seed).map_coefficients(Fraction) for seed in (0, 1))
    least = (exact_cells(a) / exact_cells(b)).min()
    assert step((a - least * b)._terms, Fraction(0), NEVER).witness is None
    beyond = a - (least + Fraction(1, 10**40)) * b
    assert step(beyond._terms, Fraction(0), NEVER).witness is not None


def test_the_ratio_of_two_networks_bounds_a_parameter():
    a, b, t = learned("network"), learned("network", 1), mp.parameter("t")
    least = (exact_cells(a) / exact_cells(b)).min()
    assert (a - t * b).nonnegative_when(t) == sympy.Interval(0, least)
    assert not (a.do({"v3": 1}) - b / 10**30).check_positivity()


def test_sixteen_booleans_are_enumerated():
    a, b = mixture(16, 0), mixture(16, 1)
    least = float((a.to_array() / b.to_array()).min())
    assert (a - 0.999 * least * b).check_positivity().step == "enumeration"
    assert not (a - 1.001 * least * b).check_positivity()
    event = mp.at_least(4, mp.booleans([v.name for v in a.variables]))
    assert (a - 0.999 * least * b).check_positivity(subject_to=event).step == "enumeration"
    exactly = (a - 0.999 * least * b).as_form("nested").map_coefficients(Fraction)
    assert exactly.check_positivity(subject_to=event).step == "enumeration"


def test_a_wide_model_less_a_part_of_itself_needs_no_search():
    a = mixture(60, 0)
    x, y, z = mp.booleans("v0 v1 v2")
    for model, event in itertools.product(
        [a, a.as_form("nested")], [x * y | z, mp.at_least(2, [x, y, z])]
    ):
        p = model - model * event
        step = "shared factors" if model.form == "nested" else "signs"
        assert p.check_positivity().step == step
        assert p.nonnegative_expansion() == p
        assert not (model - 1.5 * model * event).check_positivity()
    assert not a.isclose(mixture(60, 1))
    assert a.isclose(a.as_form("nested") * (1 + 1e-9))
    assert repr(a + a * x) == "<factored polynomial: 80 terms over 60 variables>"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["factored", "nested"])
def test_a_search_on_models_stops_in_time(form):
    a, b = (mixture(60, seed, 300).as_form(form) for seed in (0, 1))
    p = a - b / 10**4
    for search in (p.check_positivity, p.minimize):
        start = time.monotonic()
        search(timeout=1)
        assert time.monotonic() - start < 30  # It would run for years.


def test_a_proof_ends_under_a_profiler():
    a = mixture(60, 0)
    assert not cProfile.Profile().runcall((a - mixture(60, 1)).check_positivity)


@pytest.mark.parametrize("kind", ["factored", "trees"])
def test_one_search_ranks_the_best_cases(kind, monkeypatch):
    monkeypatch.setattr("mlrpoly.objects.cases._SORTED_CELLS", {True: 0, False: 0})
    d = learned(kind).over("unused").normalize()
    best = np.sort(d.to_array().ravel())[::-1][:9]
    found = d.most_probable(9)
    assert np.allclose(found["probability"], best)
    assert not found.duplicated().any()


def test_the_error_of_a_comparison_gives_its_estimate():
    p, q = mixture(40, 0, 3), mixture(40, 1, 3)
    for ask in (
        mp.Distribution.kl_divergence,
        mp.Distribution.total_variation,
        lambda p, _: p.entropy(),
    ):
        with pytest.raises(mp.LimitError, match="from a sample") as caught:
            ask(p, q)
        small = {"p": p.marginal(NAMES), "q": q.marginal(NAMES), "np": np}
        rows = small["p"].sample(20_000, rng=0)
        estimate = eval(str(caught.value).rpartition("; ")[2], small | {"rows": rows})
        assert estimate == pytest.approx(ask(small["p"], small["q"]), abs=0.03)


@pytest.mark.parametrize("any_of", [mp.any_of, lambda xs: functools.reduce(operator.or_, xs)])
def test_the_size_of_a_certificate_does_not_depend_on_the_spelling(any_of):
    xs = mp.booleans([f"x{n}" for n in range(30)])
    union = sum(xs) - any_of(xs)
    pairs = sum(a * b for a, b in itertools.combinations(xs[:12], 2))
    gap = any_of(xs[:12]) - sum(xs[:12]) + pairs
    for p, most in ((union, 435), (gap, 220)):
        certificate = p.nonnegative_expansion()
        assert certificate == p
        assert has_no_minus(certificate)
        assert (certificate.form, certificate.n_terms <= most) == ("expanded", True)


@pytest.mark.slow
def test_a_certificate_is_nested_where_monomials_are_too_many():
    p = (sum(mp.booleans([f"x{n}" for n in range(40)])) - 20) ** 2
    certificate = p.nonnegative_expansion()
    assert (certificate.form, certificate == p, has_no_minus(certificate)) == ("nested", True, True)


def test_a_certificate_takes_parameters():
    (x,), t = mp.booleans("x"), mp.parameter("t")
    terms = ((x - t) ** 2).nonnegative_expansion().terms()
    assert terms == [((t - 1) ** 2, {"x": 1}), (t**2, {"x": 0})]
    with pytest.raises(mp.NotADistributionError):
        (x - t).nonnegative_expansion()


def test_a_quotient_is_pointwise():
    x, y, z = mp.booleans("x y z")
    assert (x * (1 + y)) / (2 * x) == x * (1 + y) / 2
    assert 1 / (1 + x + y) * (1 + x + y) == 1
    with pytest.raises(ZeroDivisionError, match="divisor is 0") as caught:
        (x * y + z) / z
    assert caught.value.witness == {"x": 1, "y": 1, "z": 0}
    a, b = learned("network"), learned("network", 1)
    assert np.allclose(cells(a / b), cells(a) / cells(b))
    with pytest.raises(mp.LimitError, match="such as a marginal"):
        x / mixture(40, 0)


def test_a_witness_lies_within_subject_to():
    x, y, z = mp.booleans("x y z")
    p = 0.3 - 0.1 * x - 0.25 * y
    assert p.check_positivity(subject_to=~(x & y))
    assert p.check_positivity(subject_to=(x + y + z).le(1))
    verdict = p.check_positivity(subject_to=~z)
    assert (verdict.witness, verdict.value) == (
        {"x": 1, "y": 1, "z": 0},
        p.check_positivity().value,
    )


@pytest.mark.slow
def test_a_loop_of_products_turns_nested():
    xs = dict(
        zip(
            itertools.product(range(5), repeat=2),
            mp.booleans([f"x{n}" for n in range(25)]),
            strict=True,
        )
    )
    links = [
        1 + xs[i, j] * xs[k] + ~xs[i, j] * ~xs[k]
        for i, j in xs
        for k in ((i + 1, j), (i, j + 1))
        if k in xs
    ]
    p = functools.reduce(operator.mul, links)
    assert (p.form, p.total()) == ("nested", mp.product(links, form="nested").total())


@pytest.mark.parametrize(
    "text",
    [
        "at_least(2, x, y, z) - x",
        "1 - (xor(x, y) + z)",
        "-xor(x, y)",
        "(1 + z)*xor(x, y) - 2*xor(y, z)",
    ],
)
def test_a_mixed_expression_prints_as_its_formula(text):
    names = dict(zip("xyz", mp.booleans("x y z"), strict=True))
    p = eval(text, names | {"at_least": lambda k, *xs: mp.at_least(k, xs), "xor": operator.xor})
    assert repr(p).count("table") == 0
    assert mp.parse(str(p)) == p
    assert text.startswith("1") or repr(p) == text


def test_common_slips_say_what_to_write():
    with pytest.raises(mp.VariableError, match=r"model\.variable\('smoke'\), 'yes'"):
        mp.indicator("smoke", "yes")
    with pytest.raises(mp.ArgumentError, match=r"mp\.value"):
        mp.Variable("a", range(3)) + mp.Variable("b", range(3))
    assert str(learned("network")) == "<BayesNet: 8 variables, 13 arrows>"


def test_the_bound_on_a_large_difference_is_below_its_values():
    p = mixture(10, 0, 300) - mixture(10, 1, 300)
    found = p.minimize(timeout=0)
    assert -1 < found.bound <= p.to_array().min() <= found.value


def test_mapped_coefficients_keep_no_float_zero():
    p = mp.Polynomial.from_terms([(1.0, {mp.Variable("v", range(3)): {0: 0.1, 1: 0.0, 2: 0.2}})])
    assert type(p.map_coefficients(Fraction).total()) is Fraction


@pytest.mark.slow
def test_long_hidden_trees_are_told_apart_though_their_peak_has_no_tight_bound():
    rng = np.random.default_rng(0)
    rows = np.eye(4, dtype=int)[rng.integers(4, size=(400, 20))].reshape(400, -1)
    terms = mp.HiddenTrees(hidden_states=4, trees=2)
    a, b = (mp.learn(rows[start::2], terms=terms) for start in (0, 1))
    assert not a.isclose(b, timeout=20)
