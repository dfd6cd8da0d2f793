"""Model archives: `open_runs`, `--by-run` and `fit --dim member,time`, on CMIP trees with tiny grids."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from calling import run
from matplotlib import pyplot

import eofkit
from eofkit import open_runs
from eofkit._io.archives.run_files import spellings, without_dates
from eofkit._plotting import evaluation

pytestmark = pytest.mark.slow

LAT, LON = np.arange(20.0, 61, 10), np.arange(0.0, 80, 10)


def simulated(seed, name="psl", calendar="noleap", units="Pa", years=(2000, 2005)):
    random = np.random.default_rng(seed)
    starts = xr.date_range(str(years[0]), f"{years[1]}-12", freq="MS", calendar=calendar, use_cftime=True)
    shapes = np.stack([np.outer(np.ones(5), np.linspace(-1, 2, 8)), np.outer(np.linspace(-1, 1, 5), np.ones(8))])
    values = np.tensordot(random.normal(size=(len(starts), 2)) * [9, 3], shapes, 1)
    coords = {"time": starts + pd.Timedelta(days=14), "lat": LAT, "lon": LON}
    return xr.DataArray(values + random.normal(size=values.shape), coords, name=name, attrs={"units": units})


def write(field, path, attrs=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    field.to_dataset().assign_attrs(attrs or {}).to_netcdf(path)


def parts_of(field, count):
    if "time" not in field.dims:
        return {"": field}
    parts = [field[index] for index in np.array_split(np.arange(len(field)), count)]
    return {"_" + "-".join(part.time.dt.strftime("%Y%m").values[[0, -1]]): part for part in parts}


def cmip6(root, field, model, member, parts=1, version="v20190308", experiment="historical", table="Amon", grid="gn"):
    attrs = {"source_id": model, "experiment_id": experiment, "variant_label": member, "sub_experiment_id": "none"}
    attrs |= {"table_id": table, "grid_label": grid, "frequency": table[-3:].replace("Ofx", "fx")}
    folder = Path(root, "CMIP6/CMIP/INSTITUTE", model, experiment, member, table, field.name, grid, version)
    for dates, part in parts_of(field, parts).items():
        write(part, folder / f"{field.name}_{table}_{model}_{experiment}_{member}_{grid}{dates}.nc", attrs)
    return folder


def cmip5(root, field, model, realization, parts=1, version="v20110101"):
    attrs = {"model_id": model, "experiment_id": "historical", "realization": realization, "frequency": "mon"}
    attrs |= {"initialization_method": 1, "physics_version": 1, "table_id": "Table Amon (12 November 2010) 6e535d"}
    member = f"r{realization}i1p1"
    folder = Path(root, "cmip5/output1/INSTITUTE", model, "historical/mon/atmos/Amon", member, version, field.name)
    for dates, part in parts_of(field, parts).items():
        write(part, folder / f"{field.name}_Amon_{model}_historical_{member}{dates}.nc", attrs)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Four runs of pressure; two are split, two have an older version, and one also has another variable."""
    root = tmp_path_factory.mktemp("archive")
    runs = {
        "Alpha_historical_r2i1p1f1": simulated(0),
        "Alpha_historical_r10i1p1f1": simulated(1),
        "Beta-CM_historical_r1i1p1f2": simulated(2, calendar="360_day", years=(2001, 2005)),
        "Old5_historical_r1i1p1": simulated(3),
    }
    first, second, third, fourth = runs.values()
    folder = cmip6(root, first, "Alpha", "r2i1p1f1", parts=3)
    (folder.parent / "latest").symlink_to(folder.name)
    cmip6(root, simulated(9), "Alpha", "r2i1p1f1", parts=2, version="v20180101")
    cmip6(root, simulated(8, "tos", units="degC"), "Alpha", "r2i1p1f1", table="Omon")
    cmip6(root, second, "Alpha", "r10i1p1f1")
    cmip6(root, third, "Beta-CM", "r1i1p1f2")
    cmip6(root, third[0].drop_vars("time").rename("orog"), "Beta-CM", "r1i1p1f2", table="fx")
    cmip5(root, fourth, "Old5", 1, parts=2)
    cmip5(root, simulated(7), "Old5", 1, version="v1")
    (root / "wget.sh").write_text("not data")
    return root, runs


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name="summary.csv"):
    return pd.read_csv(Path("out") / name, keep_default_na=False)


def test_open_runs_joins_the_latest_version_of_each_run(archive):
    root, expected = archive
    with pytest.warns(eofkit.EofNotice) as caught:
        runs = open_runs(root, "psl")
    assert [str(each.message) for each in caught] == [
        "Took the latest version of psl in Alpha_historical_r2i1p1f1, v20190308, and not v20180101.",
        "Took the latest version of psl in Old5_historical_r1i1p1, v20110101, and not v1.",
    ]
    assert list(runs) == list(expected)
    for name, field in runs.items():
        assert field.chunks
        xr.testing.assert_equal(field, expected[name])
    with pytest.warns(eofkit.EofNotice, match="Left out 3 runs without tos"):
        assert list(open_runs(root, "tos")) == ["Alpha_historical_r2i1p1f1"]
    with pytest.raises(eofkit.EofError, match=r"None of the files holds 'slp'. They hold: .*psl"):
        open_runs(root, "slp")


