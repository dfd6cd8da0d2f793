"""An output folder loses no result, shows no stale figure, and tells nothing that the user did not type."""

import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from calling import run
from matplotlib import pyplot
from planted import field, quietly

import eofkit
from eofkit._cli.batch.ledger import content_digest, digest
from eofkit._plotting import evaluation


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "unspoken").mkdir()
    monkeypatch.chdir(tmp_path / "unspoken")
    for name in ("panel", "taylor"):
        monkeypatch.setattr(evaluation, name, lambda *_: pyplot.figure(figsize=(1, 1)))


def write(path, seed=0):
    Path(path).parent.mkdir(exist_ok=True)
    field(seed=seed, name="sst").to_netcdf(path)


def outputs():
    return {path.name for path in Path("out").glob("[!.]*")}


BATCH, COMPARE = "batch a.nc -n 1 -j 1 -o out", "compare modes.nc a.nc -j 1 -o out"


@pytest.fixture
def inputs():
    write("a.nc")
    field(name="sst").eof.fit(n_modes=1).to_netcdf("modes.nc")


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(("first", "second"), [(BATCH, COMPARE), (COMPARE, BATCH)])
def test_a_command_replaces_its_own_results_and_no_others(first, second, is_old):
    run(first)
    if is_old:  # the records as version 0.1 wrote them
        for output in Path("out").glob("*.*[a-z]"):
            if output.is_file():
                path = Path("out/.eofkit", f"{digest(output.name, content_digest(output))[:32]}.json")
                source = str(Path("a.nc").resolve()) if output.name == "a.nc" else ""
                old = {"source": source, "key": "old", "identity": source, "host": "elsewhere"}
                path.write_text(json.dumps(old | {"rows": json.loads(path.read_text())["rows"]}))
    before = Path("out/a.nc").read_bytes()
    assert "--overwrite" in run(second, 1).stderr
    assert Path("out/a.nc").read_bytes() == before
    write("a.nc", 1)
    assert "1 done" in run(first).stdout
    run(f"{second} --overwrite")


def test_the_result_of_a_deleted_input_stays_but_a_project_may_move(monkeypatch):
    write("x/a.nc"), write("y/a.nc", 1)
    run("batch x/a.nc -o out -j 1")
    monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name("moved")))
    run("batch x/a.nc -o out -j 1")
    shutil.rmtree("x")
    assert "--overwrite" in run("batch y/a.nc -o out -j 1", 1).stderr


@pytest.mark.usefixtures("inputs")
def test_a_figure_goes_with_its_result():
    run(f"{BATCH} --plot svg")
    Path("out/a.pdf").write_text("mine")
    run(BATCH)
    assert outputs() == {"a.nc", "a.svg", "a.pdf", "summary.csv"}
    run(f"{BATCH} --detrend")
    assert outputs() == {"a.nc", "a.pdf", "summary.csv"}


@pytest.mark.usefixtures("inputs")
def test_a_table_and_its_figures_go_with_the_results_that_another_command_replaces():
    write("b.nc", 2)
    run("compare modes.nc a.nc b.nc -j 1 -o out")
    run("batch a.nc -n 1 -j 1 -o out --overwrite")
    assert outputs() == {"a.nc", "b.nc", "metrics.csv", "summary.csv"}
    assert set(pd.read_csv("out/metrics.csv").output) == {"b.nc"}
    run("batch b.nc -n 1 -j 1 -o out --overwrite")
    assert outputs() == {"a.nc", "b.nc", "summary.csv"}


@pytest.mark.usefixtures("inputs")
def test_figures_of_all_runs_go_when_the_runs_change():
    run(COMPARE)
    run(f"{COMPARE} --plot svg")
    assert {"panel.png", "panel.svg"} < outputs()
    write("a.nc", 1)
    run(f"{COMPARE} --plot svg")
    assert outputs() == {"a.nc", "metrics.csv", "panel.svg", "taylor.svg"}
    Path("a.nc").write_text("broken")
    run(f"{COMPARE} --plot svg", 1)
    assert outputs() == {"a.nc", "metrics.csv"}


@pytest.mark.parametrize(
    "line",
    [
        "batch in -n 1",
        "batch in --by-run -n 1",
        "compare modes.nc in",
        "evaluate in --observed a.nc --recipes amo --no-figures",
    ],
)
@pytest.mark.usefixtures("inputs")
def test_no_file_names_the_host_or_a_folder_that_was_not_typed(line, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "unspoken")
    write("in/good.nc")
    Path("in/broken.nc").write_text("not NetCDF")
    field(name="sst").to_netcdf("in/rotten.nc", encoding={"sst": {"zlib": True}})
    data = bytearray(Path("in/rotten.nc").read_bytes())
    data[-5000:-4000] = bytes(1000)
    Path("in/rotten.nc").write_bytes(data)
    run(f"{line} -o out -j 1", 1)
    assert pd.read_csv(next(Path("out").glob("*.csv"))).status.tolist() == ["failed", "ok", "failed"]
    assert not [path for path in Path("out").rglob("*") if path.is_file() and b"unspoken" in path.read_bytes()]


@pytest.mark.usefixtures("inputs")
def test_an_evaluation_holds_no_absolute_path():
    with quietly():
        result = eofkit.evaluate("a.nc", "a.nc", recipes="amo")
    assert b"unspoken" not in pickle.dumps(result)
