"""Reads Hugin's NET language by recursive descent.

A file is a list of `net`, `node` and `potential` blocks, each of which holds attributes of the form
`name = value;`. The `data` of `potential (C | A B)` runs through A slowest and C fastest, and its
parentheses carry no meaning. Only discrete chance nodes with numbers for their tables are read.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.scopes.labels import ordinal
from mlrpoly.base.arrays import Floats
from mlrpoly.errors import brief, listing
from mlrpoly.formats.networks.builder import NetworkBuilder, NetworkFile, Scanner
from mlrpoly.formats.networks.data import NetworkData

_COMMENT = r"%.*"
_STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
_NAME = re.compile(r'[^\s{}();|="%,]+')
_VALUE = re.compile(rf'(?:[^;"%{{}}]++|{_STRING}|{_COMMENT})*+')
_ITEM = re.compile(rf'{_COMMENT}|({_STRING}|[^\s(),"%]+)')
_BLOCK = re.compile(r"(?:net|node|potential|discrete|continuous|decision|utility|function)\b")
_CLASS = re.compile(r"(?:class|instance|temporal)\b")
_KIND = re.compile(r"(?:node|decision|function)\b")


class _Attribute(NamedTuple):
    items: list[str]  # the words and quoted strings of the value, without its parentheses
    place: int


class _Potential(NamedTuple):
    names: list[str]  # the parents, and then the child
    attributes: dict[str, _Attribute]
    place: int


def read(file: NetworkFile) -> NetworkData:
    """Return the network in a NET file. Its variables have the nodes' names, not their labels."""
    scanner, builder, potentials = Scanner(file, _COMMENT), NetworkBuilder(file), []
    while not scanner.at_end:
        place = scanner.place
        if keyword := scanner.take(_CLASS):
            raise file.error(
                place,
                f"the {keyword} {brief(scanner.take(_NAME))} belongs to an object-oriented "
                "network, which cannot be read. Save it as a flat network, without classes.",
            )
        keyword = scanner.require(_BLOCK, "'net', 'node' or 'potential'")
        if keyword == "net":
            _attributes(scanner)
        elif keyword == "potential":
            potentials.append(_potential(scanner, place))
        else:
            name = _node_name(scanner, keyword, place)
            builder.add_node(name, _states(_attributes(scanner)), place)
    for potential in potentials:
        builder.add_table(potential.names, _table(builder, potential), potential.place)
    return builder.finish()


def _node_name(scanner: Scanner, keyword: str, place: int) -> str:
    """Read the rest of a node's heading, and refuse any node but a discrete chance node."""
    kind = keyword
    if keyword in ("discrete", "continuous"):
        second = scanner.require(_KIND, "'node'")
        kind = second if keyword == "discrete" else keyword
    name = scanner.require(_NAME, "the name of a node")
    if kind != "node":
        raise scanner.file.error(
            place,
            f"{brief(name)} is a {kind} node, and only discrete chance nodes can be read. Remove "
            "it, or make it a discrete chance node.",
        )
    return name


def _attributes(scanner: Scanner) -> dict[str, _Attribute]:
    """Read a block in braces, and return its attributes by name."""
    scanner.expect("{")
    attributes = {}
    while not scanner.skip("}"):
        place = scanner.place
        name = scanner.require(_NAME, "an attribute or '}'")
        if name in attributes and name in ("states", "data"):
            raise scanner.file.error(place, f"{name!r} is given twice.")
        scanner.expect("=")
        items = [item for item in _ITEM.findall(scanner.require(_VALUE, "a value")) if item]
        if "=" in items and name != "model_data":
            raise scanner.file.error(place, f"expected ';' after the value of {brief(name)}.")
        scanner.expect(";")
        attributes[name] = _Attribute(items, place)
    return attributes


def _states(attributes: dict[str, _Attribute]) -> list[str]:
    """A node's labels. Its values stand in for them if they are all empty, or if it is numbered."""
    absent = _Attribute([], 0)
    labels = [_unquoted(item) for item in attributes.get("states", absent).items]
    values = attributes.get("state_values", absent).items
    if attributes.get("subtype", absent).items == ["number"] and values:
        return labels if list(map(ordinal, labels)) == list(map(ordinal, values)) else values
    if any(labels):
        return labels
    if attributes.get("subtype", absent).items == ["interval"]:
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    return values or [str(n) for n in range(len(labels))]


def _unquoted(item: str) -> str:
    if not item.startswith('"'):
        return item
    return re.sub(r'\\(["\\n])', lambda found: found[1].replace("n", "\n"), item[1:-1])


def _potential(scanner: Scanner, place: int) -> _Potential:
    scanner.expect("(")
    child, parents = scanner.require(_NAME, "the name of a node"), []
    if other := scanner.take(_NAME):
        raise scanner.file.error(
            place,
            f"{listing([child, other])} share one potential, as in a chain graph, which cannot be "
            "read. Give each node a potential of its own.",
        )
    if scanner.skip("|"):
        while parent := scanner.take(_NAME):
            parents.append(parent)
    scanner.expect(")")
    return _Potential([*parents, child], _attributes(scanner), place)


def _table(builder: NetworkBuilder, potential: _Potential) -> Floats:
    """Return a potential's array, with an axis for each parent and then one for the child.

    As in Hugin, a potential without data is uniform, and each row is scaled to sum to 1.
    """
    names, attributes, place = potential
    child, shape = names[-1], builder.shape(names, place)
    if (model := attributes.get("model_data")) and model.items:
        raise builder.file.error(
            model.place,
            f"the table of {brief(child)} is given by expressions, which cannot be evaluated. "
            "Generate the table in Hugin, and save its numbers as data, without model_data.",
        )
    if "data" not in attributes:
        if unknown := [name for name in attributes if not name.startswith(("model_", "HR_"))]:
            raise builder.file.error(place, f"{brief(child)} has {listing(unknown)}, but no data.")
        builder.reserve(child, shape, place)
        return np.full(shape, 1 / shape[-1])
    items, place = attributes["data"]
    values = builder.shaped(child, builder.file.numbers(items, place), shape, place)
    with np.errstate(over="ignore"):
        sums = values.sum(axis=-1, keepdims=True)
    if values.min() < 0 or not sums.all():
        return values  # these are no weights, and the builder says why
    return np.where(abs(sums - 1) < 1e-12, values, values / sums)  # which keeps every digit