def test_attributes_count_before_names_and_stay_text():
    field = simulated(0)
    attrs = {"source_id": "../=Odd/model", "experiment_id": "amip", "variant_label": "r1i1p1f1"}
    write(field[:30], "in/one.nc", attrs)
    write(field[30:], "in/elsewhere/two.nc", attrs)
    run("batch in -o out --by-run")
    assert {path.name for path in Path("out").glob("[!.]*")} == {"summary.csv", "-Odd-model_amip_r1i1p1f1.nc"}
    assert list(table().n_samples) == [72]
    assert "1 run: 1 done" in run("batch in -o by_default").stdout


def test_grids_frequencies_and_experiments_are_separate_runs():
    for options in ({}, {"grid": "gr"}, {"table": "day"}, {"experiment": "amip"}):
        cmip6("in", simulated(0), "M", "r1i1p1f1", **options)
    suffixes = ["amip_r1i1p1f1", *(f"historical_r1i1p1f1_{suffix}" for suffix in ("day", "mon_gn", "mon_gr"))]
    assert list(open_runs("in")) == [f"M_{suffix}" for suffix in suffixes]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("ersst.1960.nc", "ersst"),
        ("b.e21.LE2-1001.001.cam.h0.PSL.185001-185912.nc", "b.e21.LE2-1001.001.cam.h0.PSL"),
        ("case.cam.h0.0001-01.nc", "case.cam.h0"),
        ("ORCA1_1m_19500101_19501231_grid_T.nc", "ORCA1_1m_grid_T"),
        ("wrfout_d01_2000-01-24_12:00:00", "wrfout_d01"),
        ("20200101090000-JPL-L4.nc", "JPL-L4"),
        ("member1001_185001-185912.nc", "member1001"),
        ("run001.nc", "run001"),
        ("oisst/1980/01/19800115.nc", "oisst"),
    ],
)
def test_dates_are_taken_out_of_names(path, name):
    assert spellings(without_dates(Path(path)), is_pattern=True)[0] == name


def test_runs_by_name():
    field = simulated(0)
    for folder in "ab":
        write(field[:12], f"in/{folder}/2000/sst_200001-200012.nc")
        write(field[12:], f"in/{folder}/2001/sst_200101-200512.nc")
    for number in (1001, 1002):
        write(field, f"in/member_{number}.nc")
    runs = open_runs("in")
    assert {name: len(each) for name, each in runs.items()} == dict.fromkeys(
        ["a_sst", "b_sst", "member_1001", "member_1002"], 72
    )


def test_cell_areas_are_found_under_another_experiment():
    field = simulated(0, "tos").assign_attrs(cell_measures="area: areacello").drop_vars(["lat", "lon"])
    field = field.rename(lat="j", lon="i")
    lon, lat = np.meshgrid(LON, LAT)
    field = field.assign_coords(latitude=(("j", "i"), lat + lon / 10), longitude=(("j", "i"), lon))
    areas = np.random.default_rng(0).uniform(1, 5, (3, 5, 8))
    area, other, air = (field[0].drop_vars("time").copy(data=each).drop_attrs().rename("areacello") for each in areas)
    cmip6("in", field, "M", "r2i1p1f1", table="Omon", parts=2)
    cmip6("in", area, "M", "r1i1p1f1", table="Ofx", experiment="piControl")
    cmip6("in", air.rename("areacella"), "M", "r2i1p1f1", table="fx")
    cmip6("in", other, "N", "r2i1p1f1", table="Ofx")
    run("batch in -o out --by-run")
    run("fit 'in/**/*.nc' --var tos -o one.nc")
    for path in ("out/M_historical_r2i1p1f1.nc", "one.nc"):
        np.testing.assert_allclose(eofkit.open_modes(path).weights, area / area.mean())


