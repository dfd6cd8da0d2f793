"""`eofkit batch` and `eofkit compare`: what they promise to someone who leaves them alone."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from calling import finished, run, started
from threadpoolctl import threadpool_info

import eofkit
from eofkit._cli.batch import runner
from eofkit._cli.batch.jobs import find_runs
from eofkit._cli.batch.ledger import Ledger, Provenance
from eofkit._cli.batch.runner import BatchRunner
from eofkit._format.csv import write_table

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and named pipes")


def write_run(path, seed=0, scale=1.0):
    """Two planted modes. The first is a dipole, so its standard sign changes with the noise."""
    random = np.random.default_rng(seed)
    lat, lon = np.arange(20.0, 61, 10), np.arange(0.0, 80, 10)
    shapes = np.stack([np.outer(np.ones(5), np.linspace(-1, 1, 8)), np.outer(np.linspace(-1, 1, 5), np.ones(8))])
    values = np.tensordot(random.normal(size=(36, 2)) * [9, 3], shapes, 1) + random.normal(size=(36, 5, 8))
    coords = {"time": pd.date_range("2000-01-01", periods=36, freq="MS"), "lat": lat, "lon": lon}
    field = xr.DataArray(scale * values, coords, name="slp")
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    field.to_netcdf(path)
    return field


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def file_states(pattern="out/*.nc"):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path().glob(pattern)}


def changed(before, pattern="out/*.nc"):
    return {name for name, state in file_states(pattern).items() if before.get(name) != state}


def summary(name="summary.csv"):
    return pd.read_csv(Path("out") / name, keep_default_na=False)


def test_each_file_is_its_own_analysis_and_bad_ones_stop_no_other():
    fields = {name: write_run(f"in/{name}.nc", seed) for seed, name in enumerate(["=é [1]", "b c", "z"])}
    Path("in/broken.nc").write_text("not NetCDF")
    result = run("batch absent.nc 'in/*.nc' -o out -n 2 --detrend --jobs 2", 1)
    assert [line[:6] for line in result.stderr.splitlines()] == ["Error:"] * 2  # and no bar, since it is piped
    table = summary()
    assert list(table.status) == ["failed", "ok", "ok", "failed", "ok"]
    assert "No file matches" in table.error[0] and "cannot be opened" in table.error[3]
    assert table.output[1] == "'=é [1].nc"
    assert {path.name for path in Path("out").glob("[!.]*")} == {"summary.csv", *(f"{n}.nc" for n in fields)}
    for row, (name, field) in zip((1, 2, 4), fields.items(), strict=True):
        modes, expected = eofkit.open_modes(f"out/{name}.nc"), field.eof.fit(n_modes=2, detrend=1)
        xr.testing.assert_allclose(modes.patterns, expected.patterns)
        assert float(table.variance_fraction_2[row]) == pytest.approx(float(expected.variance_fraction[1]))
        assert "eofkit batch absent.nc" in modes.attrs["history"] and modes.attrs["source"].endswith(f"{name}.nc")


def test_a_rerun_does_only_what_is_missing_or_changed():
    for name in "abc":
        write_run(f"in/{name}.nc")
    line = "batch 'in/*.nc' -o out -j 1"
    run(f"{line} -n 2")
    before, table = file_states(), summary()
    assert "0 done, 3 up to date" in run("batch in/c.nc ./in/b.nc in/a.nc -o out -j 2 -n 2 --memory 1GB").stdout
    run(f"{line} -n 2")
    assert not changed(before) and summary().equals(table)
    Path("out/a.nc").unlink()
    write_run("in/b.nc", seed=1)
    run(f"{line} -n 2")
    assert changed(before) == {"a.nc", "b.nc"}
    before = file_states()
    run(f"{line} -n 1")
    assert changed(before) == {"a.nc", "b.nc", "c.nc"}
    assert list(summary().n_modes) == [1, 1, 1]


def test_a_glob_that_also_finds_the_results_leaves_them_out():
    write_run("in/a.nc")
    run("batch '**/*.nc' -o out")
    assert "1 file: 0 done, 1 up to date" in run("batch '**/*.nc' -o out").stdout


def test_figures_are_added_without_refitting():
    write_run("a.nc")
    run("batch a.nc -o out -n 1")
    before = file_states()
    run("batch --plot a.nc -o out -n 1")
    assert not changed(before) and Path("out/a.png").read_bytes().startswith(b"\x89PNG")
    assert "1 up to date" in run("batch a.nc -o out -n 1 --plot png").stdout


@pytest.mark.parametrize("name", ["b.nc", "summary.csv", "a.png"])
def test_a_foreign_file_stops_all_work(name):
    write_run("a.nc"), write_run("b.nc")
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert "--overwrite" in run("batch a.nc b.nc -o out --plot", 1).stderr
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]


def test_a_result_is_foreign_once_edited_or_to_a_namesake():
    write_run("x/a.nc"), write_run("y/a.nc", seed=1)
    run("batch x/a.nc -o out")
    run("batch y/a.nc -o out", 1)
    Path("out/a.nc").write_text("mine")
    run("batch x/a.nc -o out", 1)
    assert Path("out/a.nc").read_text() == "mine"
    run("batch x/a.nc -o out --overwrite")
    eofkit.open_modes("out/a.nc")


def test_inputs_are_never_overwritten():
    write_run("in/a.nc")
    before = file_states("in/*")
    assert "never overwritten" in run("batch in/a.nc -o in --overwrite", 1).stderr
    assert file_states("in/*") == before


def named_inputs(files):
    return {each.name: each.paths[0] for each in find_runs(files, Path("out"), by_run=False)}


def test_namesakes_are_told_apart_whatever_their_order():
    files = ["x/r1/a.nc", "y/r1/a.nc", "y/r2/A.nc", "y/b.1.nc", "y/c.nc", "y/c.nc4", "r2_A.nc"]
    for file in files:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).touch()
    named = named_inputs([*files, "./y/b.1.nc"])
    assert list(named.values()) == list(map(Path, files))
    assert len({name.lower() for name in named}) == len(files)
    assert {"x_r1_a", "y_r1_a", "b.1", "c", "c_2"} < named.keys()
    assert named_inputs(files[::-1]) == named


def test_a_reference_gives_all_results_its_signs():
    fields = [write_run(f"in/{seed}.nc", seed) for seed in range(6)]
    reference = fields[0].eof.fit(n_modes=2)
    agreements = [(each.eof.fit(n_modes=2).patterns * reference.patterns).sum(("lat", "lon")) for each in fields]
    assert np.min(agreements) < 0
    reference.to_netcdf("reference.nc")
    run("batch 'in/*.nc' -o out -n 2 --reference reference.nc")
    for path in Path("out").glob("*.nc"):
        assert ((eofkit.open_modes(path).patterns * reference.patterns).sum(("lat", "lon")) > 0).all()
    reference.orient(negative=reference).to_netcdf("reference.nc")
    assert "6 done" in run("batch 'in/*.nc' -o out -n 2 --reference reference.nc").stdout


def test_warnings_are_said_once_and_kept_for_every_file():
    for name in "ab":
        write_run("whole.nc").drop_isel(time=[4, 5]).to_netcdf(f"{name}.nc")
    assert run("batch a.nc b.nc -o out").stderr.count("gap in time") == 1
    assert summary().notes.str.contains("gap in time").all()
    assert "gap in time" in eofkit.open_modes("out/b.nc").attrs["notes"]


def runner_of(files, suffixes):
    runs = find_runs(files, Path("out"), by_run=False)
    return BatchRunner(runs, Path("out/summary.csv"), command="batch", suffixes=suffixes, settings=None, by_run=False)


def resources(job, *_):
    threads = max(library["num_threads"] for library in threadpool_info())
    return [{"threads": threads, "memory": job.memory, "notes": ""}]


def test_workers_share_the_cores_and_the_memory():
    runner = runner_of(["a.nc", "b.nc"], [".nc"])
    runner.run(resources, "", processes=2, memory="1GB")
    assert [rows[0]["memory"] for rows in runner.rows.values()] == [500_000_000] * 2
    assert all(rows[0]["threads"] <= max(1, os.cpu_count() // 2) for rows in runner.rows.values())


def two_results(job, _):
    """The second result fails until a file `fixed` exists."""
    rows = []
    for suffix in job.suffixes:
        if (own := job.saved(suffix)) is None:
            own = [{"part": suffix, "mode": mode} for mode in (1, 2)]
            if suffix == "_b.txt" and not Path("fixed").exists():
                own = [{"part": suffix, "error": "not yet"}]
            else:
                with job.writing(suffix, own) as staged:
                    staged.write_text(suffix)
        rows += own
    return rows


def test_a_job_may_have_several_results_of_which_some_fail():
    runner = runner_of(["run.nc"], ["_a.txt", "_b.txt"])
    runner.run(two_results, "")
    assert runner.n_failed == 1 and list(summary().status) == ["ok", "ok", "failed"]
    before = file_states("out/*.txt")
    Path("fixed").touch()
    runner_of(["run.nc"], ["_a.txt", "_b.txt"]).run(two_results, "")
    assert changed(before, "out/*.txt") == {"run_b.txt"}
    assert list(summary().output) == ["run_a.txt"] * 2 + ["run_b.txt"] * 2


def test_batches_that_share_a_folder_keep_each_others_rows(monkeypatch):
    write_run("x/a.nc"), write_run("y/b.nc"), write_run("y/a.nc")
    Path("x/broken.nc").touch()

    def overtaken(table, path):
        """Another batch runs from start to end while this one writes its table."""
        monkeypatch.setattr(runner, "write_table", write_table)
        run("batch y/b.nc -o out")
        write_table(table, path)

    monkeypatch.setattr(runner, "write_table", overtaken)
    run("batch x -o out", 1)
    assert list(summary().run) == ["a", "broken", "b"]
    Path("x/broken.nc").unlink()
    assert "made with other options" in run("batch y/b.nc -o out -n 1").stderr
    assert list(summary().run) == ["b", "a"]
    # From another host, the first input cannot be seen. Its result is still not that of its namesake.
    Path("x/a.nc").unlink()
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    assert "--overwrite" in run("batch y/a.nc -o out", 1).stderr


def test_a_batch_leaves_alone_what_another_is_writing():
    write_run("a.nc")
    ledger, provenance = Ledger(Path("out")), Provenance("", "", [])
    killed = [ledger.writing(Path("out", name), provenance) for name in ("a.nc", "old.nc")]
    for writer, age in zip(killed, (60, 100_000), strict=True):
        staged = writer.__enter__()
        staged.touch()
        for path in (staged, staged.parent):
            os.utime(path, (time.time() - age,) * 2)
    with ledger.writing(Path("out/b.nc"), provenance) as staged:
        staged.write_text("from another host")
        run("batch a.nc -o out")
        assert list(Path("out").rglob("*.part")) == [staged]
    assert ledger.provenance(Path("out/b.nc")) == provenance


@posix
def test_a_job_that_hangs_is_stopped():
    runner = runner_of(["a.nc", "b.nc", "c.nc"], [".nc"])
    runner.run(hang_on_b, "", processes=1, timeout=1)
    assert list(summary().status) == ["ok", "failed", "ok"] and "--timeout" in summary().error[1]
    os.mkfifo("b.nc")
    assert "stopped after 0.1 seconds" in run("batch b.nc -o other --timeout 0.1", 1).stderr


def hang_on_b(job, _):
    time.sleep(600 if job.run.name == "b" else 0)
    return [{}]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@posix
def test_a_dead_worker_stops_no_other_file():
    write_run("a.nc"), write_run("c.nc")
    os.mkfifo("b.nc")  # holds its worker until that is killed
    with started("batch a.nc b.nc c.nc -o out --jobs 1") as batch:
        wait_for(Path("out/a.nc").exists)
        worker = psutil.Process(batch.pid).children()[-1]
        wait_for(lambda: worker.cpu_percent(0.5) == 0 and worker.status() == psutil.STATUS_SLEEPING)
        worker.kill()
        status, errors = finished(batch)
    assert status == 1 and "b.nc: Its worker died" in errors
    assert list(summary().status) == ["ok", "failed", "ok"]


def test_a_row_that_a_killed_batch_left_half_written_is_removed(monkeypatch):
    write_run("in/0.nc", 0)
    with monkeypatch.context() as killed:
        killed.setattr("shutil.rmtree", lambda *_, **__: None)
        killed.setattr(Path, "replace", lambda *_: None)
        Ledger(Path("out")).enter(Path("out/summary.csv"), "0", {})
    (staged,) = Path("out").rglob("*.part")
    for path in (staged, staged.parent):
        os.utime(path, (time.time() - 60,) * 2)
    run("batch in/0.nc -o out --jobs 1")
    assert not list(Path("out").rglob("*.part"))


@posix
@pytest.mark.parametrize("how", ["SIGKILL", "SIGTERM"])
def test_a_killed_batch_leaves_whole_files_and_no_workers(how):
    for number in range(16):
        write_run(f"in/{number}.nc", number)
    line = "batch 'in/*.nc' -o out --jobs 2"
    with started(line) as batch:
        wait_for(lambda: list(Path().glob("out/*.nc")))
        workers = psutil.Process(batch.pid).children()
        os.kill(batch.pid, getattr(signal, how))
        assert "Traceback" not in finished(batch)[1]
    wait_for(lambda: all(map(is_gone, workers)))
    before = file_states()
    assert workers and 0 < len(before) < 16
    for path in Path("out").glob("[!.]*"):
        eofkit.open_modes(path)
    run(line)
    assert len(changed(before)) == 16 - len(before)
    assert not list(Path("out").rglob("*.part"))


def test_compare():
    observed = write_run("observed.nc").eof.fit(n_modes=2)
    observed.to_netcdf("modes.nc")
    write_run("in/double.nc", scale=2)
    other = write_run("other.nc", seed=1).convert_calendar("360_day", align_on="date").sortby("lat", False)
    other.to_netcdf("in/other.nc")
    Path("in/broken.nc").touch()
    run("compare modes.nc 'in/*.nc' -o out", 1)
    table = summary("metrics.csv")
    assert list(table.status) == ["failed", "ok", "ok", "ok", "ok"]
    assert list(table["mode"][1:]) == ["1", "2", "1", "2"]
    np.testing.assert_allclose(table.amplitude_ratio[1:3].astype(float), 2)
    np.testing.assert_allclose(table.rmse[3:].astype(float), observed.compare(other).rmse)
    before = file_states("out/*.[np]*")
    assert set(before) == {"double.nc", "other.nc", "panel.png", "taylor.png"}
    run("compare modes.nc in/double.nc in/other.nc -o out")
    assert not changed(before, "out/*.[np]*")
    run("compare modes.nc in/double.nc -o out")
    assert changed(before, "out/*.[np]*") == {"panel.png", "taylor.png"}


def test_files_as_found_are_fitted_or_fail_with_advice(real_data):
    run(f"batch '{real_data}/as_found/*.nc' -o out -n 1", 1)
    failed = summary().query("status == 'failed'")
    errors = {Path(file).stem: error for file, error in zip(failed.file, failed.error, strict=True)}
    assert list(errors) == ["stations_ahccd", "tao_ragged", "variable_per_station", "wrf_output"]
    assert "--var" in errors["stations_ahccd"] and "--var" in errors["wrf_output"]
