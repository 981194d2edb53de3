import pytest

from mlrpoly.inference import queries


@pytest.fixture(scope="module", params=["plain passes", "compiled"])
def either_route(request):
    """Small float distributions skip the engine, so tests also force them through it."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "compiled":
            patch.setattr(queries, "_LARGEST_UNCOMPILED", 0)
        yield
