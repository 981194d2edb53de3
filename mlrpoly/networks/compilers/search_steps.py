"""The inner loop of the search, written once for plain Python and for Numba.

It uses nothing but indexing and whole numbers, so it runs as it stands, and Numba compiles the same
source. It allocates nothing: when it lacks room, or meets a residual that has not been worked out,
it returns a status, and `search.py` calls it again once that is mended. That module describes the
algorithm.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

Numbers: TypeAlias = Any
"""An array of whole numbers, from the standard module `array`."""

# What `advance` returns.
FINISHED, PAUSED, NEEDS_ROOM, NEEDS_RESIDUAL = range(4)
# What `_propagate` returns, besides NEEDS_RESIDUAL.
_CONSISTENT, _CONFLICT = 4, 5

# The places in `Workspace.counters`. The first six count the frames below the top one, and how much
# of the store and the trail is in use. STAMP numbers the scans. RESULT is the circuit's output, and
# ASKED and ASKED_AXIS name a move between residuals that is not known yet.
DEPTH, NODES, EDGES, KEY_WORDS, ENTRIES, TRAIL, WORK, STAMP, RESULT, ASKED, ASKED_AXIS = range(11)
N_COUNTERS = 11

# The fields of a residual, in `ResidualTable.fields`. READS has a bit for each axis that still has
# an effect, IS_OPEN marks a gate whose output is unset, and URGENCY is a score for branching.
# `search.py` explains the others.
READS, IS_OPEN, FORCED_AXIS, FORCED_CODE, LEAF, MOVES, URGENCY = range(7)
RESIDUAL_FIELDS = 8

# The fields of a frame. A frame is a component whose variable is being given each state in turn.
(
    _COMPONENT,  # where the component starts in the arena
    _VARIABLE,
    _CODE,  # the state that is being tried
    _TRAIL_MARK,  # the length of the trail before this frame set anything
    _FIRST_EDGE,  # where the frame's finished branches start, in `Workspace.branches`
    _LAST_EDGE,
    _FIRST_PART,  # where the parts that are left under this state start in the arena
    _NEXT_PART,  # the next of them to compile, or -1 before the state has been set
    TOP,  # where they end
    _LOCAL,  # the node of what the state has settled: its leaves, and the variables it freed
    _PARTS,  # the node of the product of the parts that are compiled so far
    _HASH,
) = range(12)
FRAME_FIELDS = 12

UNSET = -1
_MASK = 2**31 - 1


class Incidence(NamedTuple):
    """Which factor holds which variable. A gate is numbered after all the factors that read it."""

    one: int
    """The node of the constant 1. That of 0 comes next."""
    sizes: Numbers
    first_leaf: Numbers
    """For each variable, the leaf of its first state, or -1 if it is hidden."""
    free_node: Numbers
    """For each variable, the node of the sum over its states, or -1 if a gate determines it."""
    use_starts: Numbers
    """For each variable, where its uses start in `use_factors` and `use_axes`."""
    use_factors: Numbers
    use_axes: Numbers
    axis_starts: Numbers
    """For each factor, where its variables start in `axes`. A gate's output is the last."""
    axes: Numbers
    initial: Numbers
    """For each factor, its residual while none of its variables is set."""


class ResidualTable(NamedTuple):
    """What is left of the factors once some variables are set. `search.py` describes it."""

    fields: Numbers
    moves: Numbers


class Workspace(NamedTuple):
    """The state of the search between two calls of `advance`."""

    counters: Numbers
    codes: Numbers
    """For each variable, its state, or UNSET."""
    residual: Numbers
    """For each factor, what is left of it."""
    trail: Numbers
    """Pairs to undo: a factor and its earlier residual, or `~variable` and 0."""
    frames: Numbers
    arena: Numbers
    """A stack of components, each its two lengths, its factors and its variables, in order."""
    branches: Numbers
    """A stack of the pairs of nodes that the open frames will add up."""
    seen: Numbers
    """For each variable, the stamp of the last scan that found a factor reading it."""
    scratch: Numbers
    """For each variable: the first factor that reads it, or its score for branching."""
    parent: Numbers
    """For each factor, its parent in the union-find forest of a scan, or -1 if it is gone."""
    cursors: Numbers
    """For each factor that heads a part, where its next factor and its next variable go."""


