"""Hypothesis strategies for variables, evidence, events, polynomials and distributions.

Every value is valid by construction, and shrinks towards few variables, few terms and small
integers. A drawn polynomial prints as code that rebuilds it, given `import mlrpoly as mp`.

Hypothesis favours simple values, and a simple event is a constant, against which a test checks
little. So these strategies draw again, a few times, if a value is trivial. You need do nothing
about that, and a failure still shrinks to the smallest example.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import FORMS
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.checks import check_choice, check_count
from mlrpoly.errors import ArgumentError, MLRError, brief, missing_extra
from mlrpoly.networks.tables import Factor, Gate, table_of
from mlrpoly.objects.arguments import Variables, declared_scope
from mlrpoly.objects.constructors import indicator, parameter, parse, product
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.events import at_least
from mlrpoly.objects.polynomial import FormName, Polynomial

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise missing_extra("mlrpoly.strategies", "hypothesis", "testing") from error

__all__ = ["assignments", "distributions", "events", "evidence", "polynomials", "variables"]

_Scopes: TypeAlias = Variables | st.SearchStrategy[Sequence[Variable]] | None
_Form: TypeAlias = FormName | None
_Numbers: TypeAlias = Literal["exact", "float", "symbolic"]
_Terms: TypeAlias = list[tuple[Any, dict[str, Any]]]
_Drawn = TypeVar("_Drawn", bound=Polynomial)

# A name always has the same states, so polynomials that are drawn apart can be combined.
_POOL = (
    Variable("x"),
    Variable("y"),
    Variable("z"),
    Variable("A", ["a", "b", "c"]),
    Variable("B", [2, 0, 1]),
    Variable("flag", [True, False]),
    Variable("dose mg", [0.5, 1.5, "n/a", "7"]),
    Variable("only", ["one"]),
)

_MOST_TRIES = 4
_CONNECTIVES = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def variables(*, min_states: int = 1, max_states: int = 4) -> st.SearchStrategy[Variable]:
    """Generate single variables. Two of the same name are always the same variable.

    Args:
        min_states: the fewest states.
        max_states: the most states.

    Returns:
        A strategy for `Variable` objects.

    Raises:
        ArgumentError: a bound is not a whole number from 1, or `max_states` is below `min_states`.

    Cost: up to quadratic in `max_states` to build, and constant for each draw.

    >>> from hypothesis import find
    >>> find(mp.strategies.variables(min_states=3), lambda v: True)
    Variable('A', ['a', 'b', 'c'])
    """
    check_count("min_states", min_states, optional=False)
    check_count("max_states", max_states, least=min_states, optional=False)
    sizes = range(min_states, max_states + 1)
    wider = [Variable(f"V{size}", range(size)) for size in sizes if size > 4]
    return st.sampled_from([v for v in _POOL if len(v.states) in sizes] + wider)


def assignments(variables: Polynomial | Variables) -> st.SearchStrategy[dict[str, Label]]:
    """Generate a state for each of some variables.

    Args:
        variables: the variables, or a polynomial for all of its own. A bare name is Boolean.

    Returns:
        A strategy for `{name: state}` dicts.

    Raises:
        VariableError: an item names no variable, or two variables clash in name.

    Cost: linear in the variables for each draw.

    >>> from hypothesis import find
    >>> p = mp.parse("x*~y")
    >>> find(mp.strategies.assignments(p), lambda a: p.evaluate(a) == 1)
    {'x': 1, 'y': 0}
    """
    scope = variables.variables if isinstance(variables, Polynomial) else declared_scope(variables)
    states = st.tuples(*(st.sampled_from(variable.states) for variable in scope))
    return states.map(lambda drawn: {v.name: state for v, state in zip(scope, drawn, strict=True)})


def evidence(d: Distribution, possible: bool = True) -> st.SearchStrategy[dict[str, Label]]:
    """Generate states for some of a distribution's variables.

    Args:
        d: a distribution.
        possible: whether to draw only evidence of probability above 0.

    Returns:
        A strategy for `{name: state}` dicts, which may be empty.

    Raises:
        ArgumentError: `d` is not a `Distribution`.

    Cost: with `possible`, one call of `prob` for each state of each variable drawn.

    >>> from hypothesis import find
    >>> find(mp.strategies.evidence(mp.parse("x*y").normalize()), lambda e: "x" in e)
    {'x': 1}
    """
    if not isinstance(d, Distribution):
        raise ArgumentError(f"evidence takes a Distribution, not {brief(d)}. Call normalize first.")
    return _evidence(d, possible)


@st.composite
def _evidence(draw: st.DrawFn, d: Distribution, possible: bool) -> dict[str, Label]:
    found: dict[str, Label] = {}
    for variable in d.variables:
        if draw(st.booleans()):
            states = [
                s for s in variable.states if not possible or d.prob(found | {variable.name: s})
            ]
            found[variable.name] = draw(st.sampled_from(states))
    return found


def polynomials(
    variables: _Scopes = None,
    *,
    max_terms: int = 6,
    form: _Form = None,
    coefficients: _Numbers = "exact",
    negative: bool = True,
) -> st.SearchStrategy[Polynomial]:
    """Generate polynomials.

    Args:
        variables: the scope: a list, a strategy for lists, or by default up to 4 variables.
        max_terms: the most terms.
        form: `"expanded"`, `"factored"` or `"nested"`. None draws any of them.
        coefficients: `"exact"` for ints and Fractions, `"float"`, or `"symbolic"` for formulas in
            `mp.parameter("s")` and `mp.parameter("t")`.
        negative: whether to allow negative coefficients and weights.

    Returns:
        A strategy for `Polynomial` objects.

    Raises:
        ArgumentError: `max_terms` is not a whole number from 0, or an option is unknown.
        VariableError: an item names no variable, or two variables clash in name.

    Cost: up to `max_terms` times the states of the scope for each draw.

    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5)
    ... @given(mp.strategies.polynomials(max_terms=2))
    ... def test_doubling(p):
    ...     assert p + p == 2 * p
    >>> test_doubling()
    """
    _check(max_terms, form, coefficients, least=0)
    scopes = _scopes(variables)
    if coefficients == "symbolic":
        return _symbolic_polynomials(scopes, max_terms, form, negative)
    return _polynomials(scopes, max_terms, form, coefficients == "exact", negative)


def distributions(
    variables: _Scopes = None,
    *,
    max_terms: int = 6,
    form: _Form = None,
    coefficients: _Numbers = "exact",
    negative: bool = False,
    full_support: bool = False,
) -> st.SearchStrategy[Distribution]:
    """Generate distributions.

    Args:
        variables: the scope: a list, a strategy for lists, or by default up to 4 variables.
        max_terms: the most terms.
        form: `"expanded"`, `"factored"` or `"nested"`. None draws any of them.
        coefficients: `"exact"` for ints and Fractions, `"float"`, or `"symbolic"` for formulas in
            `mp.parameter("s")` and `mp.parameter("t")`.
        negative: whether to allow negative coefficients and weights. A distribution with one holds
            Fractions in any case, as `normalize` makes it.
        full_support: whether every assignment must have a probability above 0.

    Returns:
        A strategy for `Distribution` objects.

    Raises:
        ArgumentError: `max_terms` is not a whole number from 1, or an option is unknown.
        VariableError: an item names no variable, or two variables clash in name.

    Cost: up to `max_terms` times the states of the scope for each draw; no proof is searched for.

    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5)
    ... @given(mp.strategies.distributions(max_terms=2))
    ... def test_total(d):
    ...     assert d.total() == 1
    >>> test_total()
    """
    _check(max_terms, form, coefficients, least=1)
    scopes, exact = _scopes(variables), coefficients != "float"
    if full_support or coefficients == "symbolic":
        return _blends(scopes, max_terms, form, coefficients, negative, full_support)
    return _distributions(scopes, max_terms, form, exact, negative)


def events(
    variables: _Scopes = None, *, max_leaves: int = 6, form: _Form = None
) -> st.SearchStrategy[Polynomial]:
    """Generate events: formulas of indicators under `~`, `&`, `|`, `^` and `at_least`.

    Args:
        variables: the scope: a list, a strategy for lists, or by default up to 4 variables.
        max_leaves: the most indicators in a formula.
        form: `"expanded"`, `"factored"` or `"nested"`. None leaves it as the operators give it.

    Returns:
        A strategy for 0/1-valued `Polynomial` objects, of which a few are constant.

    Raises:
        ArgumentError: `max_leaves` is not a whole number from 1, or `form` is unknown.
        VariableError: an item names no variable, or two variables clash in name.

    Cost: an operation for each leaf; in a flat form, up to exponential in the leaves.

    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5)
    ... @given(mp.strategies.events())
    ... def test_excluded_middle(a):
    ...     assert a | ~a == 1
    >>> test_excluded_middle()
    """
    check_count("max_leaves", max_leaves, optional=False)
    if form is not None:
        check_choice("form", form, *FORMS)
    return _events(_scopes(variables), max_leaves, form)


def _check(max_terms: int, form: _Form, coefficients: str, *, least: int) -> None:
    check_count("max_terms", max_terms, least=least, optional=False)
    check_choice("coefficients", coefficients, "exact", "float", "symbolic")
    if form is not None:
        check_choice("form", form, *FORMS)


def _is_demanding(draw: st.DrawFn) -> bool:
    """Draw whether a value must not be trivial. That is nearly always so, but it shrinks to no."""
    return draw(st.integers(0, 31)) > 0


@st.composite
def _default_scopes(draw: st.DrawFn) -> Sequence[Variable]:
    is_demanding, scope = _is_demanding(draw), draw(st.lists(variables(), max_size=4, unique=True))
    spare = [variable for variable in _POOL if variable not in scope]
    return scope + spare[: max(0, 2 - len(_varying(scope)))] if is_demanding else scope


def _nontrivial(
    make: Callable[[], _Drawn],
    is_trivial: Callable[[_Drawn], bool],
    otherwise: Callable[[], _Drawn],
) -> _Drawn:
    """Return the first of a few draws that is not trivial, or else a value known not to be."""
    tries = (make() for _ in range(_MOST_TRIES))
    found = next((made for made in tries if not is_trivial(made)), None)
    return otherwise() if found is None else found


def _varying(scope: Sequence[Variable]) -> list[Variable]:
    return [variable for variable in scope if len(variable.states) > 1]


def _coupled(scope: Sequence[Variable], form: FormName, exact: bool) -> Distribution:
    """Return a distribution in which the first two variables that vary go together."""
    pair = _varying(scope)[:2]
    terms: _Terms = [(1 if exact else 1.0, {v.name: v.states[n] for v in pair}) for n in (0, 1)]
    return _normalized(_in_form(_built(terms, scope, False), form), False)


def _is_constant(event: Polynomial) -> bool:
    return event in (0, 1)


def _is_independent(d: Distribution) -> bool:
    """Return whether a distribution is the product of its marginals, as far as two cases show.

    Those are the cases of each variable's most and least probable state. It is quick at any size.
    """
    rows = d.posteriors()
    for choose in (max, min):
        case = {name: choose(row, key=row.__getitem__) for name, row in rows.items()}
        apart = math.prod(rows[name][state] for name, state in case.items())
        if not math.isclose(d.prob(case), apart):
            return False
    return True


def _scopes(given: _Scopes) -> st.SearchStrategy[Sequence[Variable]]:
    if given is None:
        return _default_scopes()
    scopes: st.SearchStrategy[Any] = (
        given if isinstance(given, st.SearchStrategy) else st.just(declared_scope(given))
    )
    return scopes.map(lambda scope: declared_scope(scope).variables)


def _numbers(*, exact: bool, negative: bool) -> st.SearchStrategy[Any]:
    number: st.SearchStrategy[Any] = st.integers(1, 9) if exact else st.floats(0.001, 10.0)
    if negative:
        number = st.builds(lambda size, flip: -size if flip else size, number, st.booleans())
    return number


@st.composite
def _nested(
    draw: st.DrawFn, variables: Sequence[Variable], sizes: range, *, exact: bool, negative: bool
) -> Nested:
    """Draw nested terms of up to four tables and a gate, with up to two free hidden variables.

    `sizes` is the range for the number of terms. Hidden variables have negative axes.
    """
    scope, number = Scope(variables), _numbers(exact=exact, negative=negative)
    cell, terms = number | st.just(0 if exact else 0.0), []
    for _ in range(draw(st.integers(sizes[0], min(sizes[-1], max(sizes[0], 3))))):
        hidden = draw(st.lists(st.integers(2, 3), max_size=2))
        lengths = dict(enumerate(scope.sizes)) | {~n: size for n, size in enumerate(hidden)}
        groups = st.lists(
            st.sampled_from(list(lengths) or [0]), min_size=1, max_size=2, unique=True
        )
        tables = []
        for axes in draw(st.lists(groups, max_size=4)) if lengths else ():
            shape = [lengths[axis] for axis in axes]
            cells = st.lists(cell, min_size=math.prod(shape), max_size=math.prod(shape))
            tables.append(table_of(axes, shape, draw(cells)))
        factors: list[Factor] = list(tables)
        if len(_varying(variables)) > 1 and draw(st.booleans()):
            factors += _gate_with_table(draw, scope, ~len(hidden), cell)
        terms.append(Nested.of_factors(scope, factors, draw(number)))
    return Nested.sum(scope, terms)


def _gate_with_table(
    draw: st.DrawFn, scope: Scope, output: int, cell: st.SearchStrategy[Any]
) -> list[Factor]:
    """Draw a hidden function of two variables, and a number for each of its two states."""
    varying = [position for position, size in enumerate(scope.sizes) if size > 1]
    inputs = draw(st.lists(st.sampled_from(varying), min_size=2, max_size=2, unique=True))
    shape = [scope.sizes[position] for position in inputs]
    codes = np.reshape([draw(st.booleans()) for _ in range(math.prod(shape))], shape)
    gate = Gate(tuple(inputs), codes.astype(np.int32), output, 2)
    return [table_of([output], [2], [draw(cell), draw(cell)]), gate]


def _code(variable: Variable) -> str:
    """Return the code that makes a variable. Its own repr may leave states out."""
    if variable.edges is not None:
        return f"mp.{variable!r}"
    return f"mp.Variable({variable.name!r}, {list(variable.states)})"


def _declared(variables: Sequence[Variable]) -> str:
    return ", ".join(map(_code, variables))


def _written(terms: Nested) -> Polynomial:
    """Return the terms as parsed from their own text, so that the recipe rebuilds them exactly."""
    text, variables = f"{Polynomial._of(terms):full}", terms.scope.variables
    declared = _declared(variables)
    made = parse(text, variables).as_form("nested")
    return _showing(made, f"mp.parse({text!r}, [{declared}]).as_form('nested')")


def _terms(
    scope: Sequence[Variable], sizes: range, *, factored: bool, exact: bool, negative: bool
) -> st.SearchStrategy[_Terms]:
    """Return a strategy for lists of `(coefficient, factors)` pairs, none of which is 0."""
    number = _numbers(exact=exact, negative=negative)

    def factor(variable: Variable) -> st.SearchStrategy[Any]:
        states = st.sampled_from(variable.states)
        return st.dictionaries(states, number, min_size=1) if factored else states

    factors = st.tuples(*(st.none() | factor(variable) for variable in scope)).map(
        lambda drawn: {v.name: f for v, f in zip(scope, drawn, strict=True) if f is not None}
    )
    return st.lists(st.tuples(number, factors), min_size=sizes[0], max_size=sizes[-1])


def _built(terms: _Terms, scope: Sequence[Variable], factored: bool) -> Polynomial:
    declared = _declared(scope)
    made = Polynomial.from_terms(terms, scope)
    recipe = f"mp.Polynomial.from_terms({terms!r}, variables=[{declared}])"
    if factored and not any(factors for _, factors in terms):
        # Without any factor, `from_terms` cannot tell that the factored form is meant.
        made, recipe = product([made]), f"mp.product([{recipe}])"
    return _showing(made, recipe)


class _Recipe(NamedTuple):
    """Code that rebuilds a drawn polynomial. It prints as the shortest line that is known to."""

    code: str
    terms: Form
    is_distribution: bool

    def __str__(self) -> str:
        if self.terms.is_symbolic():
            return self.code
        wanted = Polynomial._of(self.terms)
        text, variables = f"{wanted:full}", wanted.variables
        ending = (
            ".normalize(check=False)" if self.is_distribution and self.terms.may_cancel() else ""
        )
        ending = ending or ".normalize()" * self.is_distribution
        names = [variable.name for variable in variables]
        for declared, scope in (
            (None, ""),
            (names, f", {names}"),
            (variables, f", [{_declared(variables)}]"),
        ):
            with suppress(MLRError):
                plain = parse(text, declared)
                made = plain.as_form(wanted.form)
                conversion = "" if made is plain else f".as_form({wanted.form!r})"
                made = made.normalize(check=False) if self.is_distribution else made
                if made.identical(wanted) and repr(made.variables) == repr(variables):
                    return min(self.code, f"mp.parse({text!r}{scope}){conversion}{ending}", key=len)
        return self.code


def _showing(polynomial: _Drawn, code: str) -> _Drawn:
    """Return the polynomial, set to print as code that rebuilds it."""
    is_distribution = isinstance(polynomial, Distribution)
    vars(polynomial)["_recipe"] = _Recipe(code, polynomial._terms, is_distribution)
    return polynomial


def _long(polynomial: Polynomial) -> str:
    """Return the code that made a drawn polynomial, without the work of shortening it."""
    return str(vars(polynomial)["_recipe"].code)


def _chosen_form(draw: st.DrawFn, form: _Form) -> FormName:
    return form or draw(st.sampled_from(get_args(FormName)))


@st.composite
def _polynomials(
    draw: st.DrawFn,
    scopes: st.SearchStrategy[Sequence[Variable]],
    max_terms: int,
    form: _Form,
    exact: bool,
    negative: bool,
) -> Polynomial:
    """Draw a polynomial with numeric coefficients, which prints as the code that rebuilds it."""
    scope, form = draw(scopes), _chosen_form(draw, form)
    factored = form == "factored"
    if form == "nested":
        return _written(draw(_nested(scope, range(max_terms + 1), exact=exact, negative=negative)))
    sizes = range(max_terms + 1)
    terms = draw(_terms(scope, sizes, factored=factored, exact=exact, negative=negative))
    made = _built(terms, scope, factored)
    divisor = draw(st.sampled_from([1, 1, 2, 3])) if exact else 1
    return made if divisor == 1 else _showing(made / divisor, f"({_long(made)} / {divisor})")


@st.composite
def _distributions(
    draw: st.DrawFn,
    scopes: st.SearchStrategy[Sequence[Variable]],
    max_terms: int,
    form: _Form,
    exact: bool,
    negative: bool,
) -> Distribution:
    """Draw a numeric distribution, whose variables usually depend on each other."""
    is_demanding, chosen, scope = _is_demanding(draw), _chosen_form(draw, form), draw(scopes)
    make = partial(_distribution, draw, scope, max_terms, chosen, exact, negative)
    if not is_demanding or len(_varying(scope)) < 2 or max_terms < 2:
        return make()
    return _nontrivial(make, _is_independent, partial(_coupled, scope, chosen, exact))


def _distribution(
    draw: st.DrawFn,
    scope: Sequence[Variable],
    max_terms: int,
    form: FormName,
    exact: bool,
    negative: bool,
) -> Distribution:
    """Draw one distribution. A constant is added to outweigh any negative terms."""
    factored, signed = form == "factored", negative and max_terms > 1
    sizes = range(1, max_terms if signed else max_terms + 1)  # leave room for the constant
    if form == "nested":
        nested = draw(_nested(scope, sizes, exact=exact, negative=signed))
        if signed:  # the total of the absolute values outweighs any one value
            nested = nested.exact()
            nested = nested.add(Nested.constant(nested.scope, 1 + nested.map_numbers(abs).total()))
        elif not nested.total():
            nested = Nested.constant(nested.scope, 1 if exact else 1.0)
        return _normalized(_written(nested), signed)
    terms = draw(_terms(scope, sizes, factored=factored, exact=exact, negative=signed))
    if signed:
        # A constant that outweighs all that can be negative. For floats it must also outweigh the
        # rounding where like terms merge.
        deficit = sum(map(_deficit, terms))
        lift = deficit if exact else float(deficit + sum(map(_reach, terms)) / 10**9)
        if not Polynomial.from_terms([*terms, (lift, {})], scope).total():
            lift += 1
        terms.append((lift, {}))
    return _normalized(_built(terms, scope, factored), signed)


def _normalized(made: Polynomial, signed: bool) -> Distribution:
    options = "check=False" if signed else ""
    return _showing(made.normalize(check=not signed), f"{_long(made)}.normalize({options})")


def _forms(term: tuple[Any, dict[str, Any]]) -> list[list[Any]]:
    coefficient, factors = term
    return [[coefficient], *(list(f.values()) for f in factors.values() if isinstance(f, dict))]


def _reach(term: tuple[Any, dict[str, Any]]) -> Any:
    """The largest size that a term takes."""
    return math.prod(max(map(abs, form)) for form in _forms(term))


def _deficit(term: tuple[Any, dict[str, Any]]) -> Any:
    return _reach(term) if any(min(form) < 0 for form in _forms(term)) else 0


def _in_form(made: _Drawn, form: _Form) -> _Drawn:
    if form in (None, made.form):
        return made
    return _showing(made.as_form(form), f"{_long(made)}.as_form({form!r})")


def _leaf(variable: Variable, states: Sequence[Label]) -> Polynomial:
    return _showing(indicator(variable, *states), f"mp.indicator({_code(variable)}, *{states!r})")


@st.composite
def _events(
    draw: st.DrawFn, scopes: st.SearchStrategy[Sequence[Variable]], max_leaves: int, form: _Form
) -> Polynomial:
    """Draw a random tree of connectives over indicators, and return its event on the scope."""
    is_demanding, scope = _is_demanding(draw), draw(scopes)

    def formula(leaves: int) -> Polynomial:
        if not scope:
            return _built([(1, {})] if draw(st.booleans()) else [], scope, False)
        if leaves == 1:
            variable = draw(st.sampled_from(scope))
            states = draw(st.lists(st.sampled_from(variable.states), min_size=1, unique=True))
            return _leaf(variable, states)
        split = draw(st.integers(1, leaves - 1))
        a, b = formula(split), formula(leaves - split)
        sign = draw(st.sampled_from([*_CONNECTIVES, "1", "2"]))
        made: Polynomial
        if sign in _CONNECTIVES:
            made = _showing(_CONNECTIVES[sign](a, b), f"({_long(a)} {sign} {_long(b)})")
        else:
            made = _showing(
                at_least(int(sign), [a, b]), f"mp.at_least({sign}, [{_long(a)}, {_long(b)}])"
            )
        return _showing(~made, f"(~{_long(made)})") if draw(st.booleans()) else made

    def make() -> Polynomial:
        return formula(draw(st.integers(1, max_leaves)))

    if is_demanding and (varying := _varying(scope)):
        made = _nontrivial(make, _is_constant, partial(_leaf, varying[0], varying[0].states[:1]))
    else:
        made = make()
    declared = _declared(scope)
    return _in_form(_showing(made.over(scope), f"{_long(made)}.over([{declared}])"), form)


def _weight(draw: st.DrawFn) -> tuple[Any, str]:
    """A formula that lies in [0, 1], and its code."""
    s, t = parameter("s"), parameter("t")
    texts = {t: "{t}", s: "{s}", 1 - t: "(1 - {t})", s * t: "({s}*{t})", t**2: "({t}**2)"}
    weight = draw(st.sampled_from(list(texts)))
    return weight, texts[weight].format(s="mp.parameter('s')", t="mp.parameter('t')")


@st.composite
def _symbolic_polynomials(
    draw: st.DrawFn,
    scopes: st.SearchStrategy[Sequence[Variable]],
    max_terms: int,
    form: _Form,
    negative: bool,
) -> Polynomial:
    """Draw a numeric polynomial plus a formula times another one."""
    scope, (weight, code) = st.just(draw(scopes)), _weight(draw)
    plain, scaled = (
        draw(_polynomials(scope, most, form, True, negative))
        for most in (max_terms // 2, max_terms - max_terms // 2)
    )
    made: Polynomial = plain + scaled * weight
    return _showing(made, f"({_long(plain)} + {_long(scaled)}*{code})")


@st.composite
def _blends(
    draw: st.DrawFn,
    scopes: st.SearchStrategy[Sequence[Variable]],
    max_terms: int,
    form: _Form,
    coefficients: _Numbers,
    negative: bool,
    full_support: bool,
) -> Distribution:
    """Draw a mixture of distributions with symbolic shares, or with a constant for full support."""
    scope, exact = draw(scopes), coefficients != "float"
    room = max_terms - 1 if full_support else max_terms
    parts = []

    def part(most: int) -> Distribution:
        return draw(_distributions(st.just(scope), most, form, exact, negative))

    if coefficients == "symbolic" and room > 1:
        (weight, code), first, second = _weight(draw), part(room // 2), part(room - room // 2)
        parts.append(_showing(first * weight, f"{_long(first)}*{code}"))
        parts.append(_showing(second * (1 - weight), f"{_long(second)}*(1 - {code})"))
    elif room:
        parts.append(part(room))
    if full_support:
        # The constant gets little of the total, or else every draw would be nearly uniform.
        cases = math.prod(len(variable.states) for variable in scope)
        divisor = cases * draw(st.sampled_from([1, 10, 100, 10_000]))
        one = _built([(1 if exact else 1.0, {})], scope, False)
        parts.append(_showing(one / divisor, f"{_long(one)}/{divisor}"))
    made = _showing(sum(parts[1:], parts[0]), f"({' + '.join(map(_long, parts))})")
    return _normalized(_in_form(made, form), True)
