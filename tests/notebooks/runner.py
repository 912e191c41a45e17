"""A pytest plugin that runs each notebook as a test: `pytest tutorials/01_*.ipynb`.

A notebook runs from top to bottom in a real kernel, in a copy of its folder, so it imports the
installed package. No cell may fail or write to stderr, unless it is tagged `raises-exception`, in
which case it must fail.

A tutorial's exercise is three tagged cells: the `exercise` to edit, its `check`, and a Markdown
`solution`. The check must refuse the exercise as it is given. The solution's code is then run in
place of the exercise, and the check must accept it.
"""

import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
STATED_TIME = re.compile(r"\d\s*(?:[nµum]s|(?:nano|micro|milli)?seconds?)\b")


def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".ipynb":
        return Notebook.from_parent(parent, path=file_path)
    return None


class Notebook(pytest.File):
    """Being a file of its own, each notebook can go to any of xdist's workers."""

    def collect(self):
        yield pytest.Function.from_parent(self, name="runs", callobj=runs)


def runs(request, tmp_path, tmp_path_factory, monkeypatch):
    notebook = nbformat.read(request.path, as_version=4)
    nbformat.validate(notebook)
    for cell in notebook.cells:
        assert not cell.get("outputs"), "Notebooks are committed without their outputs."
        if cell.cell_type == "markdown":
            assert not STATED_TIME.search(cell.source), "A time is measured, and never stated."

    for name in {"tutorials", request.path.parent.name}:  # all use the tutorials' photographs
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("HALIDE_NB_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "notebooks"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.delenv("PYTHONPATH", raising=False)

    given = tagged(notebook, "check")
    solved = add_solution(notebook) if given else None
    folder = tmp_path / request.path.parent.relative_to(ROOT)
    NotebookClient(notebook, timeout=600).execute(cwd=folder)
    nbformat.write(notebook, folder / request.path.name)  # to read when a test fails

    for cell in notebook.cells:
        outputs = cell.get("outputs", [])
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        failed = any(output.output_type == "error" for output in outputs)
        assert failed == ("raises-exception" in cell.metadata.get("tags", ())), cell.source
    if given:
        assert "Not yet" in shown(given[0])
        assert "Solved" in shown(solved), shown(solved)


def add_solution(notebook):
    """Appends the solution and the check again, and returns that check."""
    (check,), (solution,) = tagged(notebook, "check"), tagged(notebook, "solution")
    assert len(tagged(notebook, "exercise")) == 1
    (code,) = re.findall(r"(?s)<details>.*```python\n(.*?)\n```.*</details>", solution.source)
    notebook.cells += map(nbformat.v4.new_code_cell, (code, check.source))
    return notebook.cells[-1]


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def shown(cell):
    return "".join(it.get("text") or it.data["text/plain"] for it in cell.outputs)