class Store(NamedTuple):
    """The circuit so far, and the cache. A node is a sum of edges, and an edge a product of two."""

    ends: Numbers
    """The edges of node n are those from ends[n] to ends[n + 1]."""
    left: Numbers
    right: Numbers
    height: Numbers
    keys: Numbers
    """The cached components, each as its length, its node and then its key."""
    slots: Numbers
    """An open hash table of pairs: a hash, and a place in `keys` or `~node` for a product."""


def advance(
    graph: Incidence,
    residuals: ResidualTable,
    space: Workspace,
    store: Store,
    priority: Numbers,
    by_counts: int,
    most_work: int,
) -> int:
    """Search on until the counter WORK reaches `most_work`, and return a status.

    The variable to branch on is the one with the highest `priority` or, with `by_counts`, the one
    that the most nearly settled factors read. Frame 0 holds all the factors, and sets no variable.
    """
    counters, frames, arena = space.counters, space.frames, space.arena
    zero = graph.one + 1
    while counters[WORK] < most_work:
        frame = counters[DEPTH] * FRAME_FIELDS
        if not _has_room(graph, space, store, frame):
            return NEEDS_ROOM
        variable, part = frames[frame + _VARIABLE], frames[frame + _NEXT_PART]

        if part < 0:  # set the variable to its next state, and split what is left
            status = _propagate(graph, residuals, space, variable, frames[frame + _CODE])
            if status == NEEDS_RESIDUAL:
                undo(space, frames[frame + _TRAIL_MARK])
                return status
            frames[frame + _NEXT_PART] = frames[frame + TOP] = frames[frame + _FIRST_PART]
            frames[frame + _PARTS] = zero if status == _CONFLICT else graph.one
            if status == _CONSISTENT:
                _split(graph, residuals, space, store, frame)

        elif part < frames[frame + TOP] and frames[frame + _PARTS] != zero:  # take the next part
            frames[frame + _NEXT_PART] = part + 2 + arena[part] + arena[part + 1]
            hashed = _write_key(graph, residuals, space, store, part)
            node = _cached(space, store, hashed)
            if node >= 0:
                _multiply_parts(graph, space, store, frame, node)
            else:
                chosen = _choose(graph, residuals, space, part, priority, by_counts)
                counters[DEPTH] += 1
                open_frame(space, part, chosen, frames[frame + TOP], frames[frame + _LAST_EDGE])
                frames[frame + FRAME_FIELDS + _HASH] = hashed

        else:  # this state is done
            undo(space, frames[frame + _TRAIL_MARK])
            if frames[frame + _PARTS] != zero:
                space.branches[frames[frame + _LAST_EDGE]] = frames[frame + _LOCAL]
                space.branches[frames[frame + _LAST_EDGE] + 1] = frames[frame + _PARTS]
                frames[frame + _LAST_EDGE] += 2
            frames[frame + _CODE] += 1
            frames[frame + _NEXT_PART] = -1
            if variable < 0:
                counters[RESULT] = _sum_of_branches(graph, space, store, frame)
                return FINISHED
            if frames[frame + _CODE] == graph.sizes[variable]:
                node = _sum_of_branches(graph, space, store, frame)
                _write_key(graph, residuals, space, store, frames[frame + _COMPONENT])
                _remember(space, store, frames[frame + _HASH], node)
                counters[DEPTH] -= 1
                _multiply_parts(graph, space, store, frame - FRAME_FIELDS, node)
    return PAUSED


def open_frame(space: Workspace, component: int, variable: int, top: int, first_edge: int) -> None:
    """Fill the frame at the current depth. The arena is free from `top` on."""
    frames, frame = space.frames, space.counters[DEPTH] * FRAME_FIELDS
    frames[frame + _COMPONENT], frames[frame + _VARIABLE] = component, variable
    frames[frame + _CODE], frames[frame + _NEXT_PART] = 0, -1
    frames[frame + _TRAIL_MARK] = space.counters[TRAIL]
    frames[frame + _FIRST_EDGE] = frames[frame + _LAST_EDGE] = first_edge
    frames[frame + _FIRST_PART] = frames[frame + TOP] = top


