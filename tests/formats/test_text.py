from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.strategies import polynomials
from tests.support import bits

x, y, z = mp.booleans("x y z")
age = mp.Variable("age group", ["<30", "30-59", 60, "7"])

any_text = st.text(st.characters(exclude_categories=[]), max_size=6) | st.sampled_from(
    ["1", "-1.5", "True", "inf", "a]b", 'a"b', "a=b", " a ", "\\", "1e5", "٣", "x y", "e"]
)
labels = any_text | st.integers() | st.floats(allow_nan=False) | st.booleans()
odd_variables = st.builds(
    mp.Variable,
    any_text.filter(len),
    st.lists(labels, min_size=1, max_size=3, unique=True) | st.none(),
)
odd_scopes = st.lists(odd_variables, min_size=1, max_size=3, unique_by=lambda v: v.name)


@given(polynomials(odd_scopes) | polynomials(odd_scopes, coefficients="float") | polynomials())
def test_text_round_trips_whatever_the_names_and_labels(p):
    assert mp.parse(str(p), variables=p.variables) == p
    str(p).encode()  # no lone surrogates


@pytest.mark.parametrize("number", [Fraction(1, 3**12000), -(10**5000), 5e-324, 1.7e308], ids=type)
def test_numbers_of_any_size_round_trip(number):
    p = number * x * 4 + y
    assert mp.parse(f"{p:full}") == p
    assert len(repr(p)) < 40


def test_a_wide_product_is_read_back_factored():
    p = mp.product([0.1 + 0.3 * bit for bit in bits(500)]) * 0.7
    assert mp.parse(f"{p:full}").identical(p)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + x - 2*x*~y", 1 + x - 2 * x * ~y),
        ("-(x)**2 + 2**3/4", 2 - x),
        ("x | y & ~z", x | (y & ~z)),
        ("(1 + x)*(1 - y)", 1 + x - y - x * y),
        ("[x=0] + [ y = 1 ]", ~x + y),
        ("1e-3*x", 0.001 * x),
        ("[age group=30-59] + [age group=7]", mp.indicator(age, "30-59", "7")),
        ("['age group'=60.0]", mp.indicator(age, 60)),
    ],
)
def test_grammar(text, expected):
    assert mp.parse(text, [age]).identical(expected.over(age))


def test_exact_reads_decimals_as_fractions():
    assert mp.parse("0.1*x", exact=True) == x / 10


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "end of the text"),
        ("1 + * x", "character 5"),
        ("2 x", "needs \\*"),
        ("(x", "'\\)'"),
        ("x / y", "divide by"),
        ("x / 0", "divide by"),
        ("x ** -1", "exponent"),
        ("__import__('os')", "character 11"),
        ("[color=red]", "variables="),
        ("~(x + y)", "other than 0 and 1"),
    ],
)
def test_bad_text(text, words):
    with pytest.raises(mp.MLRError, match=words):
        mp.parse(text)


def test_repr_is_short_and_str_is_whole():
    p = sum(bits(300))
    assert repr(p).endswith("x20 + ... (300 terms)")
    assert str(p).endswith("x299 + x300")
