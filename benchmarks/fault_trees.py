"""The Aralia fault trees, beside the BDD package oxidd: python -m benchmarks.fault_trees [names]

Both build each tree gate by gate from the same parsed file, on one thread, and give the probability
of its top event. oxidd has no weighted count, so that is a walk over its diagram in Python, and its
time is shown with and without that walk. Each tree of oxidd's runs in a process of its own, which
is ended after a minute. Our minimal cut sets are checked against a count on oxidd's diagram.
"""

import math
import multiprocessing
import sys
from contextlib import suppress
from functools import cache, reduce
from itertools import pairwise
from operator import and_, or_, xor

import pandas as pd
from oxidd.bcdd import BCDDManager

import mlrpoly as mp
from benchmarks.common import data_file, print_machine, print_table, timed
from examples import fault_tree

SECONDS, MOST_SETS = 60, 100_000


def ours(formulas, top, chances):
    event = fault_tree.top_event(formulas, top)
    try:
        return event, event.extension(chances)
    except mp.LimitError:
        return event, math.nan


def diagram(formulas, top):
    """Return oxidd's diagram, its manager and the names of the parts, in depth-first order."""
    manager, names = BCDDManager(2**26, 2**22, 1), []

    def part(name):
        names.append(name)
        return manager.var(manager.add_vars(1)[0])

    def at_least(parts, element):
        reached = [manager.true(), *[manager.false()] * int(element.get("min"))]
        for one in parts:
            reached[1:] = [one.ite(less, same) for less, same in pairwise(reached)]
        return reached[-1]

    gates = {"atleast": at_least, "not": lambda parts, _: ~parts[0]}
    for tag, join in (("and", and_), ("or", or_), ("xor", xor)):
        gates[tag] = lambda parts, _, join=join: reduce(join, parts)
    return fault_tree.top_event(formulas, top, gates, part), manager, names


def probability(root, chances):
    @cache
    def below(node):
        if (children := node.cofactors()) is None:
            return float(node.valid())
        chance = chances[node.node_var()]
        return chance * below(children[0]) + (1 - chance) * below(children[1])

    return below(root)


def count_minimal_sets(root, manager, count):
    """Count the models that lie strictly above no model, with oxidd's own operations."""
    above = root  # the upward closure
    for number in range(count):
        variable = manager.var(number)
        above |= variable & (above & ~variable).exists(variable)
    minimal = root
    for number in range(count):
        variable = manager.var(number)
        minimal &= ~(variable & (above & ~variable).exists(variable))
    return minimal.sat_count(count)


def peer(path, counts_sets, results):
    formulas, top, chances = fault_tree.read(path)
    building, (root, manager, names) = timed(lambda: diagram(formulas, top))
    walking, value = timed(lambda: probability(root, [chances[name] for name in names]))
    results.send((building, building + walking, value))
    results.send(count_minimal_sets(root, manager, len(names)) if counts_sets else "")


def theirs(path, counts_sets):
    """Return oxidd's seconds without and with the walk, its probability, and its count of sets."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=peer, args=(path, counts_sets, sender))
    process.start()
    sender.close()
    found, sets = (math.nan,) * 3, ""
    with suppress(EOFError):
        if receiver.poll(SECONDS):
            found = receiver.recv()
            sets = receiver.recv() if receiver.poll(SECONDS) else ""
    process.kill()
    process.join()
    return *found, sets


def main():
    sys.setrecursionlimit(100_000)
    print_machine()
    published = pd.read_csv(data_file("fault_trees/published.csv"), index_col="tree").probability
    ours(*fault_tree.read(data_file("fault_trees/edfpa14o.xml.gz")))  # loads Numba's kernels
    solved = []

    def rows():
        for name in sys.argv[1:] or published.index:
            path = data_file(f"fault_trees/{name}.xml.gz")
            parsed = fault_tree.read(path)
            seconds, (event, value) = timed(lambda parsed=parsed: ours(*parsed))
            listing, sets = "", ""
            with suppress(mp.LimitError):
                if not math.isnan(value):
                    listing, found = timed(lambda event=event: event.minimal_sets(limit=MOST_SETS))
                    sets = len(found)
            building, whole, their_value, their_sets = theirs(path, sets != "")
            if not math.isnan(value + their_value):
                assert math.isclose(value, their_value, rel_tol=1e-9), name
                assert their_sets in ("", sets), name
                solved.append((seconds, building, whole))
            is_published = math.isclose(value, published[name], rel_tol=1e-5)
            yield (
                name,
                value,
                str(is_published),
                seconds,
                building,
                whole,
                sets,
                their_sets,
                listing,
            )

    header = ["Tree", "Probability", "As published", "Seconds", "oxidd: diagram", "and probability"]
    print_table("Fault trees", [*header, "Cut sets", "by oxidd", "Seconds to list them"], rows())
    totals = ", ".join(f"{sum(column):.1f}" for column in zip(*solved, strict=True))
    print(f"\nSeconds in all, on the {len(solved)} trees that both solve: {totals}")


if __name__ == "__main__":
    main()