def margin(graph: Incidence) -> int:
    """Return a bound on what one step adds to any of the arrays that grow."""
    return 4 * (len(graph.initial) + len(graph.sizes)) + graph.one + 8


def _has_room(graph: Incidence, space: Workspace, store: Store, frame: int) -> bool:
    """Return whether one more step fits in every array that grows."""
    counters, spare = space.counters, margin(graph)
    return bool(
        space.frames[frame + TOP] + spare < len(space.arena)
        and counters[NODES] + spare < len(store.ends)
        and counters[EDGES] + spare + len(space.branches) < len(store.left)
        and counters[KEY_WORDS] + spare < len(store.keys)
        and 3 * (counters[ENTRIES] + spare) < len(store.slots)
    )


# Propagation


def _propagate(
    graph: Incidence, residuals: ResidualTable, space: Workspace, variable: int, code: int
) -> int:
    """Set a variable, and then every variable that some factor leaves only one state.

    The trail is also the queue: each factor that changed is looked at again. With no variable, all
    factors are put on it.
    """
    counters, trail, residual = space.counters, space.trail, space.residual
    fields, moves, codes = residuals.fields, residuals.moves, space.codes
    use_starts, use_factors, use_axes = graph.use_starts, graph.use_factors, graph.use_axes
    head = tail = counters[TRAIL]
    if variable < 0:
        for factor in range(len(residual)):
            trail[tail], trail[tail + 1] = factor, residual[factor]
            tail += 2
    status = _CONSISTENT
    while status == _CONSISTENT and (variable >= 0 or head < tail):
        if variable < 0:
            factor = trail[head]
            head += 2
            if factor >= 0:
                at = residual[factor] * RESIDUAL_FIELDS
                if fields[at + FORCED_AXIS] >= 0:
                    variable = graph.axes[graph.axis_starts[factor] + fields[at + FORCED_AXIS]]
                    code = fields[at + FORCED_CODE]
                elif fields[at + LEAF] == graph.one + 1:
                    status = _CONFLICT
            continue
        codes[variable], trail[tail] = code, ~variable
        tail += 2
        for use in range(use_starts[variable], use_starts[variable + 1]):
            factor, axis = use_factors[use], use_axes[use]
            before = residual[factor]
            if fields[before * RESIDUAL_FIELDS + READS] >> axis & 1:
                row = moves[fields[before * RESIDUAL_FIELDS + MOVES] + axis]
                if row < 0:
                    counters[ASKED], counters[ASKED_AXIS], status = before, axis, NEEDS_RESIDUAL
                    break
                residual[factor] = after = moves[row + code]
                trail[tail], trail[tail + 1] = factor, before
                tail += 2
                if fields[after * RESIDUAL_FIELDS + LEAF] == graph.one + 1:
                    status = _CONFLICT
                    break
        variable = -1
    counters[WORK] += 16 + (tail - counters[TRAIL]) // 2
    counters[TRAIL] = tail
    return status


def undo(space: Workspace, mark: int) -> None:
    """Take back all that was set since the trail had this length."""
    trail, codes, residual = space.trail, space.codes, space.residual
    for place in range(space.counters[TRAIL] - 2, mark - 2, -2):
        if trail[place] < 0:
            codes[~trail[place]] = UNSET
        else:
            residual[trail[place]] = trail[place + 1]
    space.counters[TRAIL] = mark


# Components


def _root(parent: Numbers, factor: int) -> int:
    while parent[factor] != factor:
        parent[factor] = parent[parent[factor]]
        factor = parent[factor]
    return factor


