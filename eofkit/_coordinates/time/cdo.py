"""Two ways in which CDO writes time bounds that are not those of its means. A file's history tells of both."""

import re

import numpy as np

from eofkit._coordinates.time.dates import MONTH, Dates

_SHIFT = re.compile(r"shifttime,-1 ?(mo|d)")
_MEAN = re.compile(r"\b(year|yearmon|seas|timsel)(?:mean|avg|sum|max|min)\b(?:,(\d+))?")
_SELECTION = re.compile(r"\b(?:selmon(?:th)?,|month=)(\d[\d,/]*)|\b(?:selseas(?:on)?,|season=)([JFMASOND]+)\b")


def moved_back(starts: Dates, stamps: Dates, ends: Dates, history: str) -> tuple[Dates, Dates]:
    """``shifttime``, the usual correction of timestamps at the end, takes the bounds off their means.

    The timestamps then lie late in them. A history outlives bounds that were set anew, whose timestamps do not.
    """
    if not (shift := _SHIFT.search(history)):
        return starts, ends
    step, length = 1 if shift[1] == "d" else MONTH, np.median(ends.ordinal - starts.ordinal)
    is_late = np.median(stamps.ordinal - (starts.ordinal + ends.ordinal) / 2) > min(length, MONTH) / 4
    if not is_late or (step == 1 and length > 27 and (starts.day == 1).all()):
        return starts, ends
    return Dates.of(starts.shifted(1, step)), Dates.of(ends.shifted(1, step))


def with_last_month(starts: Dates, ends: Dates, history: str) -> Dates:
    """A mean of months without bounds gets their first and last timestamps: 1 December to 1 February for winter."""
    if (starts.day != 1).any() or (ends.day != 1).any():
        return ends
    longest, named = int((ends.months - starts.months).max()), _lengths_named(history)
    is_short = longest + 1 in named and longest not in named and (starts.months[1:] > ends.months[:-1]).all()
    return Dates.of(ends.shifted(1, MONTH)) if is_short else ends


def _lengths_named(history: str) -> set[int]:
    """How many months were averaged, by each operator that may say so. There are none without a mean."""
    lengths = {int(count or (3 if period == "seas" else 12)) for period, count in _MEAN.findall(history)}
    for numbers, letters in _SELECTION.findall(history) if lengths else ():
        ranges = re.findall(r"(\d+)(?:/(\d+))?", numbers)
        lengths.add(len(letters) + sum(int(last or first) - int(first) + 1 for first, last in ranges))
    return lengths
