"""Read a fault tree in the Open-PSA format, and analyse it.

    python examples/fault_tree.py [path of a .xml or .xml.gz file]

It prints the probability of the top event, the most important parts, and the minimal cut sets.
"""

import gzip
import sys
from functools import cache, reduce
from operator import xor
from pathlib import Path
from xml.etree import ElementTree

import mlrpoly as mp

GATES = {
    "and": lambda parts, _: mp.all_of(parts),
    "or": lambda parts, _: mp.any_of(parts),
    "atleast": lambda parts, element: mp.at_least(int(element.get("min")), parts),
    "xor": lambda parts, _: reduce(xor, parts),
    "not": lambda parts, _: ~parts[0],
}


def read(path):
    """Return the formula of each gate, the name of the top gate, and each part's chance to fail."""
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rb") as file:
        root = ElementTree.parse(file).getroot()
    formulas = {gate.get("name"): gate[-1] for gate in root.iter("define-gate")}
    [top] = formulas.keys() - {gate.get("name") for gate in root.iter("gate")}
    parts = root.iter("define-basic-event")
    return (
        formulas,
        top,
        {part.get("name"): float(part.find("float").get("value")) for part in parts},
    )


def top_event(formulas, top, gates=GATES, part=lambda name: mp.indicator(name, 1)):
    """Build the event gate by gate. A gate that several others read is built once."""

    @cache
    def named(name):
        return built(formulas[name]) if name in formulas else part(name)

    def built(element):
        if element.tag in ("gate", "basic-event", "event"):
            return named(element.get("name"))
        return gates[element.tag]([built(child) for child in element], element)

    return named(top)


def main(path):
    formulas, top, chances = read(path)
    failure = top_event(formulas, top)
    print(f"P({top}) = {failure.extension(chances):.6g}")

    print("Birnbaum importance, which is how much a part's failure raises that probability:")
    importances = failure.gradient(chances)
    for name in sorted(importances, key=importances.get, reverse=True)[:5]:
        print(f"    {name}: {importances[name]:.4g}")

    try:
        cut_sets = failure.minimal_sets()
        print(f"{len(cut_sets):,} minimal cut sets, smallest first:")
    except mp.LimitError as error:
        cut_sets = error.best
        print("There are too many minimal cut sets to list. The smallest are:")
    for names in cut_sets[:10]:
        print("   ", ", ".join(sorted(names)))


if __name__ == "__main__":
    given = [argument for argument in sys.argv[1:] if argument.endswith((".xml", ".xml.gz"))]
    main(given[0] if given else Path(__file__).with_name("cooling.xml"))
