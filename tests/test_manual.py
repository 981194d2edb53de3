"""The code in the README, the docs and the examples runs, and prints what it says."""

import doctest
import inspect
import json
import re
import runpy

import pytest

import mlrpoly as mp
from tests.support import PACKAGE, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def _scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page):
    text, names = page.read_text(encoding="utf-8"), {}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for kind, code in re.findall(r"```(python|pycon)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(code, names)
        else:
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            assert not runner.run(test, clear_globs=False).failed
            names = test.globs
    for target in re.findall(r"\]\(([^)#:]+)[)#]", re.sub(r"```.*?```", "", text, flags=re.DOTALL)):
        assert (page.parent / target).exists(), target


def test_the_reference_lists_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    names = {
        name
        for module in (mp, mp.dask, mp.plot, mp.sklearn, mp.strategies)
        for name in module.__all__
    }
    for kind in (mp.BayesNet, mp.Evaluator, mp.Encoding):
        names |= {name for name, _ in inspect.getmembers(kind) if not name.startswith("_")}
    assert names <= words


def test_the_architecture_page_maps_every_file():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert {path.stem for path in PACKAGE.rglob("[a-z]*.py")} <= set(re.findall(r"\w+", text))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


def test_the_notebook_shows_what_its_cells_give():
    names = {}
    for cell in json.loads((ROOT / "examples" / "algebra_tour.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = cell["source"]
            exec("".join(statements), names)
            shown = "".join(cell["outputs"][0]["data"]["text/plain"])
            assert repr(eval(last, names)).split() == shown.split()
