"""The format of `save` and `load`, which pickles hold too. docs/model_files.md describes it.

A file is a fixed prefix, a JSON header, four arrays and a SHA-256 checksum. The modules in
`saved_parts` lay out each form as arrays. Every count comes from the length of what the file really
holds, so a size that is only declared never allocates memory.
"""

from __future__ import annotations

import hashlib
import json
import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, labels_beside_bins, with_declared_order
from mlrpoly.base.arrays import Array
from mlrpoly.base.files import read_bytes, write_whole
from mlrpoly.base.numbers.coefficients import Coefficient, is_symbolic
from mlrpoly.errors import ArgumentError, DataError, LimitError
from mlrpoly.formats.saved_parts import terms
from mlrpoly.formats.saved_parts.json_numbers import decode_number, encode_number, require
from mlrpoly.recipe import SETTINGS, Margins, Recipe
from mlrpoly.report import Report

VERSION = 3
"""The newest that can be read. A file gets the lowest version that holds its model."""
MAGIC = b"\x89MLRPOLY"
_PREFIX = struct.Struct("<8sIQQ")  # magic, version, the bytes of the header and of the arrays
_DIGEST = 32  # The bytes of the SHA-256 checksum that ends a file.
_Decoder: TypeAlias = Callable[[Any], Coefficient]
_ARRAYS = {
    "degrees": ("u1", "u2", "u4"),
    "entries": ("u1", "u2", "u4"),
    "is_float": ("u1",),
    "floats": ("f8",),
}


class _Layout(NamedTuple):
    """How one form is written and read, and the first version of the format that has it."""

    version: int
    structure: Callable[[Any], terms.Structure]
    read: Callable[[Scope, Array, Array, terms.Numbers, Any, int | None], Form]


_LAYOUTS = {
    "expanded": _Layout(1, terms.expanded_structure, terms.read_expanded),
    "factored": _Layout(1, terms.factored_structure, terms.read_factored),
    "nested": _Layout(2, terms.nested_structure, terms.read_nested),
}


class Model(NamedTuple):
    """Everything that a file holds."""

    terms: Form
    is_distribution: bool
    report: Report | None
    recipe: Recipe | None = None
    origin: Form | None = None
    """The terms as they were learned, where those differ from `terms`. They have the same scope."""


def write(path: Path, model: Model) -> None:
    """Write the model, in the lowest version of the format that holds it."""
    write_whole(path, _packed(model, encode_number))


def to_bytes(model: Model) -> tuple[bytes, list[Coefficient]]:
    """Return the saved bytes for a pickle, and the symbolic coefficients that no file can hold.

    In the bytes, each of those coefficients is `["beside", its index in the list]`.
    """
    beside: list[Coefficient] = []

    def encode(number: Coefficient) -> Any:
        if not is_symbolic(number):
            return encode_number(number)
        with suppress(ArgumentError, LimitError):
            entry = encode_number(number)
            if decode_number(entry, None) == number:
                return entry
        beside.append(number)
        return ["beside", len(beside) - 1]

    return b"".join(_packed(model, encode)), beside


def from_bytes(raw: bytes, beside: Sequence[Coefficient]) -> Model:
    """Undo `to_bytes`. A pickle is trusted, so the limits on a file's size do not apply."""

    def decode(entry: Any) -> Coefficient:
        is_beside = isinstance(entry, list) and entry[0] == "beside"
        return beside[entry[1]] if is_beside else decode_number(entry, None)

    text, body = _split(raw, "The pickled model")
    return _model(json.loads(text), body, None, decode)


def _packed(model: Model, encode: Callable[[Coefficient], Any]) -> list[bytes]:
    """Return the pieces of the model's file. `encode` turns a number that is no float into JSON."""
    terms = model.terms
    entry, body, version = _encoded(terms, encode)
    header = {
        "kind": "distribution" if model.is_distribution else "polynomial",
        "form": entry["form"],
        "variables": [variable_entry(variable) for variable in terms.scope],
        **entry,
        "report": model.report and asdict(model.report),
    }
    if any(v._ordered or v.means or v.quantiles for v in terms.scope):
        version = max(version, 2)
    if any(map(labels_beside_bins, terms.scope)):
        version = 3
    if model.recipe:
        header["recipe"] = vars(model.recipe)
        version = 3
    if model.origin is not None:
        entry, more, _ = _encoded(model.origin, encode)
        header["origin"] = entry | {"offset": len(body)}
        version = 3
        body += more
    return pack(header, body, version)


