import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT, random_model, run_python


def test_import_and_algebra_load_nothing_heavier_than_numpy():
    code = """
import sys, mlrpoly as mp
assert mp.parse("1 + x*y").normalize().prob({"x": 1}) * 5 == 3 and mp.parse("x + ~x") == 1
heavy = {"pandas", "scipy", "sympy", "numba", "pysat", "cvxopt", "tqdm", "sklearn", "matplotlib"}
print(sorted(heavy & set(sys.modules)))
"""
    assert run_python(code).strip() == b"[]"


@pytest.mark.slow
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


@pytest.mark.parametrize("fault", ["import", "switched off", "damaged cache", "full cache"])
@pytest.mark.slow
def test_numpy_answers_with_one_warning_where_numba_is_broken(fault, tmp_path):
    environment, setup = {"NUMBA_CACHE_DIR": str(tmp_path)}, ""
    query = "random_model('factored', 40).compile().log_prob({'v0': 1})"
    if fault == "import":
        (tmp_path / "numba.py").write_text("raise ImportError('needs NumPy 1')", encoding="utf-8")
        environment["PYTHONPATH"] = str(tmp_path)
    elif fault == "switched off":
        environment["NUMBA_DISABLE_JIT"] = "1"
    elif fault == "damaged cache":
        run_python(f"from tests.support import random_model; {query}", **environment)
        for path in tmp_path.rglob("*.nb[ic]"):
            path.write_bytes(path.read_bytes()[:40])
    else:
        setup = "import numba.core.caching as c; c.IndexDataCacheFile.save = lambda *_: open('/')"
    code = f"""
import warnings, numpy as np, mlrpoly as mp
from tests.support import random_model, random_rows
{setup}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print({query}, random_model("expanded", 99).compile().backend)
    mp.learn(random_rows(3000), terms=mp.Factored(size=99, restarts=1, smoothing=1, temperature=1))
print(sum(w.category is mp.MLRWarning for w in caught))
"""
    answer, backend, count = run_python(code, **environment).split()
    assert float(answer) == pytest.approx(random_model("factored", 40).log_prob({"v0": 1}))
    assert (backend, count) == (b"numpy", b"1")


@pytest.mark.parametrize(
    ("python", "system", "kernel", "required"),
    [
        ("3.14", "linux", "#1 SMP", True),
        ("3.15", "linux", "#1 SMP", False),
        ("3.12", "darwin", "Darwin Kernel Version 23.6.0", True),
        ("3.13", "darwin", "Darwin Kernel Version 23.6.0", False),
        ("3.13", "darwin", "Darwin Kernel Version 24.1.0", True),
    ],
)
def test_cvxopt_is_required_only_where_it_has_a_wheel(python, system, kernel, required):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    [marker] = [r.marker for r in map(Requirement, project["dependencies"]) if r.name == "cvxopt"]
    machine = {"sys_platform": system, "platform_machine": "arm64", "platform_version": kernel}
    assert marker.evaluate({"python_version": python, **machine}) == required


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


@pytest.mark.slow
def test_a_first_answer_starts_neither_numba_nor_scipy_but_much_work_does(tmp_path):
    random_model("factored", 457).save(tmp_path / "model.mlr")
    random_model("factored", 457).compile("numba").log_prob({"v0": 1})  # which fills the cache
    code = f"""
import sys, mlrpoly as mp
d = mp.load({str(tmp_path / "model.mlr")!r})
first = d.prob({{"v0": 1}}, given={{"v1": 0}})
print(sorted({{"numba", "scipy", "pandas"}} & set(sys.modules)))
answers = [d.prob({{"v0": 1}}, given={{"v1": 0}}) for _ in range(20_000)]
print("numba" in sys.modules, abs(answers[-1] - first) < 1e-14)
"""
    assert run_python(code).split() == [b"[]", b"True", b"True"]