def test_batch_by_run(archive):
    root, runs = archive
    shutil.copytree(root, "in", symlinks=True)
    line = "batch in -o out --by-run --var psl -n 2 --period 2000 2004"
    result = run(line)
    assert "4 runs: 4 done" in result.stdout and "latest version" in result.stderr
    rows = table()
    assert list(rows.model + " " + rows.member)[1:] == ["Alpha r10i1p1f1", "Beta-CM r1i1p1f2", "Old5 r1i1p1"]
    assert list(rows.n_files) == [3, 1, 1, 2]
    assert list(rows.period)[1:3] == ["2000-01-15 to 2004-12-15", "2001-01-15 to 2004-12-15"]
    assert list(rows.notes.str.contains("only part of --period")) == [False, False, True, False]
    for name, field in runs.items():
        expected = field.sel(time=slice("2000", "2004")).eof.fit(n_modes=2)
        xr.testing.assert_allclose(eofkit.open_modes(f"out/{name}.nc").pcs, expected.pcs)
    # A new version replaces its run's result, and a damaged last part fails its run instead of shortening it.
    cmip6("in", simulated(5), "Alpha", "r10i1p1f1", version="v20240101")
    max(Path("in").glob("**/v20110101/psl/*.nc")).write_text("cut")
    assert "1 done, 2 up to date, 1 failed" in run(line, 1).stdout
    assert list(table().query("status == 'failed'").model) == ["Old5"]


def test_with_by_file_each_file_is_analysed(archive):
    result = run(f"batch '{archive[0]}/**/v20110101/psl/*.nc' -o out -n 1 --by-file")
    assert "2 files: 2 done" in result.stdout and not result.stderr
    assert list(table().model) == ["Old5"] * 2


def test_compare_by_run_converts_units_and_labels_its_figures(archive, monkeypatch):
    root, runs = archive
    observed = (runs["Old5_historical_r1i1p1"] / 100).assign_attrs(units="hPa").eof.fit(n_modes=1)
    observed.to_netcdf("observed.nc")
    drawn = []
    for name in ("panel", "taylor"):
        monkeypatch.setattr(evaluation, name, lambda _, runs: drawn.append(list(runs)) or pyplot.figure())
    run(f"compare observed.nc {root} -o out --by-run")
    assert drawn == [["Alpha r2i1p1f1", "Alpha r10i1p1f1", "Beta-CM r1i1p1f2", "Old5 r1i1p1"]] * 2
    rows = table("metrics.csv")
    assert list(rows.run) == list(runs) and rows.period[2] == "2001-01-15 to 2005-12-15"
    assert rows.amplitude_ratio[3] == pytest.approx(1)
    pattern = xr.load_dataset("out/Old5_historical_r1i1p1.nc").pattern
    assert pattern.units == "hPa"
    np.testing.assert_allclose(pattern, observed.patterns, rtol=1e-6)


def test_fit_pools_runs_over_their_common_months(archive):
    root, runs = archive
    assert "--dim member,time" in run(f"fit {root} --var psl -o pooled.nc", 1).stderr
    assert "leaves out 36 steps" in run(f"fit {root} --var psl --dim member,time -n 2 -o pooled.nc").stderr
    values = np.stack([field.values[-60:] for field in runs.values()])
    ensemble = xr.DataArray(values, {"lat": LAT, "lon": LON}, ("member", "time", "lat", "lon"))
    modes = eofkit.open_modes("pooled.nc")
    np.testing.assert_allclose(modes.pcs, ensemble.eof.fit(dim=("member", "time"), n_modes=2).pcs, atol=1e-6)
    assert list(modes.pcs.member.values[:2]) == ["Alpha r2i1p1f1", "Alpha r10i1p1f1"]


def test_pooled_runs_get_one_unit_and_need_one_grid():
    field = simulated(0)
    write(field, "a.nc")
    write((field / 100).assign_attrs(units="hPa"), "b.nc")
    write(field.assign_coords(lon=LON + 5), "c.nc")
    assert "from hPa to Pa" in run("fit a.nc b.nc --dim member,time -o pooled.nc").stderr
    pcs = eofkit.open_modes("pooled.nc").pcs
    np.testing.assert_allclose(pcs.sel(member="a"), pcs.sel(member="b"), atol=1e-6)
    write(field[:30], "early.nc"), write(field[30:], "late.nc")
    for files, shape in (("a.nc b.nc", {"member", "time", "mode"}), ("early.nc late.nc", {"time", "mode"})):
        run(f"project pooled.nc {files} -o pcs.nc --overwrite")
        assert set(xr.load_dataset("pcs.nc").pcs.dims) == shape
    assert "different values of 'lon'" in run("fit a.nc c.nc --dim member,time -o other.nc", 1).stderr


def test_a_real_run_with_a_month_in_two_files(real_data):
    line = f"batch {real_data}/as_found/cmip5_overlap -o out --by-run -n 1"
    assert "--overlap" in run(line, 1).stderr
    run(f"{line} --overlap last")
    assert table().loc[0, ["run", "n_files", "n_samples"]].tolist() == ["HadGEM2-ES_rcp85_r1i1p1", 13, 294 * 12 + 1]


def test_a_real_ensemble_with_a_file_for_each_member(real_data):
    run(f"fit {real_data}/fields/ensemble_tas --dim member,time -n 1 --region 0 60 0 60 -o pooled.nc")
    assert dict(eofkit.open_modes("pooled.nc").pcs.sizes) == {"member": 4, "time": 110, "mode": 1}
