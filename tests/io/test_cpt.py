"""CPT's text files."""

import numpy as np
import pytest

import eofkit

HEAD = "xmlns:cpt=http://iri.columbia.edu/CPT/v10/\ncpt:nfields=1\n"
GRID = (
    f"{HEAD}cpt:field=prcp, cpt:S=1982-11-01T00:00, cpt:T=1982-12/1983-02, cpt:nrow=2, cpt:ncol=3, cpt:row=Y,"
    " cpt:col=X, cpt:units=mm, cpt:missing=-999\n\t10\t20\t30\n5\t1\t2\t3\n-5\t4\t-999\t6\n"
    "cpt:S=1983-11-01T00:00, cpt:T=1983-12/1984-02\n\t10\t20\t30\n5\t7\t8\t9\n-5\t10\t11\t12.5\n"
)
STATIONS = (
    f"{HEAD}cpt:field=prcp, cpt:nrow=2, cpt:ncol=2, cpt:row=T, cpt:col=station, cpt:units=mm, cpt:missing=-1\n"
    "\tSan José\t007\ncpt:X\t-84\t-85\ncpt:Y\t10\t11\n1982-06/09\t1\t-1\n1983-06/09\t3\t4\n"
)


def opened(text, folder, encoding="utf-8"):
    (folder / "field.tsv").write_bytes(text.encode(encoding))
    return eofkit.open_field(folder / "field.tsv")


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        ("", "", "utf-8"),
        (", cpt", " cpt", "utf-8"),
        ("\t-999\t", "\t\t", "utf-8"),
        ("\n", "\r\n", "utf-8-sig"),
        ("\t", "  ", "utf-16"),
        ("\n", "\t\n\n", "ascii"),
    ],
)
def test_a_grid_has_its_seasons_and_starts(tmp_path, old, new, encoding):
    field = opened(GRID.replace(old, new), tmp_path, encoding)
    np.testing.assert_array_equal(field.values.ravel(), [1, 2, 3, 4, np.nan, *range(6, 12), 12.5])
    assert (field.name, field.units, field.lat.values.tolist()) == ("prcp", "mm", [5, -5])
    assert field.time.dt.strftime("%Y-%m").values.tolist() == ["1983-01", "1984-01"]
    assert field.time.averaging_interval.startswith("3 months from December")
    assert field.forecast_reference_time.dt.strftime("%Y-%m-%d").values.tolist() == ["1982-11-01", "1983-11-01"]


def test_stations_have_their_names_and_places(tmp_path):
    field = opened(STATIONS, tmp_path)
    np.testing.assert_array_equal(field, [[1, np.nan], [3, 4]])
    assert (field.station.values.tolist(), field.lon.values.tolist()) == (["San José", "007"], [-84, -85])
    assert field.time.averaging_interval.startswith("4 months from June")


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (GRID, "\t8\t9", "\t8", "Line 9 has 2 values"),
        (GRID, "12.5", "12,5", "Line 10 has '12,5', which is no number"),
        (GRID, "-5\t10\t11\t12.5\n", "", "Line 7 has cpt:nrow=2, and is followed by 1 row"),
        (GRID, "1983-12/1984-02", "1983-13", "Line 7 has the date"),
        (GRID, "1983-12/1984-02", "1982-12/1983-02", "Line 7 repeats the date of line 3"),
        (GRID, "-5\t10", "-6\t10", "Line 7 begins a map"),
        (STATIONS, "cpt:Y\t10\t11\n", "", "Line 3 begins stations, and no row cpt:Y"),
    ],
)
def test_a_malformed_file_is_refused_by_its_line(tmp_path, text, old, new, message):
    with pytest.raises(eofkit.EofError, match=message):
        opened(text.replace(old, new), tmp_path)


def test_a_table_has_its_starts_and_empty_cells(tmp_path):
    field = opened(
        STATIONS.replace("\t1\t-1", "\t1\t").replace("cpt:nrow", "cpt:S=1981-11-01T00:00, cpt:nrow"), tmp_path
    )
    assert np.isnan(field[0, 1])
    assert field.forecast_reference_time.dt.strftime("%Y-%m-%d").values.tolist() == ["1981-11-01", "1982-11-01"]
    lone = f"{HEAD}cpt:nrow=2, cpt:ncol=1, cpt:col=station\n\tAddis Ababa\ncpt:X\t39\ncpt:Y\t9\n1982\t1\n1983\t\n"
    assert opened(lone, tmp_path).station.values.tolist() == ["Addis Ababa"]


def test_the_months_of_one_run_share_its_start(tmp_path):
    rows = "".join(f"{month}\t1\n" for month in np.arange("1982-10", "1983-07", dtype="M8[M]"))
    field = opened(f"{HEAD}cpt:S=1982-09-01, cpt:nrow=9, cpt:ncol=1, cpt:col=index\n\tnino\n{rows}", tmp_path)
    assert set(field.forecast_reference_time.dt.strftime("%Y-%m").values) == {"1982-09"}
