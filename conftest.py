"""Settings shared by the tests and the examples in docstrings."""

import gc
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings

import mlrpoly as mp

os.environ.setdefault("MPLBACKEND", "Agg")

# The phase that explains a failure traces every line, which makes it take many minutes here.
_phases = [phase for phase in Phase if phase is not Phase.explain]
_patient = {"deadline": None, "suppress_health_check": list(HealthCheck), "phases": _phases}
settings.register_profile("quick", max_examples=20, derandomize=True, database=None, **_patient)
settings.register_profile("standard", settings.get_profile("quick"), max_examples=60)
settings.register_profile("thorough", max_examples=1500, derandomize=False, **_patient)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through all the libraries that tests import


@pytest.fixture(autouse=True)
def _no_wait_for_the_search_kernels(request, monkeypatch):
    """Numba takes a quarter of a minute to compile them, so only the slow tests use them."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("mlrpoly.networks.compilers.problem.numba_repays", lambda *_: False)


@pytest.fixture(autouse=True, scope="session")
def _names_for_docstrings(doctest_namespace):
    doctest_namespace.update(mp=mp, np=np)
