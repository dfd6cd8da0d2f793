"""The text files of the Climate Predictability Tool (CPT), version 10: grids, stations and indices.

A line of tags describes each block. A grid has a block for each date, and the others have a row for each.
"""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from eofkit._coordinates.time.intervals import AVERAGING, Averaging
from eofkit._coordinates.time.timestamps import START
from eofkit._errors import EofError, counted
from eofkit._io.indices.cells import decoded_text
from eofkit._io.readers import open_binary
from eofkit._io.remote.urls import InputPath

_TAG = re.compile(r"(?:cpt|cf)[:.](\w+)\s*=\s*((?:(?!\s(?:cpt|cf)[:.])[^,;\t\"])*)")
_DATE = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:T[\d:]+)?)?)?")
_UNITS = {"celsius_scale": "degC", "kelvin_scale": "K", "n/a": ""}
_LONGEST_LEAD = 36  # months
_POSITIONS = {"lat": {"units": "degrees_north"}, "lon": {"units": "degrees_east"}}


class _Line(NamedTuple):
    number: int
    text: str

    @property
    def cells(self) -> list[str]:
        """Tabs, if there are any, let a name hold spaces and a cell be empty."""
        has_tabs = "\t" in self.text.strip() or ("\t" in self.text.lstrip() and len(self.text.split()) == 1)
        cells = self.text.split("\t") if has_tabs else self.text.split()
        return [each.strip().strip('"') for each in cells]

    def error(self, problem: str) -> EofError:
        return EofError(f"Line {self.number:,} {problem}")

    def numbers(self, cells: list[str], count: int) -> np.ndarray:
        return np.array([self._number(each) for each in self.exactly(cells, count)])

    def exactly(self, cells: list[str], count: int) -> list[str]:
        """A spreadsheet pads its rows with empty cells."""
        if len(cells) < count or any(cells[count:]):
            found = counted(sum(map(bool, cells)), "value")
            hint = " Separate them with tabs." if "," in self.text else ""
            raise self.error(f"has {found}, and cpt:ncol is {count:,}.{hint}")
        return cells[:count]

    def _number(self, cell: str) -> float:
        try:
            return float(cell) if cell not in ("", "NA") else np.nan
        except ValueError:
            raise self.error(f"has {cell!r:.40}, which is no number.") from None


class _Period(NamedTuple):
    start: np.datetime64
    end: np.datetime64  # the day after
    is_year: bool


@dataclass(frozen=True)
class _Block:
    head: _Line
    tags: dict[str, str]
    lines: list[_Line]

    def count(self, tag: str) -> int:
        if not re.fullmatch(r"[1-9]\d{0,8}", self.tags.get(tag, "")):
            raise self.head.error(f"needs a count in cpt:{tag}.")
        return int(self.tags[tag])

    def table(self, rows: list[_Line]) -> np.ndarray:
        """The values after each row's label."""
        if len(rows) != (n_rows := self.count("nrow")):
            raise self.head.error(f"has cpt:nrow={n_rows}, and is followed by {counted(len(rows), 'row')}.")
        values = np.array([row.numbers(row.cells[1:], self.count("ncol")) for row in rows])
        missing = self.head.numbers([self.tags.get("missing", "")], 1)
        return np.where(np.isclose(values, missing, rtol=1e-7, atol=0), np.nan, values)

    def column_labels(self) -> list[str]:
        if not self.lines:
            raise self.head.error("has no data after it.")
        line, count = self.lines[0], self.count("ncol")
        labels = [each for each in line.cells if each]
        if count == 1 and "\t" not in line.text.strip() and not _is_number(labels[-1]):  # a name with spaces
            return [line.text.strip().strip('"')]
        return line.exactly(labels[1:] if len(labels) == count + 1 and not _is_number(labels[0]) else labels, count)


def is_cpt(start: bytes) -> bool:
    """From a file's first bytes, in any encoding."""
    return b"xmlns:cpt" in start.replace(b"\0", b"")


