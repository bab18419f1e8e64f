"""Files written by earlier code still open, and still say the same."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import uqzoo

FOLDER = Path(__file__).parents[1] / "saved"
FILES = sorted(FOLDER.glob("format-*/*.nc"))
SCRIPT = """
import json, sys
import uqzoo
from make import answers

found = {path: answers(uqzoo.load(path)) for path in sys.argv[1:]}
print(json.dumps({**found, "imported": sorted({"pymc", "pytensor", "nutpie"} & set(sys.modules))}))
"""


@pytest.fixture(scope="module")
def found():
    command = [sys.executable, "-c", SCRIPT, *map(str, FILES)]
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_new_process_gives_the_saved_answers(found, path):
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(found[str(path)][name], expected, 1e-6, 1e-10, err_msg=name)


def test_loading_and_predicting_need_no_pymc(found):
    assert FILES
    assert found["imported"] == []


def test_a_fold_of_an_old_fit_keeps_its_form():
    network, ensemble = (uqzoo.load(FOLDER / f"format-1/{name}.nc") for name in ("bnn", "bne"))
    assert network.model.prepare_again(network.data)["sizes"].tolist() == [2, 3, 2]
    assert "follows_noise" not in ensemble.model.prepare_again(ensemble.data)


@pytest.mark.parametrize("name", ["bnn", "deep-kernel", "dropout"])
def test_an_old_networks_draws_have_the_dimensions_of_todays(name):
    old, new = (uqzoo.load(FOLDER / f"format-{number}/{name}.nc") for number in (5, 6))
    assert old.trace["posterior"]["weights"].dims == new.trace["posterior"]["weights"].dims
