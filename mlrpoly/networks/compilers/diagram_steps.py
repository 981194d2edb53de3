"""The inner loop of decision diagrams, written once for plain Python and for Numba.

It is Bryant's apply algorithm on reduced ordered binary decision diagrams, with the operation
if-then-else and an explicit stack, so that it can pause at any point. As in `search_steps.py`, it
uses only indexing and whole numbers, and allocates nothing.

Node 0 is false and node 1 is true. Any other tests the variable of its *level*, and leads to its
*low* child for the state 0 and to its *high* child for the state 1. The same nodes also serve as
zero-suppressed diagrams (Minato), which stand for families of sets. There a variable that a path
skips is absent from the set, node 0 is the empty family, and node 1 holds only the empty set.
"""

from __future__ import annotations

from typing import NamedTuple

from mlrpoly.networks.compilers.search_steps import FINISHED, NEEDS_ROOM, PAUSED, Numbers

# An instruction is an operation and three operands, and puts a node in the next register. An
# operand is the number of a register. Registers 0 and 1 hold the nodes 0 and 1.
CHOOSE = 0
"""(f, g, h): if f then g, else h."""
VARIABLE = 1
"""(level, 0, 0): the function that is the variable at this level, which is no register."""
FAMILY = 2
"""(level, low, high): the sets of `low`, and those of `high` with the level's variable added."""
EXCLUDE = 3
"""(family, f, 0): the sets of a family that do not satisfy the monotone function f."""

# The places in `Machine.counters`.
# They count the nodes, the filled registers, the unfinished calls, and the steps so far.
NODES, REGISTERS, DEPTH, WORK = range(4)

NODE_FIELDS = 4  # the level, the low child, the high child, and the next node of the same bucket
CALL_FIELDS = 6  # three operands, the level, the result for the state 0, and the slot in the memo
NO_LEVEL = 2**31 - 1
"""The level of the nodes 0 and 1, which is below all others."""


class Machine(NamedTuple):
    """The state between two calls of `advance`."""

    counters: Numbers
    program: Numbers
    registers: Numbers
    nodes: Numbers
    buckets: Numbers
    """The unique table: for each hash, the last node that has it."""
    memo: Numbers
    """Three operands and their result, for each hash. A later result overwrites an earlier one."""
    calls: Numbers
    """The stack of unfinished operations."""


def _hash(first: int, second: int, third: int) -> int:
    mixed = first * 12_582_917 + second * 4_256_249 + third * 741_457
    return mixed ^ mixed >> 21


def _node(machine: Machine, level: int, low: int, high: int) -> int:
    """Return the one node with this level and these children."""
    nodes, buckets = machine.nodes, machine.buckets
    bucket = _hash(level, low, high) & (len(buckets) - 1)
    node = buckets[bucket]
    while node:
        at = node * NODE_FIELDS
        if nodes[at + 1] == low and nodes[at + 2] == high and nodes[at] == level:
            return int(node)
        node = nodes[at + 3]
    node = machine.counters[NODES]
    at = node * NODE_FIELDS
    nodes[at], nodes[at + 1], nodes[at + 2], nodes[at + 3] = level, low, high, buckets[bucket]
    buckets[bucket], machine.counters[NODES] = node, node + 1
    return int(node)


def rehash(machine: Machine) -> None:
    """Enter all nodes in a unique table that is empty."""
    nodes, buckets = machine.nodes, machine.buckets
    for node in range(2, machine.counters[NODES]):
        at = node * NODE_FIELDS
        bucket = _hash(nodes[at], nodes[at + 1], nodes[at + 2]) & (len(buckets) - 1)
        nodes[at + 3], buckets[bucket] = buckets[bucket], node


def _child(nodes: Numbers, node: int, level: int, code: int) -> int:
    """Return a function with the variable of this level fixed. No variable above it is left."""
    at = node * NODE_FIELDS
    return int(nodes[at + 1 + code] if nodes[at] == level else node)


