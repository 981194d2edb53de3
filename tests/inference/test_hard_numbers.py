"""Queries where floats alone would fail: cancellation, vast ranges and light contexts."""

import itertools
import math
import warnings
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from mlrpoly.inference import independence
from tests import oracle
from tests.support import backends, bits, events, scopes, weighed

x, y, z = mp.booleans("x y z")
magnitudes = st.sampled_from([1, 1, 1e-18, 1e-150, 1e-300, 1e200])


@st.composite
def hard_distributions(draw):
    """A sum of parts, each with its own magnitude. Some parts cancel to 0 in places."""
    scope = draw(scopes)
    floats = strategies.polynomials(scope, max_terms=2, coefficients="float", negative=False)
    parts = floats | events(scope).map(lambda e: 1 - e) | st.just(0 * mp.indicator(scope[0]) + 1)
    number = draw(st.sampled_from([float, Fraction]))
    total = 0
    for part in draw(st.lists(parts, min_size=1, max_size=3)):
        signed = number is Fraction
        part = part.map_coefficients(Fraction) if signed else part.nonnegative_expansion()
        total = total + part * number(draw(magnitudes)) * number(draw(magnitudes))
    assume(any(oracle.values(total)))
    total = total.over(scope)
    return draw(st.sampled_from([total, total, total.as_form("nested")])).normalize()


FORMS = ["expanded", "factored", "nested"]


def soft_evidence(d):
    likelihoods = st.sampled_from([0.1, 0.3, 0.6, 0.7, 1e-200, 1e200])

    def value(variable):
        state = st.sampled_from(variable.states)
        return state | st.dictionaries(state, likelihoods, min_size=1)

    return st.fixed_dictionaries({}, optional={v.name: value(v) for v in d.variables})


def close(found, expected, floor=0):
    return abs(Fraction(found) - expected) <= abs(expected) / 10**9 + floor


FLOATS_END = Fraction(1, 10**300)


@pytest.mark.usefixtures("either_route")
@given(d=hard_distributions(), data=st.data())
def test_queries_under_soft_evidence(d, data):
    known, event = data.draw(soft_evidence(d)), data.draw(events(d.variables, nested=True))
    cells = weighed(oracle.table(d), known)
    if not (total := Fraction(oracle.mass(cells))):
        for query in (d.posteriors, d.condition, d.mode, lambda given: d.prob(event, given)):
            with pytest.raises(mp.ZeroProbabilityError):
                query(known)
        return
    assert close(d.prob(known), total)
    assert close(d.prob(event, known), oracle.mass(weighed(cells, event)) / total)
    for name, row in d.posteriors(known).items():
        for state, value in row.items():
            assert close(value, oracle.mass(cells, {name: state}) / total, FLOATS_END)
    for point, value in oracle.table(d.condition(known)):
        assert close(value, oracle.mass(cells, point) / total)
    assert close(oracle.mass(cells, d.mode(known)), max(value for _, value in cells))
    f = data.draw(strategies.polynomials(d.variables, form="expanded", coefficients="float"))
    assert close(d.expectation(f, known), oracle.mass(weighed(cells, f)) / total)


@given(d=hard_distributions(), data=st.data())
def test_every_row_of_a_crosstab_counts_however_light(d, data):
    known = data.draw(soft_evidence(d))
    assume(oracle.mass(cells := weighed(oracle.table(d), known)))
    asked, *by = data.draw(st.permutations(d.variables))[:3]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mp.MLRWarning)
        found = d.crosstab(asked, by, known).to_numpy()
    for case, row in zip(oracle.assignments(by), found, strict=True):
        below = Fraction(oracle.mass(cells, case))
        for state, value in zip(asked.states, row, strict=True):
            above = oracle.mass(cells, case, {asked.name: state})
            assert close(value, above / below, FLOATS_END) if below else math.isnan(value)


@pytest.mark.parametrize("cells", [0, 4096], ids=["many contexts", "a table"])
@given(d=hard_distributions().filter(lambda d: len(d.variables) > 1), data=st.data())
def test_independence_weighs_all_contexts_alike(cells, d, data):
    first, second, *context = data.draw(st.permutations(d.variables))
    table, gap = oracle.table(d), 0

    def mass(point, *variables):
        return oracle.mass(table, {v.name: point[v.name] for v in (*variables, *context)})

    for p, _ in table:
        sides = mass(p, first, second) * mass(p), mass(p, first) * mass(p, second)
        gap = max(gap, abs(sides[0] - sides[1]) / Fraction(max(sides) or 1))
    rtol = data.draw(st.sampled_from([1e-9, 1e-3, 0.3]))
    floats = isinstance(d.prob({}), float)
    assume(not floats or abs(gap - Fraction(rtol)) > 1e-11)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(independence, "_MOST_TABULATED_CELLS", {False: cells, True: cells})
        assert d.independent(first, second, context, rtol=rtol) == (gap <= rtol * floats)


