"""The sizes past which work is refused with a `LimitError`."""

from __future__ import annotations

from mlrpoly.errors import LimitError

TERMS = 2_000_000
"""Terms in a product, a power, an expansion or a parsed text."""

FACTORS = 50_000_000
"""Indicators, or weights of factors, in all the terms of one such result."""

PAIRS = 1_000_000_000
"""Pairs of terms that one product may visit as bit masks."""

SLOW_PAIRS = 20_000_000
"""The same where a pair takes far longer: for factored terms, symbols and very wide scopes."""

SIZE = 2**25
"""Cells in the cliques of a nested result."""

NESTED_TERMS = 10_000
"""Terms in a product of nested sums."""

POWER_TABLES = 5_000
"""Terms times tables in a nested power that is to be squared again."""

CELLS = 2**24
"""Cells in a dense table."""

LISTED_CASES = 2**20
"""Assignments up to which the values of a polynomial are always found, if need be one by one."""

RANKED_CELLS = 2**25
"""Cases times variables in a list of the most probable cases."""

TABLE_WORK = 10_000_000_000
"""Additions of floats to fill one: cells times the terms that reach them."""

EXACT_COST = 300
COMPILED_GAIN = 20
"""How many times dearer such a step is in exact numbers, and cheaper in the evaluator."""

DRAWN_CELLS = 2_000_000_000
"""Cells in one sample."""

COEFFICIENT_BITS = 2**20
"""Bits in a coefficient that a power or a text produces."""

TREE_COLUMNS = 5_000
"""Columns of a table for hidden trees, which compare every pair."""

VARIABLE_SETS = 500_000
"""Sets of k columns that `FixedSize` counts."""

COUNTED_CELLS = 20_000_000_000
"""Those sets times k times the distinct rows."""

CVXOPT_CELLS = 200_000_000
"""Cells in a dense matrix for cvxopt."""

PROOF_TERMS = 200_000
"""Monomials to which factored terms are expanded for a proof."""

REWRITE_TERMS = 50_000
"""The default `max_terms` of `nonnegative_expansion`."""

CNF_VARIABLES = 1_000_000

UNPACKED_BYTES = 2**28
UNPACKED_RATIO = 100
"""A compressed file may unpack to that many bytes, or to this many times its size if more."""

SYMBOLIC_DEGREE = 10_000
"""The product of nested exponents in a saved symbolic coefficient."""

ROOT_PRODUCTS = 2**12
"""Products of roots of sums, such as sqrt(1 + t), in one step of comparing coefficients."""

NESTING = 50
"""Depth of parentheses in a text, and of a saved symbolic coefficient."""


def most_factors(max_terms: int) -> float:
    """Return the limit on the factors of a result, which rises with that on its terms."""
    return FACTORS * max(1, max_terms / TERMS)


def check_product(terms: int, factors: int, max_terms: int | None) -> None:
    """Refuse a product that has grown to this many terms and factors."""
    if max_terms is None:
        return
    if terms > max_terms or factors > most_factors(max_terms):
        size = f"{max_terms:,} terms" if terms > max_terms else f"{FACTORS:,} factors"
        raise _product_error(f"has more than {size}")


def check_pairs(pairs: int, limit: int, max_terms: int | None) -> None:
    """Refuse a product that would visit more than `limit` pairs of terms."""
    if max_terms is not None and pairs > max(limit, max_terms):
        raise _product_error(f"takes {pairs:,} pairs of terms, and the limit is {limit:,}")


def check_draws(rows: int, variables: int) -> None:
    if rows * max(1, variables) > DRAWN_CELLS:
        raise LimitError(
            f"The sample would have more than {DRAWN_CELLS:,} cells. Lower n, and draw it in parts."
        )


def _product_error(problem: str) -> LimitError:
    return LimitError(
        f"The product {problem}. Keep the factors apart with mp.product([...], form='nested'), "
        "or lift the limit with p.multiply(q, max_terms=None)."
    )