def _encoded(
    terms: Form, encode: Callable[[Coefficient], Any]
) -> tuple[dict[str, Any], bytes, int]:
    """Return the header's entries for some terms, their arrays, and the version that they need."""
    layout = by_form(_LAYOUTS, terms)
    numbers = terms.number_vector()
    degrees, entries, additions = layout.structure(terms)
    is_float = np.ones(len(numbers), bool)
    if numbers.dtype == object:
        is_float[:] = [type(number) is float for number in numbers.tolist()]
    others = numbers[~is_float].tolist()
    arrays = {
        "degrees": _smallest(degrees),
        "entries": _smallest(entries),
        "is_float": np.packbits(is_float),
        "floats": numbers[is_float].astype("<f8"),
    }
    entry = {
        "form": terms.form,
        "arrays": {name: [array.dtype.str[1:], len(array)] for name, array in arrays.items()},
        "numbers": list(map(encode, others)),
        **additions,
    }
    symbols = (s for number in others for s in getattr(number, "free_symbols", ()))
    has_parameters = terms.is_symbolic() and any(hasattr(symbol, "low") for symbol in symbols)
    body = b"".join(array.tobytes() for array in arrays.values())
    return entry, body, 3 if additions else max(layout.version, 2 if has_parameters else 1)


def pack(header: dict[str, Any], body: bytes, version: int = VERSION) -> list[bytes]:
    """Return the pieces of a file with this header and these arrays. The last is the checksum."""
    text = json.dumps(header, separators=(",", ":"), default=np.generic.item).encode()
    content = _PREFIX.pack(MAGIC, version, len(text), len(body)) + text + body
    return [content, hashlib.sha256(content).digest()]


def _smallest(values: Sequence[int] | Array) -> Array:
    array = np.asarray(values, np.int64)
    return array.astype(np.min_scalar_type(array.max(initial=0)).newbyteorder("<"))


def variable_entry(variable: Variable) -> dict[str, Any]:
    """Return a variable as the header holds it, without the attributes that it lacks."""
    entry: dict[str, Any] = {"name": variable.name, "states": list(variable.states)}
    if variable.edges is not None:
        entry |= {"edges": variable.edges, "representatives": variable.representatives}
    entry |= {"means": variable.means} if variable.means else {}
    entry |= {"quantiles": variable.quantiles} if variable.quantiles else {}
    entry |= {"ordered": True} if variable._ordered else {}
    return entry | ({"dtype": variable.dtype} if variable.dtype else {})


def read(path: Path, max_size: int | None) -> Model:
    """Return the model in a file. Whatever is wrong with its contents becomes a `DataError`."""
    text, body = unpack(path)
    try:
        header = json.loads(text)
        decode = partial(decode_number, n_variables=len(header["variables"]))
        return _model(header, body, max_size, decode)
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
    """Return the header and the arrays of a file that is whole, and of a known version."""
    return _split(read_bytes(path), path)


def _split(raw: bytes, path: Path | str) -> tuple[bytes, bytes]:
    """Return the header and the arrays, once the magic, version, sizes and checksum are right."""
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


def _model(header: Any, body: bytes, max_size: int | None, decode: _Decoder) -> Model:
    require(header["kind"] in ("polynomial", "distribution"), "the kind is unknown")
    scope = Scope(map(read_variable, header["variables"]))
    require(len(scope) == len(header["variables"]), "a variable is repeated")
    end, origin = len(body), None
    if "origin" in header:
        end = header["origin"]["offset"]
        origin = _terms(header["origin"], scope, body[end:], max_size, decode)
    terms = _terms(header, scope, body[:end], max_size, decode)
    report = None if header["report"] is None else _report(header["report"])
    recipe = read_recipe(header["recipe"], scope) if "recipe" in header else None
    return Model(terms, header["kind"] == "distribution", report, recipe, origin)


