"""The rules of docs/architecture.md, checked on the source."""

import ast
import re
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter

import pytest

from mlrpoly.algebra.forms import by_form
from tests.support import PACKAGE, bits

LAYERS = [
    {"circuits"},
    {"networks"},
    {"algebra"},
    {"inference", "positivity", "tables", "formats"},
    {"objects"},
    {"learning"},
    {"pickles"},
    {"sklearn", "strategies", "plot", "dask"},
    {"__init__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS, 1) for name in names}  # the base is 0
HEAVY = {"pandas", "scipy", "sympy", "numba", "pysat", "cvxopt"}
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in PACKAGE.rglob("*.py")
}


def imports(node, deferred=False):
    """(module, whether a function imports it), with our own modules named as in SOURCES."""
    if isinstance(node, ast.Import):
        yield from ((alias.name.partition(".")[0], deferred) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        package, _, inner = node.module.partition(".")
        for alias in node.names:
            whole = f"{inner}.{alias.name}".strip(".")
            own = whole if whole in SOURCES else inner or "__init__"
            yield f"mlrpoly.{own}" if package == "mlrpoly" else package, deferred
    for child in ast.iter_child_nodes(node):
        lazy = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        yield from imports(child, deferred or lazy or isinstance(node, ast.FunctionDef))


IMPORTS = {name: set(imports(ast.parse(text))) for name, text in SOURCES.items()}
OWN = {
    name: {(m.removeprefix("mlrpoly."), lazy) for m, lazy in found if m.startswith("mlrpoly.")}
    for name, found in IMPORTS.items()
}
SUBCLASS = ("objects.polynomial", "objects.distribution")  # for `normalize`


def test_imports_point_down_and_never_sideways():
    for name, found in OWN.items():
        own = name.partition(".")[0]
        assert own == "positivity" or not any(module == "pysat" for module, _ in IMPORTS[name])
        for other in {module.partition(".")[0] for module, _ in found} - {own}:
            assert DEPTH.get(other, 0) < DEPTH.get(own, 1), (name, other)


def test_no_cycle_but_that_of_normalize():
    graph = {name: {module for module, _ in found} for name, found in OWN.items()}
    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()
    graph[SUBCLASS[0]].remove(SUBCLASS[1])
    TopologicalSorter(graph).prepare()


@cache
def is_heavy(name):
    eager = {module for module, lazy in IMPORTS[name] if not lazy}
    return bool(eager & HEAVY) or any(is_heavy(module) for module, lazy in OWN[name] if not lazy)


def test_a_deferred_import_guards_something_heavy():
    deferred = {(name, module) for name, found in OWN.items() for module, lazy in found if lazy}
    assert {pair for pair in deferred if not is_heavy(pair[1])} == {SUBCLASS}


def lines(pattern, skipped):
    return [
        f"{name}: {line.strip()}"
        for name, text in SOURCES.items()
        if not re.search(skipped, name)
        for line in text.splitlines()
        if re.search(pattern, line)
    ]


def test_the_keys_of_flat_terms_stay_in_the_modules_of_their_forms():
    internals = r"(?<!numbers)(?<!self)\.coefficients\b|\.(factors|positions|ordered_items)\("
    assert lines(internals, r"^algebra\.(flat|substitution)\b") == []


def test_few_lines_outside_the_algebra_ask_for_the_form():
    classes = "Monomials|Products|FlatSum|Nested"
    asks = r"by_form\(|\bflat_terms\(|"
    asks += rf"\.form (==|!=|in|not in) |\[\w+\.form\]|isinstance\(.*\b({classes})\b"
    assert 0 < len(found := lines(asks, r"^algebra\.")) <= 6, found


def test_inference_reaches_the_forms_only_through_their_circuits():
    passes = ("inference.engine", "inference.signed")
    modules = {module for name in passes for module, _ in OWN[name]}
    assert not [module for module in modules if re.match(r"algebra\.(flat|nested)", module)]


def test_a_form_without_a_case_fails_loudly():
    with pytest.raises(NotImplementedError, match="expanded"):
        by_form({"factored": None}, bits(1)[0]._terms)


def definitions(kind):
    for module, text in SOURCES.items():
        yield from ((module, node) for node in ast.walk(ast.parse(text)) if isinstance(node, kind))


def test_no_two_classes_share_a_name():
    names = Counter(node.name for _, node in definitions(ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []


def test_long_functions_have_docstrings():
    long = [(m, f) for m, f in definitions(ast.FunctionDef) if f.end_lineno - f.lineno + 1 >= 15]
    bare = [f"{module}.{node.name}" for module, node in long if not ast.get_docstring(node)]
    assert len(bare) <= 0.05 * len(long), bare
