"""Stored models of every architecture and optional part still give the outputs that release 0.7.0 gave."""

import numpy as np
import pytest
from stored_models import (
    REFERENCE_DIRECTORY,
    assemble_model,
    compute_outputs,
    disable_autocast,
    find_mismatches,
    read_recipe,
    write_model,
)

CASES = sorted(path.parent.name for path in REFERENCE_DIRECTORY.glob("*/recipe.json"))


@pytest.mark.parametrize("case", CASES)
def test_a_stored_model_plans_decodes_and_acts_as_it_did(case, tmp_path, monkeypatch):
    disable_autocast(monkeypatch)
    outputs = compute_outputs(write_model(*assemble_model(case), tmp_path), read_recipe(case))
    assert find_mismatches(outputs, dict(np.load(REFERENCE_DIRECTORY / case / "outputs.npz"))) == []
