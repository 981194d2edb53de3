"""When Numba starts, and what happens while it compiles."""

import shutil

import pytest

from mlrpoly.base import backends
from tests.support import PACKAGE, random_model, run_python


def test_a_kernel_is_awaited_only_where_that_pays(monkeypatch):
    monkeypatch.setattr(backends, "_is_cached", lambda kernel: kernel == "cached")
    monkeypatch.setattr(backends, "_spent", [0.0])
    monkeypatch.setattr(backends, "running", set())
    assert not any(backends.numba_repays("cold", 0.1) for _ in range(1000))
    assert backends.numba_repays("cold", 60)
    assert [backends.numba_repays("cached", 0.2) for _ in range(3)] == [False, False, True]
    monkeypatch.setattr(backends, "_spent", [0.0])
    backends.running.add("another")  # Numba has started, so a further kernel loads quickly.
    assert [backends.numba_repays("cached", 0.006) for _ in range(2)] == [False, True]
    assert not backends.numba_repays("cold", 1)


def test_a_change_to_any_source_of_a_kernel_renews_its_cache(tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "mlrpoly", ignore=shutil.ignore_patterns("__pyc*"))
    monkeypatch.setattr(backends, "_PACKAGE", copy)
    digests = []
    for changed in ("plot", "plot", "base/lanes", "circuits/circuit", "circuits/sampling"):
        with (copy / f"{changed}.py").open("a", encoding="utf-8") as file:
            file.write("# changed\n")
        digests.append(backends.source_digest.__wrapped__("mlrpoly.circuits.kernels"))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 4


def test_a_fault_in_a_running_kernel_is_an_error(monkeypatch):
    evaluator = random_model("factored", 40).compile("numba")
    monkeypatch.setattr("mlrpoly.circuits.mixture_kernels.product_pair", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        evaluator.log_prob({"v0": 1})
    assert evaluator.backend == "numba"


@pytest.mark.slow
def test_with_a_cold_cache_queries_do_not_wait_and_ctrl_c_keeps_numba(tmp_path):
    code = """
import os, signal, sys, threading, warnings
from tests.support import random_model
warnings.simplefilter("error")
d = random_model("expanded", 500)
answers = [d.log_prob({"v0": 1}, {"v1": 0}) for _ in range(10_000)]
assert "numba" not in sys.modules
evaluator = d.compile()
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    evaluator.log_prob({"v0": 1}, {"v1": 0})
except KeyboardInterrupt:
    print(abs(evaluator.log_prob({"v0": 1}, {"v1": 0}) - answers[0]) < 1e-12, evaluator.backend)
"""
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).split() == [b"True", b"numba"]


@pytest.mark.slow
def test_compiling_does_not_count_against_a_timeout(tmp_path):
    code = """
import random, mlrpoly as mp
rng, xs = random.Random(1), mp.booleans([f"x{n}" for n in range(70)])
clauses = [[rng.choice([x, ~x]) for x in rng.sample(xs, 3)] for _ in range(210)]
with mp.budget(timeout=10):
    print(mp.all_of(map(mp.any_of, clauses)).total() > 0)
"""
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).split() == [b"True"]