def _call(machine: Machine, depth: int, first: int, second: int, third: int) -> int:
    """Return the result of an operation if it is known. Otherwise push it, and return -1.

    A `third` of -1 stands for EXCLUDE, and any other for CHOOSE.
    """
    nodes, memo = machine.nodes, machine.memo
    if third < 0:
        while nodes[second * NODE_FIELDS] < nodes[first * NODE_FIELDS] and first > 1:
            second = nodes[second * NODE_FIELDS + 1]
        if first == 0 or second == 1:
            return 0
        if first == 1 or second == 0:
            return first
        level = nodes[first * NODE_FIELDS]
    else:
        second = 1 if second == first else second
        third = 0 if third == first else third
        if first == 1 or second == third:
            return second
        if first == 0:
            return third
        if second == 1 and third == 0:
            return first
        if second == 1 and third < first:  # OR and AND commute, so each has one spelling
            first, third = third, first
        elif third == 0 and second < first:
            first, second = second, first
        level = min(
            nodes[first * NODE_FIELDS], nodes[second * NODE_FIELDS], nodes[third * NODE_FIELDS]
        )
    slot = 4 * _hash(first, second, third) & (len(memo) - 1)
    if memo[slot] == first and memo[slot + 1] == second and memo[slot + 2] == third:
        return int(memo[slot + 3])
    calls, at = machine.calls, depth * CALL_FIELDS
    calls[at], calls[at + 1], calls[at + 2] = first, second, third
    calls[at + 3], calls[at + 4], calls[at + 5] = level, -1, slot
    return -1


def advance(machine: Machine, most_work: int) -> int:
    """Run the program until the counter WORK reaches `most_work`, and return a status.

    It pauses only just before it starts on a child of the operation on top of the stack, so the
    stack alone says how to go on.
    """
    counters, nodes, calls, memo = machine.counters, machine.nodes, machine.calls, machine.memo
    program, registers = machine.program, machine.registers
    depth, work, status = counters[DEPTH], counters[WORK], FINISHED
    room = (len(nodes) - len(calls)) // NODE_FIELDS  # one step makes up to a node for each call
    while counters[REGISTERS] < len(registers):
        work += 1
        if work > most_work or counters[NODES] >= room:
            status = PAUSED if work > most_work else NEEDS_ROOM
            break
        if depth == 0:
            at = 4 * (counters[REGISTERS] - 2)
            operation, first = program[at], program[at + 1]
            second, third = registers[program[at + 2]], registers[program[at + 3]]
            if operation == VARIABLE:
                result = _node(machine, first, 0, 1)
            elif operation == FAMILY:
                result = _node(machine, first, second, third) if third else second
            else:
                third = third if operation == CHOOSE else -1
                result = _call(machine, 0, registers[first], second, third)
        else:
            at = (depth - 1) * CALL_FIELDS
            level, code, third = calls[at + 3], int(calls[at + 4] >= 0), calls[at + 2]
            first = _child(nodes, calls[at], level, code)
            second = _child(nodes, calls[at + 1], level, code)
            third = third if third < 0 else _child(nodes, third, level, code)
            result = _call(machine, depth, first, second, third)
        if result < 0:
            depth += 1
            continue

        # A result for the state 1 finishes the operation above it, and perhaps those above that.
        while depth and calls[(depth - 1) * CALL_FIELDS + 4] >= 0:
            at = (depth - 1) * CALL_FIELDS
            low, slot = calls[at + 4], calls[at + 5]
            is_needless = result == (0 if calls[at + 2] < 0 else low)
            result = low if is_needless else _node(machine, calls[at + 3], low, result)
            memo[slot], memo[slot + 1], memo[slot + 2] = calls[at], calls[at + 1], calls[at + 2]
            memo[slot + 3] = result
            depth -= 1
        if depth:
            calls[(depth - 1) * CALL_FIELDS + 4] = result
        else:
            registers[counters[REGISTERS]] = result
            counters[REGISTERS] += 1
    counters[DEPTH], counters[WORK] = depth, work
    return status
