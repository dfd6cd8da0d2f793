"""The examples in the docs, the docstrings and the notebooks run."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbclient
import nbformat
import pytest

import eofkit

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [path for path in sorted(ROOT.glob("eofkit/**/*.py")) if ">>> import" in path.read_text("utf-8")]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::eofkit.EofWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(BLOCK.findall(page.read_text("utf-8"))), names)
    plt.close("all")
    assert "eofkit" in names


def test_the_citation_names_this_version():
    assert f"\nversion: {eofkit.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.filterwarnings("ignore:Filled .* missing value:eofkit.EofWarning")
@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.slow
def test_docstrings(path):
    examples = doctest.DocTestParser().get_doctest(path.read_text("utf-8").replace('"""', "\n"), {}, path.stem, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_its_figures(path):
    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert all(output.output_type != "error" for output in outputs)
    assert path.stat().st_size < 1e6


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path, monkeypatch, request):
    if "EOFKIT_TEST_DATA" in path.read_text("utf-8"):
        monkeypatch.setenv("EOFKIT_TEST_DATA", str(request.getfixturevalue("real_data")))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=str(tmp_path), timeout=300)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
