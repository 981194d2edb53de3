"""Reads BIF, the Interchange Format for Bayesian networks (version 0.15), by recursive descent.

A file is a list of `network`, `variable` and `probability` blocks. JavaBayes quotes its names and
leaves out the commas and the bar, while bnlearn writes labels such as `Asy/Patch` and `<10` bare.
A `probability` block has three kinds of entries, of which each overrides those before it here:

    default 0.5, 0.5;           the row of every case that has no other
    table 0.6 0.05 0.4 0.95;    all the cells: the child changes slowest, the last parent fastest
    (yes, low) 0.9, 0.1;        the row of one case of the parents
"""

from __future__ import annotations

import math
import re
from itertools import product
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.errors import brief, listing, suggestion
from mlrpoly.formats.networks.builder import NetworkBuilder, NetworkFile, Scanner
from mlrpoly.formats.networks.data import NetworkData, improper_row

_COMMENT = r"//.*|/\*(?s:.*?)(?:\*/|\Z)"
# JavaBayes takes the escapes of Java's strings. In other text, a backslash stands for itself.
_QUOTED = r"""(?:"(?:[^"\\\n]|\\["\\'0-7bfnrt])*+"|"[^"\n]*")"""
_NAME = re.compile(rf'{_QUOTED}|(?:[^\s{{}}(),;|"/]++|/(?![/*]))++')
_BLOCK = re.compile(r"(?:network|variable|probability)\b")
_TYPE = re.compile(r"type\b")
_DISCRETE = re.compile(r"discrete\b")
_COUNT = re.compile(r"[0-9]{1,18}")
_WHOLE_ENTRY = re.compile(r"(?:table|default)\b")
# A property is free text up to a semicolon outside quotes. A lone quote may stand for inches.
_PROPERTY = re.compile(
    rf'property\b(?:(?:{_QUOTED}|[^;"{{}}]++)*+|[^;\n]*+|(?:"[^"]*"|[^;"{{}}]++)*+);'
)
_NUMBERS = re.compile(rf"(?:[^;/(){{}}]++|{_COMMENT})*+")
_COMMENTS = re.compile(_COMMENT)
# A row without quotes or comments. Large files consist of these, so they are read in one step.
_PLAIN_ROW = re.compile(r'\([^(){};|"/]*+\)[^(){};/]*+;')


class _Entry(NamedTuple):
    kind: str  # "default", "table" or "case"
    case: list[list[str]]
    words: list[str]
    place: int


class _Probability(NamedTuple):
    before_bar: list[list[str]]
    after_bar: list[list[str]]
    entries: list[_Entry]
    place: int


def read(file: NetworkFile) -> NetworkData:
    """Return the network in a BIF file. A table may stand before the variables that it names."""
    scanner, builder, blocks = Scanner(file, _COMMENT), NetworkBuilder(file), []
    while not scanner.at_end:
        place = scanner.place
        keyword = scanner.require(_BLOCK, "'network', 'variable' or 'probability'")
        if keyword == "probability":
            blocks.append(_probability(scanner, place))
        elif keyword == "variable":
            name = " ".join(_names(_phrases(scanner)))
            builder.add_node(name, _states(scanner), place)
        else:
            _phrases(scanner)
            scanner.expect("{")
            _skip_properties(scanner)
            scanner.expect("}")
        scanner.skip(";")
    for block in blocks:
        names = _family(builder, block)
        builder.add_table(names, _table(builder, names, block), block.place)
    return builder.finish()


def _skip_properties(scanner: Scanner) -> None:
    while scanner.take(_PROPERTY):
        pass


def _phrases(scanner: Scanner) -> list[list[str]]:
    """Read a list of names. Return the words between each comma and the next, without quotes."""
    phrases: list[list[str]] = [[]]
    while True:
        if word := scanner.take(_NAME):
            is_quoted = word.startswith('"')
            phrases[-1].append(re.sub(r'\\(["\\])', r"\1", word[1:-1]) if is_quoted else word)
        elif scanner.skip(","):
            phrases.append([])
        else:
            return [phrase for phrase in phrases if phrase]


def _names(phrases: list[list[str]], count: int | None = None) -> list[str]:
    """Take each word as a name, unless the commas divide the list into `count` names.

    pgmpy writes labels with spaces and no quotes, as in `{ very low, high }`.
    """
    if len(phrases) == count:
        return [" ".join(phrase) for phrase in phrases]
    return [word for phrase in phrases for word in phrase]


def _states(scanner: Scanner) -> list[str]:
    """Read the body of a `variable` block, and return its labels."""
    scanner.expect("{")
    _skip_properties(scanner)
    place = scanner.place
    scanner.require(_TYPE, "'type'")
    scanner.require(_DISCRETE, "'discrete', the only type that can be read")
    scanner.expect("[")
    count = int(scanner.require(_COUNT, "the number of states"))
    scanner.expect("]")
    scanner.expect("{")
    states = _names(_phrases(scanner), count)
    scanner.expect("}")
    if len(states) != count:
        raise scanner.file.error(place, f"expected {count:,} states, but found {len(states):,}.")
    scanner.skip(";")
    _skip_properties(scanner)
    scanner.expect("}")
    return states


