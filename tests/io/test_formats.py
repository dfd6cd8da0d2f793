"""Groups, GRIB, and formats that eofkit does not read."""

import pickle
import shutil

import numpy as np
import pytest
import xarray as xr
from planted import field

import eofkit
from eofkit import EofError
from eofkit._io.opening import open_file


def test_groups(tmp_path):
    data, path = field(), tmp_path / "t.nc"
    xr.DataTree.from_dict({"/": data.coords.to_dataset(), "/Grid/Day": data.to_dataset()}).to_netcdf(path)
    for name in ("Grid/Day/t", "/Grid/Day/t", "t", None):
        assert eofkit.open_field(path, name).identical(data)
    with pytest.raises(EofError, match=r"no group 'Swath'.*Grid/Day/t"):
        eofkit.open_field(path, "Swath/t")
    (data + 1).to_netcdf(path, "a", group="Night")
    assert eofkit.open_field(path, "Night/t").equals(data + 1)
    with pytest.raises(EofError, match=r"several groups.*Grid/Day/t, Night/t"):
        eofkit.open_field(path)
    with open_file(path) as root, open_file(path, "Night/t") as night:
        assert (list(root), list(night)) == ([], ["t"])


def test_grib(real_data, tmp_path):
    path = shutil.copy(real_data / "as_found/era5_t2m.grib", tmp_path)
    opened = pickle.loads(pickle.dumps(eofkit.open_field(path)))
    expected = xr.open_dataarray(path, engine="cfgrib", indexpath="")
    np.testing.assert_array_equal(opened[:30], expected[:30])
    np.testing.assert_array_equal(opened.time, expected.time)
    assert len(list(tmp_path.iterdir())) == 1
    with open(path, "r+b") as file:  # noqa: PTH123
        file.truncate(20_001)
    with pytest.raises(EofError, match=r"era5_t2m\.grib"):
        eofkit.open_field(path)


@pytest.mark.parametrize(
    ("name", "content", "way"), [("a.tif", b"II*\0\x08\0\0\0", "rioxarray"), ("a.csv", b"date,a,b\n", "read_csv")]
)
def test_other_formats_are_shown_the_way(name, content, way, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EofError, match=f"{name}.*{way}"):
        eofkit.open_field(tmp_path / name)