@given(d=hard_distributions(), data=st.data())
def test_whatever_a_chain_of_operations_makes_opens_again(d, data, tmp_path_factory):
    for step in data.draw(st.lists(st.sampled_from(range(4)), min_size=1, max_size=4)):
        assume(d.variables)
        if step < 2:
            known = data.draw([soft_evidence(d), events(d.variables, nested=True)][step])
            d = d.condition(known) if d.prob(known) else d
        elif step == 2:
            d = mp.mixture([d, data.draw(strategies.distributions(negative=True))], [0.3, 0.7])
        else:
            d = d.marginalize(data.draw(st.sampled_from(d.variables))).simplify()
    d.save(path := tmp_path_factory.getbasetemp() / "chain.mlr")
    assert mp.load(path).identical(d)


def test_float_likelihoods_do_not_round_where_terms_cancel():
    p = (3 - x - 2 * y).over(z)
    with pytest.raises(mp.ZeroProbabilityError):
        p.normalize().prob(z, given={"x": 1, "y": 1, "z": {0: 0.1, 1: 0.7}})
    d = (p + Fraction(1, 10**18) * (1 + 3 * z)).normalize()
    found = d.prob(z, given={"x": 1, "y": 1, "z": {0: 0.3, 1: 0.6}})
    assert (type(found), found) == (float, pytest.approx(8 / 9))


def test_a_light_state_with_a_huge_value_counts_in_a_mean():
    xs = bits(60)
    rare = mp.product([~xs[0] + 1e-200 * xs[0] * 1e-200, *(0.5 + b for b in xs[1:])])
    d = (rare + mp.product([~xs[0], *(0.7 + b for b in xs[1:])])).normalize()
    expected = d.prob(xs[0]) * 10**500
    assert close(d.expectation(10**500 * xs[0] + sum(xs[1:9])), expected)


def test_a_dependence_in_a_light_context_counts():
    c = bits(20, "c")
    p = 0.99 / 4 * mp.product([~b for b in c]) + 0.01 / 2**20 * c[0] * (x * y + ~x * ~y)
    assert not p.normalize().independent("x", "y", given=c)
    assert not p.expand().normalize().independent("x", "y", given=c)


def test_a_case_below_the_range_of_floats_has_its_row():
    b = bits(400, "b")
    light = mp.product([z, *(0.9 * v + 0.1 * ~v for v in b), 0.25 * ~y + 0.75 * y])
    d = (light + mp.product([~z, *(0.1 * v + 0.9 * ~v for v in b)])).normalize()
    known = dict.fromkeys(b, 0)
    np.testing.assert_allclose(d.crosstab("y", "z", known), [[0.5, 0.5], [0.25, 0.75]])
    assert not d.independent("y", "z", known)


@pytest.mark.parametrize("number", [float, lambda w: round(9 * w)], ids=["floats", "integers"])
@pytest.mark.slow
def test_independence_of_300_terms_over_30_bits(number):
    rng, c = np.random.default_rng(0), bits(30, "c")

    def side(bit, count):
        rows = rng.uniform(0.2, 1, (count, 31, 2))
        weights = [[dict(enumerate(map(number, pair))) for pair in row] for row in rows]
        terms = [(1, dict(zip([bit, *c], row, strict=True))) for row in weights]
        return mp.Polynomial.from_terms(terms)

    p = side(x, 15) * side(y, 20)
    assert p.normalize().independent(x, y, given=c)
    with pytest.raises(mp.LimitError, match="timeout"):
        p.normalize().independent(x, y, given=c, timeout=0)
    spike = mp.product([x, y, *c])
    assert (
        not (p + spike * p.evaluate(dict.fromkeys(p.variables, 1))).normalize().independent(x, y, c)
    )


def test_an_indicator_of_many_states_is_read_as_a_set():
    wide, rng = mp.Variable("wide", range(1000)), np.random.default_rng(0)
    terms = [(1.0, {wide: dict(enumerate(rng.random(1000))), x: {0: 1, 1: n}}) for n in range(50)]
    d, event = mp.Polynomial.from_terms(terms).normalize(), mp.indicator(wide, *range(500))
    assert d.posteriors(event) == d.posteriors({"wide": set(range(500))})
    assert d.condition(event).n_terms == 50
    assert d.condition(event | x).n_terms <= 100


def test_the_mode_within_an_event_keeps_to_its_timeout(monkeypatch):
    # The clock moves by a second each time that it is read, whatever the machine's speed.
    ticks = itertools.count()
    monkeypatch.setattr(
        "mlrpoly.base.deadline.time", SimpleNamespace(monotonic=lambda: next(ticks))
    )
    rng, xs = np.random.default_rng(0), bits(120)
    terms = [(1, {v: {0: 1.0, 1: rng.uniform(0.7, 1.4)} for v in xs}) for _ in range(200)]
    event = math.prod(~(a & b) for a, b in zip(xs[:8], xs[8:16], strict=True))
    with pytest.raises(mp.LimitError, match="timeout") as caught:
        mp.Polynomial.from_terms(terms).normalize().mode(event, timeout=300)
    assert event.evaluate(caught.value.best) == 1
    assert 300 < next(ticks) < 310


