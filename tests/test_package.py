import ast

import mlrpoly as mp
from tests.support import PACKAGE, run_python

LAYERS = [
    {"errors", "report", "limits", "checks", "arrays", "deadline", "files", "threads"},
    {"algebra"},
    {"inference", "positivity", "tables", "formats"},
    {"objects"},
    {"learning"},
    {"__init__", "sklearn", "strategies", "plot", "dask", "networks"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down_the_layers():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for package, *inner in (name.split(".") for name in imported_modules(path)):
            assert package != "pysat" or own == "positivity", path
            if package == "mlrpoly":
                assert DEPTH.get(inner[0], DEPTH["__init__"]) <= DEPTH[own], (path, inner)


def test_import_and_algebra_load_nothing_heavier_than_numpy():
    code = """
import sys, mlrpoly as mp
assert mp.parse("1 + x*y").normalize().prob({"x": 1}) * 5 == 3 and mp.parse("x + ~x") == 1
heavy = {"pandas", "scipy", "sympy", "numba", "pysat", "cvxopt", "tqdm", "sklearn", "matplotlib"}
print(sorted(heavy & set(sys.modules)))
"""
    assert run_python(code).strip() == b"[]"


def test_the_core_works_without_numba_and_never_loads_cvxopt():
    code = """
import sys
sys.modules["numba"] = None
import mlrpoly as mp
d = mp.learn([[0, 1], [1, 1], [1, 0]] * 9)
mp.learn([[0, 1], [1, 0]], terms=mp.FixedSize(1), coefficients=mp.Exact(early_stopping=False))
assert d.compile().backend == "numpy" and "cvxopt" not in sys.modules
try:
    d.compile("numba")
except ImportError as error:
    print(error)
"""
    assert b"[fast]" in run_python(code)


def test_every_public_name_is_documented_in_its_code():
    for name in mp.__all__:
        assert getattr(mp, name).__doc__, name


def test_a_missing_extra_gives_its_install_line():
    code = """
import sys, mlrpoly as mp
sys.modules.update(dict.fromkeys(["sklearn", "matplotlib", "hypothesis", "dask"]))
for name in ("sklearn", "plot", "strategies", "dask"):
    try:
        getattr(mp, name)
    except ImportError as error:
        print(str(error).partition("pip install")[2])
"""
    extras = ("sklearn", "plot", "testing", "dask")
    assert run_python(code).decode().split() == [f'"mlrpoly[{extra}]"' for extra in extras]