def open_cpt(path: InputPath) -> dict[str, xr.Dataset]:
    """Each field is a group of its own, since they may have different grids."""
    with open_binary(path) as file:
        text = decoded_text(file.read())
    fields: dict[str, list[_Block]] = {}
    try:
        for block in _blocks(text):
            fields.setdefault(re.sub(r"[^\w.-]+", "_", block.tags.get("field", "")) or "field", []).append(block)
        groups = {f"/{name}": _dataset(name, blocks) for name, blocks in fields.items()}
    except EofError as error:
        raise EofError(f"{path} is no valid CPT file. ", *error.args) from None
    if not groups:
        raise EofError(f"{path} is no valid CPT file. No line has the tags of a block, such as cpt:nrow.")
    return {"/": groups.popitem()[1]} if len(groups) == 1 else {"/": xr.Dataset(), **groups}


def _blocks(text: str) -> Iterator[_Block]:
    """A block keeps the tags of the one before it, but for its dates and another field's units."""
    block = None
    for line in (_Line(number, each) for number, each in enumerate(text.splitlines(), 1) if each.strip(" \t,;")):
        tags = {key.lower() if len(key) > 1 else key: value.strip() for key, value in _TAG.findall(line.text)}
        if "xmlns:" in line.text or (tags and all(key.startswith("nfield") or key == "ncats" for key in tags)):
            continue
        if tags:
            before: dict[str, str] = block.tags if block else {}
            own = {"T", "S"}
            if "field" in tags and tags["field"] != before.get("field"):
                own |= {"units", "standard_name"}
            kept = {key: value for key, value in before.items() if key not in own}
            if block:
                yield block
            block = _Block(line, kept | tags, [])
        elif block:
            block.lines.append(line)
        elif not line.text.startswith("cpt:"):  # such as a list of the dates
            raise line.error("has data, and no line of tags comes before it.")
    if block:
        yield block


def _dataset(name: str, blocks: list[_Block]) -> xr.Dataset:
    first = blocks[0]
    kind = first.tags.get("col", "").lower()
    if kind not in ("x", "lon", "station", "index"):
        raise first.head.error("needs cpt:col, which is X, station or index.")
    members: dict[str, list[_Block]] = {}
    for block in blocks:
        members.setdefault(block.tags.get("M", ""), []).append(block)
        if other := next((tag for tag in ("units", "z") if block.tags.get(tag) != first.tags.get(tag)), None):
            raise block.head.error(f"differs from line {first.head.number:,} in cpt:{other}.")
    parts = [(_grid if kind in ("x", "lon") else _columns)(own) for own in members.values()]
    for part, own in zip(parts, members.values(), strict=True):
        if not part.coords.to_dataset().equals(parts[0].coords.to_dataset()):
            raise own[0].head.error("begins a member with other dates or places than the first.")
    dataset = parts[0]
    if len(parts) > 1:
        dataset["values"] = xr.Variable.concat([each["values"].variable for each in parts], "member")
        dataset = dataset.assign_coords(member=list(members))
    units = first.tags.get("units", "")
    attrs = {"units": _UNITS.get(units.lower(), units), "standard_name": first.tags.get("standard_name")}
    dataset["values"].attrs = {key: value for key, value in attrs.items() if value}
    return dataset.rename(values=name if name not in dataset.coords else f"{name}_values")


def _grid(blocks: list[_Block]) -> xr.Dataset:
    maps, places = [], []
    for block in blocks:
        labels, rows = block.column_labels(), block.lines[1:]
        maps.append(block.table(rows))
        places.append(
            ([row.numbers(row.cells[:1], 1)[0] for row in rows], block.lines[0].numbers(labels, len(labels)).tolist())
        )
        if places[-1] != places[0] or np.isnan(np.hstack(places[-1])).any():
            raise block.head.error("begins a map that lacks a position, or has other ones than the first.")
    coords = {name: (name, values, _POSITIONS[name]) for name, values in zip(_POSITIONS, places[0], strict=True)}
    if len(blocks) == 1 and "T" not in blocks[0].tags:
        return xr.Dataset({"values": (tuple(coords), maps[0])}, coords)
    dataset = _dated([(block.head, block.tags.get("T", "")) for block in blocks])
    time = next(iter(dataset.indexes))
    if any("S" in block.tags for block in blocks):
        starts = [_period(block.head, block.tags.get("S", "")).start for block in blocks]
        coords[START] = (time, np.array(starts, "M8[s]"), {"standard_name": START})
    return dataset.assign(values=((time, "lat", "lon"), np.array(maps))).assign_coords(coords)


