"""The file format of `save` and `load`. docs/files.md describes it.

Every count comes from the length of what the file really holds, so no declared size allocates.
"""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Callable, Iterator
from dataclasses import asdict, fields
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form
from mlrpoly.algebra.numbers.coefficients import Coefficient
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, with_declared_order
from mlrpoly.base.arrays import Array
from mlrpoly.base.files import read_bytes, write_whole
from mlrpoly.errors import DataError, LimitError
from mlrpoly.formats import flat, nested
from mlrpoly.formats.json_numbers import decode_number, encode_number, require
from mlrpoly.formats.recipes import read_recipe
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report

VERSION = 3
"""The newest that can be read. A file gets the lowest version that holds its model."""
MAGIC = b"\x89MLRPOLY"
_PREFIX = struct.Struct("<8sIQQ")  # magic, version, the bytes of the header and of the arrays
_DIGEST = 32
_ARRAYS = {
    "degrees": ("u1", "u2", "u4"),
    "entries": ("u1", "u2", "u4"),
    "is_float": ("u1",),
    "floats": ("f8",),
}


class _Layout(NamedTuple):
    version: int
    structure: Callable[[Any], flat.Structure]
    read: Callable[[Scope, Array, Array, flat.Numbers, int | None], Form]


_LAYOUTS = {
    "expanded": _Layout(1, flat.expanded_structure, flat.read_expanded),
    "factored": _Layout(1, flat.factored_structure, flat.read_factored),
    "nested": _Layout(2, nested.nested_structure, nested.read_nested),
}


class Model(NamedTuple):
    terms: Form
    is_distribution: bool
    report: Report | None
    recipe: Recipe | None = None
    origin: Form | None = None
    """The terms as they were learned, where those differ from `terms`. They have the same scope."""


def write(path: Path, model: Model) -> None:
    """Write the model, in the lowest version of the format that holds it."""
    terms = model.terms
    entry, body, version = _encoded(terms)
    header = {
        "kind": "distribution" if model.is_distribution else "polynomial",
        "form": entry["form"],
        "variables": [_variable_entry(variable) for variable in terms.scope],
        **entry,
        "report": model.report and asdict(model.report),
    }
    if any(v._ordered or v.means or v.quantiles for v in terms.scope):
        version = max(version, 2)
    if model.recipe:
        header["recipe"], version = vars(model.recipe), 3
    if model.origin is not None:
        entry, more, _ = _encoded(model.origin)
        header["origin"], version = entry | {"offset": len(body)}, 3
        body += more
    write_whole(path, pack(header, body, version))


def _encoded(terms: Form) -> tuple[dict[str, Any], bytes, int]:
    """Return the header's entries for some terms, their arrays, and the version that they need."""
    layout, numbers = by_form(_LAYOUTS, terms), list(terms.numbers())
    degrees, entries = layout.structure(terms)
    is_float = np.array([type(number) is float for number in numbers], bool)
    arrays = {
        "degrees": _smallest(degrees),
        "entries": _smallest(entries),
        "is_float": np.packbits(is_float),
        "floats": np.array([number for number in numbers if type(number) is float], "<f8"),
    }
    entry = {
        "form": terms.form,
        "arrays": {name: [array.dtype.str[1:], len(array)] for name, array in arrays.items()},
        "numbers": [encode_number(number) for number in numbers if type(number) is not float],
    }
    symbols = (s for number in numbers for s in getattr(number, "free_symbols", ()))
    has_parameters = terms.is_symbolic() and any(hasattr(symbol, "low") for symbol in symbols)
    body = b"".join(array.tobytes() for array in arrays.values())
    return entry, body, max(layout.version, 1 + has_parameters)


def pack(header: dict[str, Any], body: bytes, version: int = VERSION) -> list[bytes]:
    text = json.dumps(header, separators=(",", ":"), default=np.generic.item).encode()
    content = _PREFIX.pack(MAGIC, version, len(text), len(body)) + text + body
    return [content, hashlib.sha256(content).digest()]


def _smallest(values: list[int]) -> Array:
    return np.array(values, np.min_scalar_type(max(values, default=0)).newbyteorder("<"))


def _variable_entry(variable: Variable) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": variable.name, "states": variable.states}
    if variable.edges is not None:
        entry |= {"edges": variable.edges, "representatives": variable.representatives}
    entry |= {"means": variable.means} if variable.means else {}
    entry |= {"quantiles": variable.quantiles} if variable.quantiles else {}
    entry |= {"ordered": True} if variable._ordered else {}
    return entry | ({"dtype": variable.dtype} if variable.dtype else {})


def read(path: Path, max_size: int | None) -> Model:
    text, body = unpack(path)
    try:
        return _model(json.loads(text), body, max_size)
    except LimitError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        AttributeError,
        RecursionError,
    ) as e:
        raise DataError(f"{path} is damaged: {e!s:.200}. Save the model again.") from e