def _split(
    graph: Incidence, residuals: ResidualTable, space: Workspace, store: Store, frame: int
) -> None:
    """Put the independent parts of a frame's component on the arena, and make its node _LOCAL.

    A factor that has become a number gives its leaf, and a gate that nothing reads is dropped.
    """
    frames, arena, parent, cursors = space.frames, space.arena, space.parent, space.cursors
    seen, reader, residual, fields = space.seen, space.scratch, space.residual, residuals.fields
    axes, axis_starts = graph.axes, graph.axis_starts
    space.counters[STAMP] += 1
    stamp, local, start = space.counters[STAMP], graph.one, frames[frame + _COMPONENT] + 2
    middle = start + arena[start - 2]
    stop = middle + arena[start - 1]
    space.counters[WORK] += stop - start

    # Join the factors that read one variable. Each part is headed by its first factor.
    for place in range(start, middle):
        factor = arena[place]
        at = residual[factor] * RESIDUAL_FIELDS
        reads, parent[factor] = fields[at + READS], -1
        if reads == 0:
            local = _product(graph, space, store, local, fields[at + LEAF])
        elif not fields[at + IS_OPEN] or seen[axes[axis_starts[factor + 1] - 1]] == stamp:
            parent[factor] = head = factor
            cursors[2 * factor] = cursors[2 * factor + 1] = 0
            axis = axis_starts[factor]
            while reads:
                if reads & 1:
                    variable = axes[axis]
                    if seen[variable] != stamp:
                        seen[variable], reader[variable] = stamp, factor
                    else:
                        other = _root(parent, reader[variable])
                        parent[max(head, other)] = min(head, other)
                        head = min(head, other)
                reads, axis = reads >> 1, axis + 1

    # Count the factors and the variables of each part. The other variables are set, or free.
    for place in range(start, middle):
        factor = arena[place]
        if parent[factor] >= 0:
            parent[factor] = parent[parent[factor]]
            cursors[2 * parent[factor]] += 1
    run = graph.one  # neighbouring free variables are multiplied first, since such runs recur
    for place in range(middle, stop):
        variable = arena[place]
        if seen[variable] != stamp and space.codes[variable] == UNSET:
            run = _product(graph, space, store, run, graph.free_node[variable])
            continue
        if run != graph.one:
            local, run = _product(graph, space, store, local, run), graph.one
        if seen[variable] == stamp:
            cursors[2 * parent[reader[variable]] + 1] += 1
        elif graph.first_leaf[variable] >= 0:
            leaf = graph.first_leaf[variable] + space.codes[variable]
            local = _product(graph, space, store, local, leaf)
    frames[frame + _LOCAL] = _product(graph, space, store, local, run)

    top = frames[frame + TOP]
    for place in range(start, middle):
        factor = arena[place]
        head = parent[factor]
        if head == factor:
            arena[top], arena[top + 1] = cursors[2 * head], cursors[2 * head + 1]
            cursors[2 * head], cursors[2 * head + 1] = top + 2, top + 2 + arena[top]
            top += 2 + arena[top] + arena[top + 1]
        if head >= 0:
            arena[cursors[2 * head]] = factor
            cursors[2 * head] += 1
    for place in range(middle, stop):
        variable = arena[place]
        if seen[variable] == stamp:
            cursor = 2 * parent[reader[variable]] + 1
            arena[cursors[cursor]] = variable
            cursors[cursor] += 1
    frames[frame + TOP] = top


def _choose(
    graph: Incidence,
    residuals: ResidualTable,
    space: Workspace,
    component: int,
    priority: Numbers,
    by_counts: int,
) -> int:
    """Return the variable of a component on which to branch."""
    arena, seen, score, fields = space.arena, space.seen, space.scratch, residuals.fields
    space.counters[STAMP] += 1
    stamp, best, best_score = space.counters[STAMP], -1, -1
    for place in range(component + 2, component + 2 + arena[component]):
        factor = arena[place]
        at, axis = space.residual[factor] * RESIDUAL_FIELDS, graph.axis_starts[factor]
        reads, gain = fields[at + READS], fields[at + URGENCY] * by_counts
        while reads:
            if reads & 1:
                variable = graph.axes[axis]
                if seen[variable] != stamp:
                    seen[variable], score[variable] = stamp, priority[variable]
                score[variable] += gain
                if score[variable] > best_score:
                    best, best_score = variable, score[variable]
            reads, axis = reads >> 1, axis + 1
    return best


# The cache


def _write_key(
    graph: Incidence, residuals: ResidualTable, space: Workspace, store: Store, component: int
) -> int:
    """Write a component's key at the end of `store.keys`, and return its hash.

    The key lists each factor with its residual. It leaves out the untouched gates. A gate is there
    only if another factor reads it, so the listed factors already imply them.
    """
    arena, keys, residual, initial = space.arena, store.keys, space.residual, graph.initial
    start = space.counters[KEY_WORDS]
    end, hashed = start + 2, 0
    for place in range(component + 2, component + 2 + arena[component]):
        factor = arena[place]
        left = residual[factor]
        if left != initial[factor] or not residuals.fields[left * RESIDUAL_FIELDS + IS_OPEN]:
            keys[end] = word = factor << 7 | min(left, 127)
            end += 1
            if left >= 127:  # the first residuals are the commonest, and share the factor's word
                keys[end] = left
                end += 1
            hashed = ((hashed ^ hashed >> 15) * 1_000_003 + word + left) & _MASK
    keys[start] = end - start
    return hashed


