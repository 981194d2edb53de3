"""Reads the format of the UAI inference competitions.

After the word BAYES or MARKOV, a file holds only numbers: the variables' numbers of states, the
scope of each table, and the tables, in which the last variable of the scope changes fastest.
Variables and states are named by their numbers, as text. In a BAYES file the child is last in its
scope. Competition files fold evidence into such tables, which then are factors like any others.

pyAgrum writes its tables in other orders, so its files must be recognized:

- In a Markov network, it labels the counts `# nbr Nodes` and `# nbr Factors`. A comment such as
  `# {2, 0, 1}` before each table gives the true order of the variables, with the fastest first.
- In a Bayesian network, the first parent changes fastest. Such a file is known by a comment that
  names pyAgrum as its writer, or else by the whole of its layout, down to the last space.
"""

from __future__ import annotations

import math
import re

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.errors import LimitError, NotADistributionError, listing, rough
from mlrpoly.formats.networks.builder import NetworkFile, Scanner, check_acyclic, check_axes
from mlrpoly.formats.networks.data import NamedTable, NetworkData, improper_row

MOST_STATES = 2_000_000
"""States of all the variables together. A file can declare them without writing a table."""

_COMMENT = r"#.*|(?<!\S)c.*"
_KIND = re.compile(r"(?i:BAYES|MARKOV)\b")
_COUNT = re.compile(r"[0-9]{1,18}(?![^\s#])")

_NAMES_PYAGRUM = re.compile(
    r"(?im)(?:#|^c\b)[^\n#]{0,200}?\b(?:written|created|generated|saved|exported) "
    r"(?:by|with|from) (?:py)?agrum"
)
_PYAGRUM_MARKOV = re.compile(r"\d # nbr Nodes\s[\d\s]++# nbr Factors")
_PYAGRUM_ORDER = re.compile(r"\d+ # \{([0-9]{1,18}(?:, ?[0-9]{1,18})*)\}")
_PYAGRUM_BAYES = re.compile(
    r"BAYES\n\d+\n(?:\d+ )++\n\d+\n(?:[\d ]+\d {3}# .*\n)++\n(?:\n\d+\n(?: {2}(?:\S+ )++\n)++)++\s*"
)
# The same layout after an editor has trimmed its lines or added to them.
_LIKE_PYAGRUM_BAYES = re.compile(r"\d {3}# .*\n\n\n\d+\n {2}\S")


def read(file: NetworkFile) -> NetworkData:
    """Return the network in a UAI file. It is Bayesian only if all its tables are conditional."""
    scanner = Scanner(file, _COMMENT)
    is_directed = scanner.require(_KIND, "'BAYES' or 'MARKOV'").upper() == "BAYES"
    sizes = _sizes(scanner)
    scopes, places = [], []
    for _ in range(_count(scanner, "the number of tables")):
        places.append(scanner.place)
        scopes.append(_scope(scanner, sizes))
    if is_directed:
        _check_graph(file, list(sizes), scopes, places)
    by_pyagrum = _is_by_pyagrum(file, is_directed, scopes)
    tables = []
    for scope in scopes:
        order = _pyagrum_order(scanner, scope, is_directed) if by_pyagrum else scope
        written = _table(scanner, [sizes[name] for name in order])
        tables.append(NamedTable(scope, written.transpose([order.index(n) for n in scope])))
    if not scanner.at_end:
        raise scanner.unexpected(f"the end of the file after its {len(tables):,} tables")
    is_bayesian = is_directed and all(_is_conditional(table.values) for table in tables)
    if is_directed:
        _check_not_child_first(file, [table.values for table in tables], is_bayesian)
    if is_bayesian:
        tables.sort(key=lambda table: int(table.names[-1]))
    states = {name: tuple(map(str, range(size))) for name, size in sizes.items()}
    return NetworkData(dict(states), tables, is_bayesian)


def read_evidence(file: NetworkFile, network: NetworkData) -> list[NamedTable]:
    """Return a table of 0 and 1 for each observation in an evidence file.

    The file holds the count of observations, and then each one's variable and state. In the older
    layout the count of cases comes first, which gives the file an even number of numbers.
    """
    scanner, numbers = Scanner(file, _COMMENT), []
    while not scanner.at_end:
        numbers.append((scanner.place, _count(scanner, "a whole number")))
    if len(numbers) % 2 == 0 and numbers and numbers[0][1] == 1:
        del numbers[0]
    if not numbers or len(numbers) != 1 + 2 * numbers[0][1]:
        raise file.error(
            0,
            "expected the count of observations, and then a variable and a state for each. If the "
            "file holds several cases, give one at a time.",
        )
    tables = []
    for (place, variable), (_, state) in zip(numbers[1::2], numbers[2::2], strict=True):
        if state >= (size := len(network.states.get(str(variable), ()))):
            raise file.error(place, f"there is no variable {variable} with a state {state}.")
        tables.append(NamedTable((str(variable),), np.eye(1, size, state)[0]))
    return tables


def _count(scanner: Scanner, wanted: str) -> int:
    return int(scanner.require(_COUNT, wanted))


