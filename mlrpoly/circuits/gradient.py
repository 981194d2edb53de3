"""The backward pass of a circuit, built as more layers of it (reverse-mode differentiation).

The result is an ordinary circuit whose outputs are derivatives. So the kernels that evaluate a
circuit also give its gradient, and no back end needs a backward pass of its own.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.circuits.circuit import BLOCKS, MATRIX, PRODUCTS, RESCALE, Circuit


class _Uses(NamedTuple):
    """Edges that read the nodes `targets`. Each adds exp(log_weight)·above·other to a derivative.

    `above` is the node of the derivative by the edge's own sum, and `others` the edge's other side.
    """

    targets: Integers
    log_weights: Floats
    above: Integers
    others: Integers


def differentiated(
    forward: Circuit, leaves: slice = slice(None), *, with_outputs: bool = False
) -> Circuit:
    """Return a circuit whose outputs are the derivatives of the first output by some leaves.

    The layers are visited from the last to the first. When a layer's turn comes, all the uses of
    its nodes are known. They are added up, and passed on to the layers that it reads.

    Where the forward pass rescales, so does this one. Each variable's derivatives then share an
    unknown factor. With `with_outputs`, they are followed by the forward circuit's own outputs, and
    then the new flags.
    """
    circuit, starts = forward.copy(), np.array(forward.starts)
    waiting: dict[int, list[_Uses]] = defaultdict(list)  # by the targets' layer; -1 for leaves

    # Only the layers above those leaves have a part in their derivatives.
    is_needed = np.zeros(forward.starts[-1], bool)
    is_needed[: forward.one][leaves] = True
    for span, layer in forward.spans():
        is_needed[span] = is_needed[layer.left].any() or is_needed[layer.right].any()

    def plain(targets: Integers, above: Integers) -> _Uses:
        return _Uses(targets, np.zeros(len(targets)), above, np.full_like(targets, circuit.one))

    def summed(parts: list[_Uses], start: int, stop: int) -> Integers:
        """Add the nodes of the derivatives by the nodes from `start` to `stop`."""
        uses = (
            parts[0] if len(parts) == 1 else _Uses(*map(np.concatenate, zip(*parts, strict=True)))
        )
        is_plain = uses.others == circuit.one
        if not is_plain.all() and np.count_nonzero(is_plain) > 2 * (stop - start):
            # Edges without a product are far cheaper in a layer of their own.
            sums = summed([_Uses._make(column[is_plain] for column in uses)], start, stop)
            used = np.flatnonzero(sums != circuit.zero).astype(np.int32)
            rest = _Uses._make(column[~is_plain] for column in uses)
            return summed([rest, plain(used + start, sums[used])], start, stop)
        order = uses.targets.argsort(kind="stable")
        counts = np.bincount(uses.targets - start, minlength=stop - start)
        return circuit.sums(counts, uses.log_weights[order], uses.above[order], uses.others[order])

    def send(uses: _Uses) -> None:
        """File each use under the layer of its target. Those that are not needed are dropped."""
        owners = starts.searchsorted(uses.targets, "right") - 1
        owners[~is_needed[uses.targets] | (uses.above == circuit.zero)] = -2
        order = owners.argsort(kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if (owner := int(owners[places[0]])) == -2:
                continue
            part = uses if len(places) == len(owners) else _Uses._make(c[places] for c in uses)
            if owner < 0:  # added up now, or all that they read would be kept to the end
                low, high = int(part.targets.min()), int(part.targets.max()) + 1
                above = summed([part], low, high)
                used = np.flatnonzero(above != circuit.zero).astype(np.int32)
                part = plain(used + low, above[used])
            waiting[owner].append(part)

    send(plain(forward.outputs[:1], np.array([circuit.one], np.int32)))
    for number, (span, layer) in reversed(list(enumerate(forward.spans()))):
        if number not in waiting:
            continue
        above, weights = summed(waiting.pop(number), span.start, span.stop), layer.log_weights
        if layer.kind == MATRIX:
            send(plain(layer.left, circuit.matrix(weights.T, above)))
            continue
        if layer.kind == BLOCKS and weights.shape[1] == 1 and len(layer.right):
            above, weights = above.repeat(weights.shape[2]), weights.ravel()
        elif layer.kind == BLOCKS:
            groups = above.reshape(weights.shape[:2])
            above = circuit.blocks(weights.swapaxes(1, 2), groups).ravel()
            weights = np.zeros(len(above))
        elif layer.kind == RESCALE:
            send(plain(layer.left, circuit.rescaled(above[:-2])))
            continue
        elif layer.kind == PRODUCTS:
            weights = np.zeros(layer.size)
        else:
            above = above.repeat(np.diff(layer.ends))
        if len(layer.right):
            send(_Uses(layer.left, weights, above, layer.right))
            send(_Uses(layer.right, weights, above, layer.left))
        else:
            send(_Uses(layer.left, weights, above, np.full_like(above, circuit.one)))
    nothing = np.full(circuit.one, circuit.zero, np.int32)
    outputs = (summed(waiting[-1], 0, circuit.one) if waiting[-1] else nothing)[leaves]
    if with_outputs:
        flags = circuit.scales_and_flags()[1]
        outputs = np.concatenate([outputs, forward.outputs, flags[flags >= forward.starts[-1]]])
    return circuit.pruned(outputs)