def _slot(slots: Numbers, hashed: int) -> int:
    return (hashed * 1_640_531_527 >> 20) & (len(slots) - 2)


def _cached(space: Workspace, store: Store, hashed: int) -> int:
    """Return the node of the key that was just written, or -1. Whole keys are compared."""
    keys, slots, start = store.keys, store.slots, space.counters[KEY_WORDS]
    slot, length = _slot(slots, hashed), keys[start]
    while slots[slot + 1]:
        other = slots[slot + 1]
        if slots[slot] == hashed and other > 0 and keys[other] == length:
            word = 2
            while word < length and keys[other + word] == keys[start + word]:
                word += 1
            if word == length:
                return int(keys[other + 1])
        slot = (slot + 2) & (len(slots) - 1)
    return -1


def _insert(slots: Numbers, hashed: int, entry: int) -> None:
    slot = _slot(slots, hashed)
    while slots[slot + 1]:
        slot = (slot + 2) & (len(slots) - 1)
    slots[slot], slots[slot + 1] = hashed, entry


def rehash(old: Numbers, new: Numbers) -> None:
    """Move the entries of a hash table into a larger one."""
    for slot in range(0, len(old), 2):
        if old[slot + 1]:
            _insert(new, old[slot], old[slot + 1])


def _remember(space: Workspace, store: Store, hashed: int, node: int) -> None:
    """Keep the key that was just written, with its node."""
    start = space.counters[KEY_WORDS]
    store.keys[start + 1] = node
    _insert(store.slots, hashed, start)
    space.counters[KEY_WORDS] += store.keys[start]
    space.counters[ENTRIES] += 1


# The circuit


def add_edge(space: Workspace, store: Store, first: int, second: int) -> None:
    """Add an edge to the node that is being made."""
    edge, node = space.counters[EDGES], space.counters[NODES]
    store.left[edge], store.right[edge], store.ends[node + 1] = first, second, edge + 1
    store.height[node] = max(store.height[node], store.height[first] + 1, store.height[second] + 1)
    space.counters[EDGES] += 1


def _product(graph: Incidence, space: Workspace, store: Store, first: int, second: int) -> int:
    """Return the node of a product. Equal products are one node."""
    if first == graph.one:
        return second
    if second == graph.one:
        return first
    slots, hashed = store.slots, (first * 1_000_003 + second) & _MASK
    slot = _slot(slots, hashed)
    while slots[slot + 1]:
        if slots[slot] == hashed and slots[slot + 1] < 0:
            edge = store.ends[~slots[slot + 1]]
            if store.left[edge] == first and store.right[edge] == second:
                return int(~slots[slot + 1])
        slot = (slot + 2) & (len(slots) - 1)
    node = space.counters[NODES]
    slots[slot], slots[slot + 1] = hashed, ~node
    add_edge(space, store, first, second)
    space.counters[NODES] += 1
    space.counters[ENTRIES] += 1
    return int(node)


def _multiply_parts(
    graph: Incidence, space: Workspace, store: Store, frame: int, node: int
) -> None:
    """Multiply the product of a frame's finished parts by one more."""
    if node != graph.one + 1:
        node = _product(graph, space, store, space.frames[frame + _PARTS], node)
    space.frames[frame + _PARTS] = node


def _sum_of_branches(graph: Incidence, space: Workspace, store: Store, frame: int) -> int:
    """Return the node that adds up the branches of a frame."""
    first, last = space.frames[frame + _FIRST_EDGE], space.frames[frame + _LAST_EDGE]
    if first == last:
        return graph.one + 1
    for place in range(first, last, 2):
        add_edge(space, store, space.branches[place], space.branches[place + 1])
    space.counters[NODES] += 1
    return int(space.counters[NODES] - 1)
