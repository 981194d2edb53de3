"""The public surface as plain data, so that two versions of it can be compared."""

import dataclasses
import inspect

import mlrpoly as mp

MODULES = (mp, mp.dask, mp.plot, mp.sklearn, mp.strategies)


def public_objects():
    """By dotted name: every exported object, and the members that this package gives a class."""
    found = {}
    for module in MODULES:
        for name in module.__all__:
            found[dotted := f"{module.__name__}.{name}"] = thing = getattr(module, name)
            for base in reversed(thing.__mro__) if inspect.isclass(thing) else ():
                if base.__module__.startswith("mlrpoly"):
                    members = (m for m in vars(base) if not m.startswith(("_", "set_")))
                    found |= {f"{dotted}.{m}": getattr(thing, m) for m in members}
    return found


def parameters(thing):
    """`[name, kind, default]` for each argument; the default as its repr, or None if required."""
    is_error = inspect.isclass(thing) and issubclass(thing, BaseException)
    if not callable(thing) or (is_error and "__init__" not in vars(thing)):
        return []
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(thing).parameters.values()
    ]


def surface():
    found = {name: parameters(thing) for name, thing in public_objects().items()}
    for name, thing in public_objects().items():
        if inspect.isclass(thing) and dataclasses.is_dataclass(thing):
            fields = (f.name for f in dataclasses.fields(thing) if not f.name.startswith("_"))
            found |= {f"{name}.{field}": [] for field in fields}
        if inspect.isclass(thing) and issubclass(thing, mp.Polynomial | mp.EncodedRows):
            found |= {f"{name}.{m}": [] for m in OPERATORS if getattr(thing, m, None)}
    return found


OPERATORS = [
    f"__{name}__"
    for name in (
        *("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "pow", "neg", "pos"),
        *("invert", "and", "rand", "or", "ror", "xor", "rxor", "hash", "len", "getitem"),
    )
]
