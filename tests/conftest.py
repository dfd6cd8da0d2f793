import os
from pathlib import Path

import pytest
import xarray as xr

os.environ.setdefault("MPLBACKEND", "Agg")
# The tests run side by side, where idle BLAS threads would spin in each other's way.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real files, which is not part of the repository."""
    folder = os.environ.get("EOFKIT_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("EOFKIT_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def height(real_data):
    """Winter 500 hPa height over the North Atlantic."""
    return xr.load_dataset(real_data / "fields/hgt_djf.nc").z


@pytest.fixture(scope="session")
def winter_sst(real_data):
    return xr.load_dataset(real_data / "fields/sst_ndjfm_anom.nc").sst


@pytest.fixture(scope="session")
def ersst(real_data):
    return xr.open_mfdataset(str(real_data / "fields/ersst_v3b/*.nc")).sst.load()