def unpack(path: Path) -> tuple[bytes, bytes]:
    """The header and the arrays of a file that is whole, and of a known version."""
    raw = read_bytes(path)
    if not MAGIC.startswith(raw[: len(MAGIC)]):
        raise DataError(f"{path} is not an mlrpoly model, or is damaged. Give a file from save.")
    if len(raw) < _PREFIX.size:
        raise DataError(f"{path} is truncated: it has {len(raw)} bytes. Copy it again.")
    _, version, header_size, body_size = _PREFIX.unpack_from(raw)
    middle = _PREFIX.size + header_size
    end = middle + body_size
    intact = hashlib.sha256(raw[:-_DIGEST]).digest() == raw[-_DIGEST:]
    if version > VERSION:
        raise DataError(
            f"{path} is {'' if intact else 'damaged, or '}from a newer mlrpoly: its format is "
            f"{version}, and this release reads up to {VERSION}. Upgrade mlrpoly."
        )
    if len(raw) < end + _DIGEST and not intact:
        raise DataError(
            f"{path} is truncated: it has {len(raw):,} of {end + _DIGEST:,} bytes. Copy it again."
        )
    if not (intact and version and len(raw) == end + _DIGEST):
        raise DataError(f"{path} is damaged: its checksum or its sizes are off. Copy it again.")
    return raw[_PREFIX.size : middle], raw[middle:end]


def _model(header: Any, body: bytes, max_size: int | None) -> Model:
    require(header["kind"] in ("polynomial", "distribution"), "the kind is unknown")
    scope = Scope(map(_variable, header["variables"]))
    require(len(scope) == len(header["variables"]), "a variable is repeated")
    end, origin = len(body), None
    if "origin" in header:
        end = header["origin"]["offset"]
        origin = _terms(header["origin"], scope, body[end:], max_size)
    terms = _terms(header, scope, body[:end], max_size)
    report = None if header["report"] is None else _report(header["report"])
    recipe = read_recipe(header["recipe"], scope) if "recipe" in header else None
    return Model(terms, header["kind"] == "distribution", report, recipe, origin)


def _terms(header: Any, scope: Scope, body: bytes, max_size: int | None) -> Form:
    require(header["form"] in _LAYOUTS, "the form is unknown")
    degrees, entries, is_float, floats = _arrays(header["arrays"], body)
    require(degrees.sum() == len(entries), "the degrees do not add up to the entries")
    numbers = partial(_numbers, is_float, floats, header["numbers"], len(scope))
    terms = _LAYOUTS[header["form"]].read(scope, degrees, entries, numbers, max_size)
    require(len(terms) == len(degrees), "a term is zero or repeated")
    return terms


def _variable(entry: Any) -> Variable:
    require(isinstance(entry.get("dtype", ""), str), "a dtype is not text")
    require(isinstance(entry["states"], list), "the states are not a list")
    ordered = entry.pop("ordered", False)
    return with_declared_order(Variable(**entry)) if ordered else Variable(**entry)


def _arrays(layout: Any, body: bytes) -> list[Array]:
    arrays, offset = [], 0
    for name, types in _ARRAYS.items():
        kind, count = layout[name]
        require(kind in types and type(count) is int and count >= 0, f"{name} is declared wrongly")
        if count > 2**40:
            raise LimitError(f"The file declares {name} of over 2^40 items. Save the model again.")
        arrays.append(np.frombuffer(body, f"<{kind}", count, offset))
        offset += arrays[-1].nbytes
    require(offset == len(body), "the arrays do not fill their space")
    return arrays


def _numbers(
    is_float: Array, floats: Array, others: Any, n_variables: int, count: int
) -> Iterator[Coefficient]:
    """The coefficients, and then the weights."""
    require(count == len(floats) + len(others), "the count of numbers is wrong")
    marks = np.unpackbits(is_float)[:count]
    require(len(marks) == count and marks.sum() == len(floats), "the floats are marked wrongly")
    require(bool(np.isfinite(floats).all()), "a number is not finite")
    plain: list[float] = floats.tolist()
    if not others:
        return iter(plain)
    sources = iter([decode_number(other, n_variables) for other in others]), iter(plain)
    return (next(sources[mark]) for mark in marks.tolist())


def _report(entry: Any) -> Report:
    number = int | float
    kinds: dict[str, Any] = {"learner": str, "converged": bool, "truncated": bool, "notes": list}
    kinds |= {"choices": dict, "curves": dict, "gap": number | None}
    for field in fields(Report):
        require(isinstance(entry[field.name], kinds.get(field.name, number)), "the report is wrong")
    curves = {name: tuple((x, y) for x, y in curve) for name, curve in entry["curves"].items()}
    points = chain.from_iterable(chain.from_iterable(curves.values()))
    require(
        all(isinstance(value, number) for value in points)
        and all(isinstance(value, number | str) for value in entry["choices"].values())
        and all(isinstance(note, str) for note in entry["notes"]),
        "the report is wrong",
    )
    return Report(**entry | {"curves": curves, "notes": tuple(entry["notes"])})