def _terms(header: Any, scope: Scope, body: bytes, max_size: int | None, decode: _Decoder) -> Form:
    """Return the terms that an entry of the header and its arrays describe."""
    require(header["form"] in _LAYOUTS, "the form is unknown")
    degrees, entries, is_float, floats = _arrays(header["arrays"], body)
    require(degrees.sum() == len(entries), "the degrees do not add up to the entries")
    numbers = partial(_numbers, is_float, floats, header["numbers"], decode)
    terms = _LAYOUTS[header["form"]].read(scope, degrees, entries, numbers, header, max_size)
    require(len(terms) == len(degrees), "a term is zero or repeated")
    return terms


def read_variable(entry: Any) -> Variable:
    """Undo `variable_entry`."""
    require(isinstance(entry.get("dtype", ""), str), "a dtype is not text")
    require(isinstance(entry["states"], list), "the states are not a list")
    variable = Variable(**{key: value for key, value in entry.items() if key != "ordered"})
    return with_declared_order(variable) if entry.get("ordered") else variable


def _arrays(layout: Any, body: bytes) -> list[Array]:
    """Cut the body into the four arrays, whose types and lengths the header declares."""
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


def _numbers(is_float: Array, floats: Array, others: Any, decode: _Decoder, count: int) -> Array:
    """Return the coefficients and then the weights, of which there must be `count`.

    `is_float` has a bit for each number. It says whether the number is the next of `floats`, or the
    next of `others`, which are JSON.
    """
    require(count == len(floats) + len(others), "the count of numbers is wrong")
    marks = np.unpackbits(is_float)[:count]
    require(len(marks) == count and marks.sum() == len(floats), "the floats are marked wrongly")
    require(bool(np.isfinite(floats).all()), "a number is not finite")
    if not others:
        return floats.astype(float)
    numbers = np.empty(count, object)
    numbers[marks == 1] = floats
    numbers[marks == 0] = np.fromiter(map(decode, others), object, len(others))
    return numbers


def _report(entry: Any) -> Report:
    """Return the report in the header, after checking the type of each of its fields."""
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


_COUNTS = (
    "size",
    "restarts",
    "hidden_states",
    "group_size",
    "epochs",
    "trees",
    "iterations",
    "position",
    "steps",
)


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def read_recipe(entry: Any, scope: Scope) -> Recipe:
    """Return the recipe in a header. A wrong one raises what `saved.read` reports as damage."""
    for family, settings in entry["families"].items():
        require(set(settings) == set(SETTINGS[family]), "a setting is unknown or lacking")
        for name, value in settings.items():
            require(_is_count(value) if name in _COUNTS else _is_amount(value), f"{name} is wrong")
    runs = tuple(tuple((term, mass) for term, mass in run) for run in entry["runs"])
    classes = [pair for run in runs for pair in run]
    require(all(runs) and all(_is_count(t) and _is_amount(m) for t, m in classes), "a run is wrong")
    require(entry["weight_kind"] in (None, "none", "counts", "sampling"), "the weights are wrong")
    calibrations = tuple(_margins(margins, scope) for margins in entry["calibrations"])
    flags = entry["keeps_ids"], entry.get("fits_two_way", False)
    require(all(isinstance(flag, bool) for flag in flags), "a flag is wrong")
    position = entry["families"].get("target", {}).get("position", -1)
    require(position < len(scope), "the target is wrong")
    return Recipe(entry["families"], runs, entry["weight_kind"], calibrations, *flags)


def _margins(entry: Any, scope: Scope) -> Margins:
    for position, shares in entry:
        fits = _is_count(position) and len(shares) == scope.sizes[position]
        require(fits and all(map(_is_amount, shares)) and any(shares), "a margin is wrong")
    return tuple((position, tuple(shares)) for position, shares in entry)
