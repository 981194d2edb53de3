"""Every public object documents its arguments, result, errors and cost, and has an example.

Docstrings are read from the source, so that generated and inherited ones do not count.
"""

import ast
import dataclasses
import doctest
import inspect
import re
import sys
from functools import cache, cached_property

import pytest

import mlrpoly as mp
from tests.released.surface import parameters, public_objects

WIDTH = 100
# Users receive these, and do not construct them.
RECEIVED = (
    *(mp.Report, mp.Positivity, mp.Optimum, mp.Encoding, mp.EncodedRows),
    *(mp.Polynomial, mp.Distribution, mp.Evaluator, mp.Refits),
)


@cache
def syntax_of(module):
    return ast.parse(inspect.getsource(sys.modules[module]))


def definition(thing):
    node = syntax_of(thing.__module__)
    for name in thing.__qualname__.split("."):
        node = [child for child in node.body if getattr(child, "name", None) == name][-1]
    return node


def documented_objects():
    """Each once, however many classes inherit it. The default of a field has no docstring."""
    found = {}
    for name, thing in public_objects().items():
        is_property = isinstance(thing, property | cached_property)
        if is_property:
            thing = thing.fget if isinstance(thing, property) else thing.func
        if callable(thing):
            key = f"{thing.__module__}.{thing.__qualname__}"
            found[key] = pytest.param(thing, is_property, id=key)
        else:
            assert name.count(".") > 1, f"{name} is neither a class nor a function"
    return list(found.values())


@dataclasses.dataclass
class Rules:
    """What a docstring needs beyond its summary. None means that a section is free."""

    args: list[str] | None = None
    attributes: list[str] | None = None
    returns: bool | None = None
    raises: bool = False
    cost: bool = False
    example: bool = False


def rules_for(thing, is_property=False):
    node = definition(thing)
    is_error = inspect.isclass(thing) and issubclass(thing, BaseException)
    if is_property or (is_error and "__init__" not in vars(thing)):
        return Rules()
    if thing in RECEIVED:
        fields = [child.target.id for child in node.body if isinstance(child, ast.AnnAssign)]
        public = [name for name in fields if not name.startswith("_")]
        return Rules(attributes=public or None, returns=False, example=True)
    stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    args = [
        stars.get(kind, "") + name
        for name, kind, _ in parameters(thing)
        if name not in ("self", "cls")
    ]
    if inspect.isclass(thing):
        plain = is_error or dataclasses.is_dataclass(thing)
        return Rules(args, returns=False, raises=True, cost=not plain, example=True)
    returns = node.returns is None or ast.unparse(node.returns) != "None"
    return Rules(args, returns=returns, raises=True, cost=True, example=True)


def section(text, title):
    """The indented lines under a heading."""
    found = re.search(rf"^{title}:\n((?:    .*\S.*(?:\n|$))+)", text, re.MULTILINE)
    return found[1] if found else ""


def entries(text, title):
    """The names that a section describes, in order."""
    return re.findall(r"^    (\*{0,2}\w+): \S", section(text, title), re.MULTILINE)


def faults(text, rules, indent=0):
    """The parts of a docstring that are absent or wrong."""
    lines = (text or "").splitlines() or [""]
    errors, none = entries(text or "", "Raises"), "Raises: nothing." in lines
    text = "\n".join(lines)
    holds = {
        "summary": lines[0].endswith(".") and not any(lines[1:2]),
        "width": indent + max(len('"""' + lines[0]), *map(len, lines)) <= WIDTH,
        "Args": rules.args in (None, entries(text, "Args")),
        "Attributes": rules.attributes in (None, entries(text, "Attributes")),
        "Returns": rules.returns in (None, bool(section(text, "Returns"))),
        "Raises": not rules.raises
        or (bool(errors) != none and all(name.endswith("Error") for name in errors)),
        "Cost": not rules.cost or re.search(r"^Cost: \S", text, re.MULTILINE),
        "example": not rules.example or doctest.DocTestParser().get_examples(text),
    }
    return [part for part, good in holds.items() if not good]


@pytest.mark.parametrize(("thing", "is_property"), documented_objects())
def test_a_public_docstring_is_complete(thing, is_property):
    node = definition(thing)
    rules = rules_for(thing, is_property)
    assert faults(ast.get_docstring(node), rules, node.body[0].col_offset) == []


PARTS = {
    "summary": "Add numbers.",
    "Args": "Args:\n    first: a number.\n    *others: more, on\n        two lines.",
    "Attributes": "Attributes:\n    total: the sum.",
    "Returns": "Returns:\n    The sum.",
    "Raises": "Raises:\n    ArgumentError: one is no number.",
    "Cost": "Cost: linear.",
    "example": ">>> 1 + 1\n2",
}
WHOLE = "\n\n".join(PARTS.values())
EVERYTHING = Rules(["first", "*others"], ["total"], True, True, True, True)


def test_the_checker_accepts_a_whole_docstring():
    assert faults(WHOLE, EVERYTHING) == []
    assert faults(WHOLE.replace(PARTS["Raises"], "Raises: nothing."), EVERYTHING) == []


@pytest.mark.parametrize("part", PARTS)
def test_the_checker_rejects_a_docstring_that_lacks_a_part(part):
    text = "\n\n".join(text for name, text in PARTS.items() if name != part)
    assert faults(text, EVERYTHING) == [part]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("    first: a number.\n", "", "Args"),
        ("first: a number.", "first:", "Args"),
        ("first: a number.", "first: a number.\n    gone: no argument.", "Args"),
        ("*others", "others", "Args"),
        ("ArgumentError: one", "if one", "Raises"),
        ("Add numbers.", "Add numbers.\nAll of them.", "summary"),
        ("linear", "very " * 20 + "slow", "width"),
    ],
)
def test_the_checker_rejects_a_faulty_part(old, new, fault):
    assert faults(WHOLE.replace(old, new), EVERYTHING) == [fault]


def test_the_rules_follow_the_kind_of_object():
    assert faults(None, Rules()) == ["summary"]
    assert rules_for(mp.indicator) == Rules(["variable", "*states"], None, True, True, True, True)
    assert rules_for(mp.Polynomial.save).returns is False
    assert rules_for(mp.LimitError) == Rules(["message", "best"], None, False, True, False, True)
    assert rules_for(mp.DataError) == Rules()
    assert rules_for(mp.Optimum).attributes == ["value", "assignment", "proven", "bound"]
    assert rules_for(mp.sklearn.MLRDensity).cost
