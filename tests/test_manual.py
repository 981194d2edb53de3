"""The code in the README, the docs and the examples runs, and prints what it says."""

import json
import re
import runpy

import pytest

import mlrpoly as mp
from scripts.run_page import run_page
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
LONG_PAGES = {"learning.md", "serving.md", "survey.md", "testing.md", "ecosystem.md"}


@pytest.fixture(autouse=True)
def _scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.slow] * (page.name in LONG_PAGES)) for page in PAGES],
    ids=lambda page: page.name,
)
def test_pages(page, tmp_path):
    assert run_page(page) == 0
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target
    if page.parent.name == "tutorials":
        drawn = {picture.name for picture in tmp_path.glob("*.png")}
        assert drawn
        assert drawn == set(re.findall(r"\]\(images/(.+?)\)", text))


@pytest.mark.parametrize(
    ("shown", "flag", "failures"),
    [
        ("('a', 0.5)", "", 0),
        ("('a', 0.52)", "", 1),
        ("('a', 0.52)", "# doctest: +LEARNED", 0),
        ("('a', 0.54)", "# doctest: +LEARNED", 1),
        ("('b', 0.5)", "# doctest: +LEARNED", 1),
    ],
)
def test_a_page_fails_if_it_shows_another_result(shown, flag, failures, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```pycon\n>>> 'a', 1 / 2 {flag}\n{shown}\n```\n", encoding="utf-8")
    assert run_page(page) == failures


def test_the_reference_has_an_entry_for_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    entries = re.findall(r"\.\. auto(?:class|function|exception):: (\w+)", text)
    assert sorted(entries) == sorted(mp.__all__)


@pytest.mark.slow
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