def test_a_name_is_a_variable_and_an_indicator_is_as_documented():
    d = ((1 + 3 * x * z) * (1 + y * z) + 2 * x * y * ~z).normalize()
    assert d.entropy(x, given="z") == pytest.approx(d.entropy(x, z) - d.entropy(z))
    assert d.entropy(x, given=z) == pytest.approx(d.entropy(x, given={"z": 1}))
    assert d.mutual_information(x, y, given=z) == pytest.approx(0, abs=1e-12)
    assert d.mutual_information(x, y, given="z") > 1e-3
    assert not d.independent(x, y, given=z)


@backends
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("prior", "rare"), [(1e-150, 1e-150), (1e-200, 1e-30), (1e-100, 1e-60)])
def test_a_tiny_posterior_keeps_its_digits(backend, form, prior, rare):
    rarer = 1e-230
    b = mp.conditional("b", [[1, rare], [1, rarer]], given=["a"])
    never = mp.conditional("c", [[1, 0], [1, 0]], given=["a"])
    d = mp.product([mp.conditional("a", [1, prior]), b, never], form="nested").normalize()
    found = d.as_form(form).compile(backend).posteriors([{"b": 1}] * 5 + [{}])
    expected = [rarer / rare * prior] * 5 + [prior]
    assert found["a"][1].tolist() == pytest.approx(expected, rel=1e-9, abs=0)
    assert found["c"][1].tolist() == [0] * 6


@given(st.data(), st.sampled_from([int, float]))
def test_the_first_of_tied_modes_wins_in_every_form(data, number):
    variables = [
        mp.Variable(name, range(size)) for name, size in zip("abcd", (2, 3, 2, 3), strict=True)
    ]
    cells = data.draw(st.lists(st.integers(0, 2), min_size=36, max_size=36).filter(any))
    d = mp.from_array(np.reshape(list(map(number, cells)), (2, 3, 2, 3)), variables).normalize()
    event = data.draw(st.none() | events(variables))
    allowed = [(at, v) for at, v in weighed(oracle.table(d), {} if event is None else event) if v]
    for form in FORMS if allowed else ():
        assert d.as_form(form).mode(event) == max(allowed, key=lambda pair: pair[1])[0]


def test_a_table_with_no_variable_is_refused_even_where_columns_are_ignored():
    ev = (1 + x).normalize().compile("numpy", extra="ignore")
    for rows in ([{"X": 1}], {"X": 1}):
        with pytest.raises(mp.VariableError, match=r"Did you mean 'x'.*Rename"):
            ev.log_prob(rows)
    assert ev.log_prob({"x": 1, "id": 7}) == pytest.approx(math.log(2 / 3))
    assert ev.log_prob({}) == pytest.approx(0)


def test_a_range_needs_an_order_that_was_given():
    table = {"level": ["low", "medium", "high"] * 9}
    settings, query = {"terms": mp.Factored(1)}, {"level": mp.Range(at_least="medium")}
    with pytest.raises(mp.VariableError, match="states="):
        mp.learn(table, **settings).prob(query)
    ordered = mp.learn(table, states={"level": table["level"][:3]}, **settings)
    assert ordered.prob(query) == pytest.approx(2 / 3)


@backends
@pytest.mark.parametrize("least", [0.5, 1e-200])
@pytest.mark.slow
def test_monomials_in_thousands_of_variables_keep_their_digits(backend, least):
    xs = bits(2500)
    p = least + 3.0 * xs[0] * xs[1700] * ~xs[2499] + 2.0 * xs[5] * xs[6] + sum(xs[::100]) * 0.25
    rows = np.random.default_rng(0).integers(2, size=(9, 2500)).astype(float)
    rows[0], rows[1:, 6] = 0, np.nan
    d = p.over(xs).normalize()
    names, exact = [f"{x}" for x in xs], d.map_coefficients(Fraction).normalize()
    dicts = [{n: int(c) for n, c in zip(names, row, strict=True) if c == c} for row in rows]
    evaluator = d.compile(backend)
    expected = [exact.log_prob(row) for row in dicts]
    np.testing.assert_allclose(evaluator.log_prob(dicts), expected, rtol=1e-12)
    expected = [float(exact.prob(xs[6], row)) for row in dicts[1:]]
    np.testing.assert_allclose(evaluator.predict_proba(dicts[1:], xs[6])[1], expected, rtol=1e-9)
    drawn = d.sample(2, dicts[1], rng=0)
    assert drawn[names[1700]].tolist() == [rows[1, 1700]] * 2
