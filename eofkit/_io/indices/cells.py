"""From a text file to the cells of its table, apart from the titles and notes around it."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eofkit._errors import EofError

FORM = "Each row must hold a date, as in 1980-01 or 1980-01-15, and the values at that date"
NUMBER = r"[-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?"
BLANK = r"(?i:|nan?|#?n/a|null|none|missing|[-*.?]+)"
CALENDAR = (
    r"(?i:y(ea)?r|y{4}|mon(th)?|day|hour|date([_ ]?time)?|time(stamp)?|week(day)?|quarter|seas(on)?|doy|dayof\w+)"
    r"(?: ?\(.*)?"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
DATE = (
    r"(?:\d{4}[-/]\d\d?(?:[-/]\d\d?)?|\d{4}\.\d\d?\.\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d\d?[-/]\d{4}"
    rf"|(?:\d\d?[-/ ]?)?{_MONTH}[-/ ]?(?:\d\d?,? )?\d{{4}}|(?:\d\d?-)?{_MONTH}-\d\d|\d{{4}}-{_MONTH}(?:-\d\d?)?)"
    r"(?:[T ]\d\d?:\d\d[\d:.]*(?: ?[AP]M|Z|[-+]\d\d:?\d\d)?|T\d\d)?"
)
_NUMERIC_DATE = r"[012]\d{3}(?:[.,]\d+|(?:\d\d){0,3})"  # 1980, 1980.042 or 19800115
_IS_DATE, _IS_TIME = re.compile(DATE).fullmatch, re.compile(f"{DATE}|{_NUMERIC_DATE}").fullmatch
_IS_VALUE = re.compile(f"{NUMBER}|{BLANK}").fullmatch
_WORDS = re.compile(rf'"[^"]*"|{DATE}(?!\S)|\S+')
_TOUCHING = re.compile(r"(?<=\d)(?=-\d+\.\d|-999)")  # in fixed columns, as in 0.78-99.90
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")  # but not a spreadsheet's #N/A or #DIV/0!
_QUOTED = re.compile(r'(?<![^,;\t\r\n])"[^"]{0,300}"(?![^,;\t\r\n])')  # a spreadsheet's cell may hold line breaks
_DECLARED = re.compile(
    r"(?i)(?:(?:missing|fill)[ _]?(?:values?|data|code)?(?: is| are)?|no[ _]?data|values are set to)"
    r"[\s:=,;]+(-\d+\.?\d*|9\d+\.?\d*|9\.9+)"
)


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # text, with the columns counted from 0, and each row labelled with its line in the file
    when: int  # the column of the dates, or of the years
    names: list[str] | None
    codes: list[float]  # what the file declares to mean missing
    separator: str

    def refuse(self, wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            line = wrong[wrong].index[0]
            raise _row_error(line, list(self.cells.loc[line]), problem)


def decoded_text(content: bytes) -> str:
    from bs4 import UnicodeDammit  # slow to import

    # A statistical guess fails on a file that is all digits but for the ñ of Niño, so the likely encodings go first.
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def read_table(path: Path) -> Table:
    text = decoded_text(path.read_bytes())
    if "\0" in text:
        raise EofError("It is neither text nor NetCDF. Save a workbook as CSV, and unpack an archive.")
    text = _QUOTED.sub(lambda cell: " ".join(cell[0].splitlines()), text.replace("\N{MINUS SIGN}", "-"))
    lines = dict(enumerate(text.splitlines(), 1))
    bare = {number: _COMMENT.sub("", line) for number, line in lines.items()}
    sample = list(bare.values())[:: len(bare) // 200 + 1]
    separator = max("\t;, ", key=lambda each: sum(bool(_time_columns(_split(line, each))) for line in sample))
    rows = {number: row for number, line in bare.items() if any(row := _split(line, separator))}
    when, body = _body(rows)
    first, last = min(body), max(body)
    width = max(map(len, body.values()))
    above = [line for number, line in lines.items() if number < first]
    below = [line for number, line in lines.items() if number > last and line.strip()]
    codes = [code for line in above + below for code in _DECLARED.findall(line)]
    codes += re.findall(r"^\s*(-?\d+\.?\d*)[\s,;]*$", below[0]) if below else []  # as NOAA PSL gives it
    if separator == " ":  # Nothing marks an empty cell, so only a table of months may end early: in its last year.
        is_by_year = (
            width > 12 and len({row[when] for row in body.values()}) == len(body) and len(body[last][when]) == 4
        )
        for number, row in body.items():
            if len(row) < width and (number < last or not is_by_year):
                raise _row_error(number, row, f"has {len(row)} of {width} columns. Write NaN for a missing value")
        if len(body[last]) < width and _skips_a_column([bare[number] for number in list(body)[-3:]], len(body[last])):
            raise _row_error(last, body[last], "has an empty column among its values. Write NaN for a missing value")
    cells = pd.DataFrame([row + [""] * (width - len(row)) for row in body.values()], list(body), dtype=object)
    width = int(cells.columns[(cells != "").any()][-1]) + 1
    names = _header(above, separator, when, width)
    return Table(cells.iloc[:, :width], when, names, [float(code) for code in codes], separator)


def _skips_a_column(lines: list[str], n_values: int) -> bool:
    """Whether the last line, with so few values, reaches further than as many of the fixed columns before it."""
    *full, last = (line.rstrip() for line in lines)
    if len(set(map(len, full))) != 1:
        return False
    ends = [word.end() for word in re.finditer(r"-?[^\s-]+", full[-1])]
    return len(ends) > n_values and len(last) >= ends[n_values]


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in _WORDS.findall(_TOUCHING.sub(" ", line))]
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _time_columns(row: list[str]) -> list[int]:
    """The cells that could date the row, if it has a value beside them."""
    values = {column for column, cell in enumerate(row) if _IS_VALUE(cell)}
    return [column for column, cell in enumerate(row) if _IS_TIME(cell) and values - {column}]


def _body(rows: dict[int, list[str]]) -> tuple[int, dict[int, list[str]]]:
    """The column that dates the most rows, and the rows from the first to the last that it dates."""
    dated = {number: _time_columns(row) for number, row in rows.items()}
    counts = Counter(column for columns in dated.values() for column in columns)
    if not counts:
        serials = " Format a spreadsheet's day numbers, such as 29587, as dates before you save it."
        has_serials = any(re.fullmatch(r"[1-5]\d{4}", row[0]) for row in rows.values() if row)
        raise EofError(f"It needs a column of dates and a column of values. {FORM}.{serials * has_serials}")

    def rank(column: int) -> tuple[bool, bool, bool, int]:  # a pressure of 1012.5 looks like a year too
        cells = [rows[number][column] for number, columns in dated.items() if column in columns]
        is_named = any(re.fullmatch(CALENDAR, row[column]) for row in list(rows.values())[:99] if len(row) > column)
        return counts[column] > 0.9 * max(counts.values()), bool(_IS_DATE(cells[len(cells) // 2])), is_named, -column

    when = max(counts, key=rank)
    numbers = [number for number, columns in dated.items() if when in columns]
    span, following = ([cell for cell in rows[number] if cell] for number in (numbers[0], numbers[:2][-1]))
    if re.fullmatch(r"\d{4} \d{4}", " ".join(span)) and len(following) > 2:  # NOAA PSL's first and last year
        numbers = numbers[1:]
    first, last = numbers[0], numbers[-1]
    headings, body = [row for number, row in rows.items() if number < first], {}
    for number, row in rows.items():
        is_inside = first <= number <= last
        # A mistake in the first or last row must not let it pass for a title or a note.
        is_like_data = len(row) == len(rows[first]) and row[when][:1].isdigit()
        if (is_inside or is_like_data) and len(row) > when and _IS_TIME(row[when]):
            body[number] = row
        elif (is_inside and row not in headings) or (is_like_data and any(map(_IS_VALUE, row[when + 1 :]))):
            raise _row_error(number, row, f"has no date. {FORM}, and the file must hold one table")
    return when, body


def _header(lines: list[str], separator: str, when: int, width: int) -> list[str] | None:
    """The nearest row that names the dates, or else the nearest that fits. Others hold titles or units."""
    fitting = []
    for line in reversed(lines):
        row = _split(line.lstrip("#% "), separator)
        if separator == " " and len(row) > width:  # names of several words, such as Nino 3.4 or Expl. Var.
            row = [name.strip() for name in re.findall(r"(?:\S+\.\s)*\S+(?:\s[\d(\[]\S*)*", " ".join(row))]
        if len(row) == width - 1 and when and re.fullmatch(CALENDAR, row[when - 1]):  # R's row names have no heading
            row = ["", *row]
        if len(row) > max(when, 1) and re.fullmatch(CALENDAR, row[when]):
            if len(row) == width or (len(row) > width and separator != " "):
                return row[:width]
            if not line.startswith("#") and (separator != " " or width > 2):
                raise EofError(
                    f"The header {line.strip()!r:.80} names {len(row)} columns, and the rows have {width}. Give each"
                    " column one name, and write numbers with a decimal point."
                )
        if separator == " " and len(row) == width - 1 > 1 and not when:  # no heading over the dates
            row = ["", *row]
        is_as_wide = len(row) == width or (len(row) > width and separator != " ")
        if is_as_wide and any(row[1:]) and not line.startswith("#") and not _IS_TIME(row[when]):
            fitting.append(row[:width])
    return fitting[0] if fitting else None


def _row_error(line: int, row: list[str], problem: str) -> EofError:
    return EofError(f"Line {line}, {' '.join(row).strip()!r:.80}, {problem}.")
