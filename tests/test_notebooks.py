"""Each notebook runs from top to bottom in an empty folder."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


def printed(name, folder):
    """Its text, and how many pictures it showed."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return "".join(each.get("text", "") for each in outputs), sum(
        "image/png" in each.get("data", ()) for each in outputs
    )


def test_the_plan_notebook(tmp_path):
    text, pictures = printed("plan", tmp_path)
    assert re.search(r"ok: 4 stages.*unfamiliar_scene already_at_goal\nreached", text, re.DOTALL)
    assert pictures == 5


@pytest.mark.parametrize(("name", "gain"), [("fine_tune", 60), ("explore", 30)])
@pytest.mark.slow
def test_the_notebooks_that_learn(tmp_path, name, gain):
    text, pictures = printed(name, tmp_path)
    before, after = map(int, re.findall(r"(?:before|after): (\d+)%", text))
    assert after >= before + gain
    assert pictures == 1