def _probability(scanner: Scanner, place: int) -> _Probability:
    """Read a `probability` block as it is written, without looking up its names."""
    scanner.expect("(")
    before_bar = _phrases(scanner)
    if not before_bar:
        raise scanner.unexpected("the name of a variable")
    after_bar = _phrases(scanner) if scanner.skip("|") else []
    scanner.expect(")")
    scanner.expect("{")
    entries = []
    while not scanner.skip("}"):
        start = scanner.place
        if row := scanner.take(_PLAIN_ROW):
            labels, _, numbers = row[1:-1].partition(")")
            case = [words for phrase in labels.split(",") if (words := phrase.split())]
            entries.append(_Entry("case", case, numbers.replace(",", " ").split(), start))
        elif not scanner.take(_PROPERTY):
            entries.append(_entry(scanner))
    return _Probability(before_bar, after_bar, entries, place)


def _entry(scanner: Scanner) -> _Entry:
    place = scanner.place
    if scanner.skip("("):
        kind, case = "case", _phrases(scanner)
        scanner.expect(")")
    else:
        kind, case = scanner.require(_WHOLE_ENTRY, "'table', 'default', '(' or '}'"), []
    words = _COMMENTS.sub(" ", scanner.require(_NUMBERS, "numbers")).replace(",", " ").split()
    scanner.expect(";")
    return _Entry(kind, case, words, place)


def _family(builder: NetworkBuilder, block: _Probability) -> list[str]:
    """The names in the heading of a block: the parents, and then the child."""

    def resolved(phrases: list[list[str]]) -> list[str]:
        whole = [" ".join(phrase) for phrase in phrases]
        return whole if all(name in builder.states for name in whole) else _names(phrases)

    child, *parents = resolved(block.before_bar)
    if parents and block.after_bar:
        raise builder.file.error(block.place, "only one variable may stand before the bar.")
    return [*parents, *resolved(block.after_bar), child]


def _table(builder: NetworkBuilder, names: list[str], block: _Probability) -> Floats:
    """Combine a block's entries into an array with an axis for each of `names`, the child last."""
    child, shape = names[-1], builder.shape(names, block.place)
    codes = [{state: n for n, state in enumerate(builder.states[name])} for name in names[:-1]]
    entries: dict[str | tuple[int, ...], _Entry] = {}
    for entry in block.entries:
        key = _case(builder, names, codes, entry) if entry.kind == "case" else entry.kind
        if key in entries:
            raise builder.file.error(entry.place, f"{brief(child)} has this {entry.kind} twice.")
        entries[key] = entry
    table, default = entries.pop("table", None), entries.pop("default", None)
    cases = [key for key in entries if isinstance(key, tuple)]
    listed_rows = _rows(builder, child, [entries[case] for case in cases])
    if table:
        cells = builder.file.numbers(table.words, table.place)
        cells = builder.shaped(child, cells, (shape[-1], *shape[:-1]), table.place)
        values = np.moveaxis(cells, 0, -1).copy()
    elif default:
        builder.reserve(child, shape, block.place)
        values = np.full(shape, _rows(builder, child, [default])[0])
    elif len(cases) == math.prod(shape[:-1]):
        values = np.empty(shape)
    else:
        missing = next(case for case in product(*map(range, shape[:-1])) if case not in entries)
        labels = [builder.states[name][code] for name, code in zip(names, missing, strict=False)]
        lack = f"no row for the case {listing(labels)}" if labels else "no table"
        raise builder.file.error(block.place, f"{brief(child)} has {lack}.")
    for case, row in zip(cases, listed_rows, strict=True):
        values[case] = row
    return values


def _rows(builder: NetworkBuilder, child: str, entries: list[_Entry]) -> Floats:
    """Return the entries' numbers with the shape (entries, states). Each must be a distribution.

    They are converted all at once for speed, and one by one only to find the line of a fault.
    """
    count = len(builder.states[child])
    if entries and all(len(entry.words) == count for entry in entries):
        words = [word for entry in entries for word in entry.words]
        rows = builder.file.numbers(words, entries[0].place).reshape(-1, count)
        if not improper_row(rows):
            return rows
    for entry in entries:
        row = builder.file.numbers(entry.words, entry.place)
        builder.check_rows(child, builder.shaped(child, row, [count], entry.place), entry.place)
    return np.empty((0, count))


def _case(
    builder: NetworkBuilder, names: list[str], codes: list[dict[str, int]], entry: _Entry
) -> tuple[int, ...]:
    """The code of each parent's state in the heading of one row."""
    labels = _names(entry.case, len(codes))
    if len(labels) != len(codes):
        raise builder.file.error(
            entry.place,
            f"expected a state for each of {len(codes)} parents, but found {len(labels):,}.",
        )
    for name, known, label in zip(names, codes, labels, strict=False):
        if label not in known:
            raise builder.file.error(
                entry.place, f"{brief(name)} has no state {brief(label)}.{suggestion(label, known)}"
            )
    return tuple(known[label] for known, label in zip(codes, labels, strict=True))