def _columns(blocks: list[_Block]) -> xr.Dataset:
    block, dim = blocks[0], "station" if blocks[0].tags["col"].lower() == "station" else "series"
    if len(blocks) > 1:
        raise blocks[1].head.error("begins a second table of the same field. Give each its own name, in cpt:field.")
    names, rows = block.column_labels(), [line for line in block.lines[1:] if not line.cells[0].startswith("cpt:")]
    described = {line.cells[0].lower(): line for line in block.lines[1:] if line not in rows}
    values, dataset = block.table(rows), _dated([(row, row.cells[0]) for row in rows])
    coords: dict[str, tuple] = {dim: (dim, np.array(names, object))}
    for name, tags in (("lat", ("cpt:y", "cpt:lat")), ("lon", ("cpt:x", "cpt:lon"))):
        if line := next((described[tag] for tag in tags if tag in described), None):
            places = line.numbers(line.cells[1:], len(names))
            if not (np.abs(places) <= (90 if name == "lat" else 360)).all():
                raise line.error("lacks a position.")
            coords[name] = (dim, places, _POSITIONS[name])
        elif dim == "station":
            raise block.head.error(f"begins stations, and no row {tags[0][:4]}{tags[0][4:].upper()} follows it.")
    if "S" in block.tags:  # one start stands for those of all years
        first = _period(block.head, block.tags["S"]).start
        month, ends = first.astype("M8[M]"), np.array([_period(row, row.cells[0]).end - 1 for row in rows], "M8[M]")
        if not (ahead := ends[ends >= month]).size or (ahead.min() - month).astype(int) >= _LONGEST_LEAD:
            raise block.head.error("has a start, cpt:S, that belongs to none of its rows.")
        starts = month + (ends - ahead.min()).astype(int) // 12 * 12 + (first - month)
        coords[START] = (next(iter(dataset.indexes)), starts.astype("M8[s]"), {"standard_name": START})
    dataset = dataset.assign(values=((next(iter(dataset.indexes)), dim), values)).assign_coords(coords)
    return dataset.isel(series=0, drop=True) if dim == "series" and len(names) == 1 else dataset


def _dated(texts: list[tuple[_Line, str]]) -> xr.Dataset:
    """Each period is dated by the day in its middle. A year alone does not say which season it stands for."""
    periods: dict[_Period, _Line] = {}
    for line, text in texts:
        if (other := periods.setdefault(_period(line, text), line)) is not line:
            raise line.error(f"repeats the date of line {other.number:,}. Keep one start, lead, level or category.")
    starts, ends = (np.array(each) for each in list(zip(*periods, strict=True))[:2])
    if all(each.is_year for each in periods):
        return xr.Dataset(coords={"year": starts.astype("M8[Y]").astype(int) + 1970})
    dataset = xr.Dataset(coords={"time": (starts + (ends - starts) // 2).astype("M8[s]")})
    if len(periods) > 1:
        dataset.time.attrs["bounds"] = "time_bounds"
        return dataset.assign(time_bounds=(("time", "bounds"), np.c_[starts, ends].astype("M8[s]")))
    first, last = (int(each[0].astype("M8[M]").astype(int)) for each in (starts, ends))
    if starts[0] == np.datetime64(first, "M") and 0 < last - first <= 12:
        dataset.time.attrs[AVERAGING] = str(Averaging(last - first, first % 12 + 1))
    return dataset


def _period(line: _Line, text: str) -> _Period:
    """Such as 1982-06/09 or 1982-12-01/1983-02-28. The end leaves out what it shares with the start."""
    first, _, last = text.partition("/")
    found = _DATE.fullmatch(first)
    try:
        start = [int(each) for each in found.groups() if each] if found else []
        ending = [int(each) for each in last.partition("T")[0].split("-") if last]
        end = start[: len(start) - len(ending)] + ending
        if not start or len(end) != len(start):
            raise ValueError(text)
        end[0] += end < start and len(ending) == len(start) - 1  # into the next year
        year, month, day = end + [12, 31][len(end) - 1 :]  # a year or a month lasts to its last day
        days = [*start, 1, 1][:3], [year, month, min(day, calendar.monthrange(year, month)[1])]
        begins, ends = (np.datetime64("{:04d}-{:02d}-{:02d}".format(*each)) for each in days)
        if ends < begins or day > 31:
            raise ValueError(text)
    except ValueError:
        raise line.error(f"has the date {text!r:.40}. Write one such as 1982-06/09 or 1982-12/1983-02.") from None
    return _Period(begins, ends + 1, len(start) == 1 and not last)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.]+", text))
