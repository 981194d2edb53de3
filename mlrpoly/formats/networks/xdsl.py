"""Reads XDSL, the XML format of GeNIe and SMILE.

The `<nodes>` element holds a `<cpt>`, `<deterministic>` or `<noisymax>` for each chance node. In a
table the node's own state changes fastest, and then that of its last parent. pyAgrum writes the
parents the other way round, with the first one fastest, and signs its files `app="aGrUM ..."`.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.files import read_bytes
from mlrpoly.errors import DataError, brief
from mlrpoly.formats.networks.builder import NetworkBuilder, NetworkFile
from mlrpoly.formats.networks.data import NamedTable, NetworkData


class _Element(NamedTuple):
    tag: str
    attributes: dict[str, str]
    children: list[_Element]
    texts: list[str]
    place: int

    @property
    def id(self) -> str:
        return self.attributes.get("id", "")

    @property
    def words(self) -> list[str]:
        return "".join(self.texts).split()

    def find(self, tag: str) -> list[_Element]:
        return [child for child in self.children if child.tag == tag]


def read(path: Path) -> NetworkData:
    """Return the network in an XDSL file, or refuse the first node that is no chance node."""
    # The parser takes the bytes, since XML declares its own encoding. The text has a character for
    # each byte, and serves only to find the line of an error.
    content = read_bytes(path)
    file = NetworkFile(path, content.decode("latin-1").replace("\r\n", " \n").replace("\r", "\n"))
    root, builder = _parse(file, content), NetworkBuilder(file)
    if root.tag != "smile":
        raise file.error(root.place, f"expected the element 'smile', but found {brief(root.tag)}.")
    nodes = _only(file, root, "nodes").children
    for node in nodes:
        _check_kind(file, node)
        labels = [state.id for state in node.find("state")]
        if not all(labels):
            raise file.error(node.place, f"a state of {brief(node.id)} has no id.")
        builder.add_node(node.id, labels, node.place)
    layouts = [genie for part in root.find("extensions") for genie in part.find("genie")]
    by_pyagrum = any(genie.attributes.get("app", "").startswith("aGrUM") for genie in layouts)
    for node in nodes:
        parents = _only(file, node, "parents").words if node.find("parents") else []
        names = [*parents, node.id]
        shape = builder.shape(names, node.place)
        if node.tag == "cpt":
            values = _cpt(builder, node, shape, by_pyagrum)
        elif node.tag == "deterministic":
            values = _deterministic(builder, node, shape)
        else:
            values = _noisy_max(builder, node, shape)
        builder.add_table(names, values, node.place)
    return _with_shown_names(builder.finish(), layouts)


def _parse(file: NetworkFile, content: bytes) -> _Element:
    """Return the root element. Entities are declared in a document type, so that is refused."""
    parser = expat.ParserCreate()
    open_elements = [_Element("", {}, [], [], 0)]
    margin = len(content) - len(content.lstrip())

    def place() -> int:
        return margin + max(0, parser.CurrentByteIndex)

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = _Element(tag, attributes, [], [], place())
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_document_type(*_: object) -> None:
        raise file.error(
            place(), "XDSL has no DOCTYPE, and its entities are never expanded. Remove it."
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda part: open_elements[-1].texts.append(part)
    parser.StartDoctypeDeclHandler = refuse_document_type
    try:
        parser.Parse(content[margin:].rstrip(b"\x1a"), True)
    except expat.ExpatError as error:
        fault = expat.ErrorString(error.code)
        raise file.error(place(), f"the file cannot be read as XML ({fault}).") from None
    except (LookupError, ValueError) as error:
        if isinstance(error, DataError):
            raise
        advice = "Save the file as UTF-8, and declare that."
        raise file.error(0, f"its encoding cannot be read ({error}). {advice}") from None
    return open_elements[0].children[0]


def _only(file: NetworkFile, parent: _Element, tag: str) -> _Element:
    found = parent.find(tag)
    if len(found) != 1:
        owner = brief(parent.id or parent.tag)
        raise file.error(parent.place, f"expected one <{tag}> in {owner}, but found {len(found)}.")
    return found[0]


def _check_kind(file: NetworkFile, node: _Element) -> None:
    if node.tag not in ("cpt", "deterministic", "noisymax"):
        raise file.error(
            node.place,
            f"{brief(node.id)} is a node of the kind {brief(node.tag)}, and only the chance nodes "
            "'cpt', 'deterministic' and 'noisymax' can be read. Remove it, or change its type to "
            "a general chance node.",
        )
    if "dynamic" in node.attributes:
        raise file.error(
            node.place,
            f"{brief(node.id)} is a node of a dynamic network. Unroll the network in GeNIe, and "
            "save the result.",
        )


def _numbers(builder: NetworkBuilder, node: _Element, tag: str, shape: tuple[int, ...]) -> Floats:
    element = _only(builder.file, node, tag)
    values = builder.file.numbers(element.words, element.place)
    return builder.shaped(node.id, values, shape, element.place)


def _cpt(
    builder: NetworkBuilder, node: _Element, shape: tuple[int, ...], by_pyagrum: bool
) -> Floats:
    if not by_pyagrum:
        return _numbers(builder, node, "probabilities", shape)
    written = _numbers(builder, node, "probabilities", (*shape[-2::-1], shape[-1]))
    return np.moveaxis(written.T, 0, -1)


def _deterministic(builder: NetworkBuilder, node: _Element, shape: tuple[int, ...]) -> Floats:
    """The table that gives probability 1 to the resulting state of each case of the parents."""
    element = _only(builder.file, node, "resultingstates")
    results, cases = element.words, math.prod(shape[:-1])
    codes = {state: n for n, state in enumerate(builder.states[node.id])}
    if unknown := [result for result in results if result not in codes]:
        message = f"{brief(node.id)} has no state {brief(unknown[0])}."
        raise builder.file.error(element.place, message)
    if len(results) != cases:
        message = f"expected {cases:,} resulting states, but found {len(results):,}."
        raise builder.file.error(element.place, message)
    builder.reserve(node.id, shape, node.place)
    values = np.zeros((cases, shape[-1]))
    values[np.arange(cases), [codes[result] for result in results]] = 1
    return values.reshape(shape)


def _noisy_max(builder: NetworkBuilder, node: _Element, shape: tuple[int, ...]) -> Floats:
    """Expand a noisy-MAX node, in Díez's parameters, to a table of this shape.

    Each parent, and the leak, draws a state of the node on its own, and the node takes the
    strongest of those draws. Its states are listed from the strongest to the weakest. So the chance
    that the node is no stronger than a state is the product of those chances for all the draws.

    `<strengths>` lists each parent's states by number, from the strongest to the weakest.
    `<parameters>` has a row for each of them in that order, and a last row for the leak.
    """
    *sizes, count = shape
    strengths = _numbers(builder, node, "strengths", (sum(sizes),)) if sizes else np.empty(0)
    rows = _numbers(builder, node, "parameters", (sum(sizes) + 1, count))
    builder.check_rows(node.id, rows, node.place)
    builder.reserve(node.id, shape, node.place)
    tails = rows[:, ::-1].cumsum(axis=1)[:, ::-1]
    no_stronger = tails / tails[:, :1]
    joint, first = no_stronger[-1], 0
    for size in sizes:
        order = strengths[first : first + size]
        if sorted(order) != list(range(size)):
            raise builder.file.error(
                node.place,
                f"the strengths of {brief(node.id)} must number each parent's states from 0, "
                "once each.",
            )
        by_state = no_stronger[first + order.argsort()]
        joint, first = joint[..., None, :] * by_state, first + size
    table: Floats = abs(np.diff(joint, append=0))
    return table


def _with_shown_names(network: NetworkData, layouts: list[_Element]) -> NetworkData:
    """Give the nodes the names that GeNIe shows, unless two would be alike. Then the ids stay."""
    names = {node: node for node in network.states}
    pending = list(layouts)
    while pending:
        container = pending.pop()
        pending += container.find("submodel")
        for node in container.find("node"):
            for name in node.find("name"):
                if node.id in names and name.words:
                    names[node.id] = "".join(name.texts)
    if len(set(names.values())) < len(names):
        return network
    states = {names[node]: labels for node, labels in network.states.items()}
    tables = [NamedTable(tuple(names[n] for n in axes), values) for axes, values in network.tables]
    return NetworkData(states, tables, True)
