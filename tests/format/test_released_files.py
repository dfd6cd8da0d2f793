"""Files that a release wrote give today what they gave then. Each saved format has a folder, tests/formatN."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from released_results import RESULTS, TESTS, read

import eofkit

FILES = sorted(path for path in TESTS.glob("format[0-9]*/*.nc") if path.stem in RESULTS)
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")


def assert_as_released(found, path):
    with np.load(path.with_name("expected.npz")) as archive:
        expected = {name: archive[name] for name in archive if name.startswith(f"{path.stem}/")}
    assert expected
    for name, values in expected.items():
        if values.dtype.kind in "fc":
            tolerance = 100 * np.finfo(values.dtype).eps if values.real.dtype == np.float32 else 1e-9
            size = np.abs(np.nan_to_num(values)).max()
            assert np.shape(found[name]) == values.shape, name
            np.testing.assert_allclose(found[name], values, rtol=0, atol=tolerance * size, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], values, err_msg=name)


@each_file
def test_a_released_file_gives_the_released_numbers(path):
    assert_as_released(read(path), path)


@each_file
def test_a_released_file_can_be_pickled_and_saved_again(path, tmp_path):
    pickle.loads(pickle.dumps(eofkit.open_modes(path))).to_netcdf(tmp_path / path.name)
    assert_as_released(read(tmp_path / path.name), path)


def test_released_files_open_in_a_process_that_has_fitted_nothing():
    script = "import sys, eofkit; [eofkit.open_modes(path) for path in sys.argv[1:]]"
    subprocess.run([sys.executable, "-c", script, *FILES], check=True)