def _sizes(scanner: Scanner) -> dict[str, int]:
    """Read the number of states of each variable."""
    place = scanner.place
    count = _count(scanner, "the number of variables")
    sizes = {str(n): _count(scanner, "a number of states") for n in range(count)}
    if min(sizes.values(), default=0) < 1:
        raise scanner.file.error(place, "a network needs a variable, and a variable needs a state.")
    if (total := sum(sizes.values())) > MOST_STATES:
        raise scanner.file.error(
            place,
            f"the variables have {rough(total)} states in all, and the limit is {MOST_STATES:,}.",
            LimitError,
        )
    return sizes


def _scope(scanner: Scanner, sizes: dict[str, int]) -> tuple[str, ...]:
    place = scanner.place
    count = _count(scanner, "the size of a scope")
    scope = tuple(str(_count(scanner, "the number of a variable")) for _ in range(count))
    if unknown := [int(name) for name in scope if name not in sizes]:
        raise scanner.file.error(
            place, f"there is no variable {listing(unknown)}; they run from 0 to {len(sizes) - 1}."
        )
    check_axes(scanner.file, scope, place)
    return scope


def _check_graph(
    file: NetworkFile, names: list[str], scopes: list[tuple[str, ...]], places: list[int]
) -> None:
    """Check that the scopes of a BAYES file give each variable one table, without a cycle."""
    advice = "If the tables are mere factors, write MARKOV in place of BAYES."
    owners: dict[str, int] = {}
    for scope, place in zip(scopes, places, strict=True):
        if not scope or scope[-1] in owners:
            raise file.error(place, f"this scope does not end in a child of its own. {advice}")
        owners[scope[-1]] = place
    if lacking := [name for name in names if name not in owners]:
        raise file.error(0, f"the variable {listing(lacking)} has no table. {advice}")
    check_acyclic(file, {scope[-1]: scope[:-1] for scope in scopes}, owners)


def _is_by_pyagrum(file: NetworkFile, is_directed: bool, scopes: list[tuple[str, ...]]) -> bool:
    """Whether the tables are in pyAgrum's order. Refuse a file that leaves this in doubt."""
    if _NAMES_PYAGRUM.search(file.text):
        return True
    if not is_directed:
        return bool(_PYAGRUM_MARKOV.search(file.text))
    if _PYAGRUM_BAYES.fullmatch(file.text):
        return True
    if any(len(scope) > 2 for scope in scopes) and (like := _LIKE_PYAGRUM_BAYES.search(file.text)):
        raise file.error(
            like.start(),
            "this looks like an edited file of pyAgrum's, whose tables are in an order of their "
            "own. If it is, add the line '# written by pyAgrum'. If its tables are in the standard "
            "order, remove the comments from its scopes.",
        )
    return False


def _pyagrum_order(scanner: Scanner, scope: tuple[str, ...], is_directed: bool) -> tuple[str, ...]:
    """The variables of the next table as pyAgrum wrote it, from the slowest to the fastest."""
    if is_directed or len(scope) < 2:
        return (*scope[-2::-1], *scope[-1:])
    comment = _PYAGRUM_ORDER.match(scanner.file.text, scanner.place)
    order = comment[1].replace(",", " ").split() if comment else []
    if sorted(order) != sorted(scope):
        raise scanner.unexpected(f"pyAgrum's comment with the order of {listing(map(int, scope))}")
    return tuple(reversed(order))


def _table(scanner: Scanner, shape: list[int]) -> Floats:
    """Read the count of a table's entries, and then the entries as an array of this shape."""
    file, place = scanner.file, scanner.place
    count = _count(scanner, "the number of entries in a table")
    if count != math.prod(shape):
        raise file.error(
            place, f"expected {rough(math.prod(shape))} entries, but the table declares {count:,}."
        )
    start, words = scanner.place, list[str]()
    while len(words) < count:
        # Whole runs of numbers are taken at once, since a table may have millions.
        most = min(count - len(words), 256)
        run = re.compile(rf"(?:[^\s#c]++\s*+){{1,{most}}}+")
        words += scanner.require(run, "a number").split()
    values = file.numbers(words, start)
    if values.min() < 0:
        raise file.error(
            place, f"this table has the entry {values.min():g}.", NotADistributionError
        )
    return values.reshape(shape)


def _is_conditional(values: Floats) -> bool:
    """Whether each row is a distribution, but for rounding.

    A row whose only entry is 0.99 is not rounded. Evidence has struck out its other entries.
    """
    if improper_row(values):
        return False
    lone_entries = values.max(axis=-1)[np.count_nonzero(values, axis=-1) == 1]
    return bool((abs(lone_entries - 1) < 1e-6).all())


def _largest_gap(tables: list[Floats]) -> float:
    """Return how far from 1 the worst row of the tables with parents sums."""
    gaps = (abs(values.sum(axis=-1) - 1).max() for values in tables if values.ndim > 1)
    return float(max(gaps, default=0))


def _check_not_child_first(file: NetworkFile, tables: list[Floats], is_bayesian: bool) -> None:
    """Refuse tables whose rows sum to 1 far better if the child changes slowest, as in pgmpy."""
    turned = [values.reshape(values.shape[-1], -1).T.reshape(values.shape) for values in tables]
    if all(map(_is_conditional, turned)) and (
        not is_bayesian or _largest_gap(tables) > 100 * _largest_gap(turned) + 1e-12
    ):
        raise file.error(
            0,
            "the tables are conditional only if each child changes slowest, as pgmpy writes them, "
            "but in UAI it changes fastest. Give pgmpy's network itself, or save it as BIF. If the "
            "tables are meant as they stand, write MARKOV in place of BAYES.",
        )
