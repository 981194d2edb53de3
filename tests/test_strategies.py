import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests import oracle

options = st.fixed_dictionaries(
    {
        "max_terms": st.integers(1, 5),
        "form": st.sampled_from(["expanded", "factored", "nested"]),
        "coefficients": st.sampled_from(["exact", "float"]),
        "negative": st.booleans(),
    }
)


@pytest.mark.parametrize("strategy", [strategies.polynomials, strategies.distributions])
@given(
    options=options, scope=st.lists(strategies.variables(), max_size=3, unique=True), data=st.data()
)
def test_draws_keep_their_bounds_and_print_as_code(strategy, options, scope, data):
    p = data.draw(strategy(scope, **options))
    assert (list(p.variables), p.form) == (scope, options["form"])
    assert p.n_terms <= options["max_terms"]
    if not options["negative"]:
        assert all(coefficient > 0 for coefficient, _ in p.tables())
    if options["coefficients"] == "exact":
        assert not any(isinstance(coefficient, float) for coefficient, _ in p.tables())
    pasted = eval(repr(p), {"mp": mp})
    assert type(pasted) is type(p)
    assert pasted.identical(p)


@given(options, st.data())
def test_distributions_and_their_evidence_are_valid(options, data):
    d = data.draw(strategies.distributions(**options))
    assert min(oracle.values(d)) >= 0
    assert sum(oracle.values(d)) == pytest.approx(1)
    assert oracle.mass(oracle.table(d), data.draw(strategies.evidence(d))) > 0
    assert data.draw(strategies.assignments(d)) in list(oracle.assignments(d.variables))


def test_failures_shrink_to_something_small():
    patient = settings(max_examples=2000)
    assert find(strategies.polynomials(), lambda p: p.degree == 2, settings=patient).n_terms == 1
    signed = strategies.distributions(negative=True)
    assert find(signed, lambda d: min(c for c, _ in d.terms()) < 0, settings=patient).n_terms == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: strategies.variables(min_states=3, max_states=2),
        lambda: strategies.polynomials(form="dense"),
        lambda: strategies.polynomials(coefficients=int),
        lambda: strategies.distributions(max_terms=0),
        lambda: strategies.evidence(mp.parse("x")),
    ],
)
def test_bad_calls(call):
    with pytest.raises(mp.ArgumentError):
        call()


@given(st.data(), st.sampled_from([None, "expanded", "factored", "nested"]), st.integers(1, 4))
def test_events_symbols_and_full_support(data, form, most):
    event = data.draw(strategies.events(form=form))
    p = data.draw(strategies.polynomials(form=form, max_terms=most, coefficients="symbolic"))
    d = data.draw(strategies.distributions(form=form, max_terms=most, full_support=True))
    assert set(event.to_array().flat) <= {0, 1}
    assert min(d.to_array().flat) > 0
    assert max(p.n_terms, d.n_terms) <= most
    for drawn in (event, p, d):
        assert form in (None, drawn.form)
        assert eval(repr(drawn), {"mp": mp}).identical(drawn)
