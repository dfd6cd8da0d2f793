"""Flags that click cannot parse by itself: lists with spaces or commas, and values that may be left out."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

_SWITCHES = {"true": True, "yes": True, "false": False, "no": False, "none": False}
# Numbers, dates and durations such as 10D, perhaps after the name of the variable that they are for.
_NUMERIC = re.compile(r"([^\s=]+=)?[(\[]?[-+]?\.?\d[-+\d.,eE:T/ ]*[)\]]?")


class MultiValueOption(click.Option):
    """A flag of up to `count` numbers, or one word. With none it means `bare`, if that is given; `off` negates it.

    A word that is also the name of a folder is the flag's value only if it is among `keywords` or its choices.
    """

    def __init__(
        self,
        *args: Any,
        count: int = 1,
        bare: str | None = None,
        off: str | None = None,
        keywords: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.n_words, self.bare, self.off = count, bare, off
        self._keywords = {*keywords, *getattr(self.type, "choices", ()), *_SWITCHES}

    def value_words(self, following: Sequence[str]) -> list[str]:
        """Those of the words after the flag that are its value. A file's name never is."""
        words: list[str] = []
        for word in takewhile(lambda word: not _is_input(word), following):
            if not words and word.isidentifier():
                return [] if self.bare and Path(word).is_dir() and word.lower() not in self._keywords else [word]
            if len(_split(",".join(words))) >= self.n_words or not _NUMERIC.fullmatch(word):
                break
            words.append(word)
        return words

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        return (f"{record[0]} / {self.off}", record[1]) if record and self.off else record


class FilesOption(click.Option):
    """A flag that takes every word up to the next flag, so that a shell's glob can follow it."""


class Command(click.Command):
    """Rewrites each `MultiValueOption` and `FilesOption` flag as ``--flag=value`` before click sees it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.params if isinstance(param, MultiValueOption)]
        flags = {name: param for param in options for name in param.opts}
        negations = {param.off: f"{param.opts[0]}=false" for param in options if param.off}
        lists = {name for param in self.params if isinstance(param, FilesOption) for name in param.opts}
        plain: list[str] = []
        rest = list(args)
        while rest and rest[0] != "--":
            word = rest.pop(0)
            if word in lists and (taken := list(takewhile(lambda each: not each.startswith("-"), rest))):
                del rest[: len(taken)]
                plain += [f"{word}={each}" for each in taken]
                continue
            if word in flags:
                taken = flags[word].value_words(rest)
                del rest[: len(taken)]
                if value := ",".join(taken) or flags[word].bare:
                    word = f"{word}={value}"
            plain.append(negations.get(word, word))
        return super().parse_args(ctx, plain + rest)


class Parsed(click.ParamType):
    """A value read by a function that raises ValueError; `expected` completes "... is not"."""

    def __init__(self, read: Callable[[str], Any], expected: str, *, switch: bool = False) -> None:
        self.name, self._read, self._expected, self._switch = "value", read, expected, switch

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        if self._switch and value.lower() in _SWITCHES:
            return _SWITCHES[value.lower()]
        try:
            return self._read(value)
        except ValueError:
            self.fail(f"{value!r} is not {self._expected}.", param, ctx)


def box(text: str) -> tuple[float, ...]:
    west, east, south, north = map(float, _split(text))
    return west, east, south, north


def named_box(text: str) -> tuple[str | None, tuple[float, ...]]:
    name, _, numbers = text.rpartition("=")
    return name or None, box(numbers)


def regions(ctx: click.Context, param: click.Parameter, given: Sequence[tuple[str | None, Any]]) -> Any:
    """One box for all variables, or a dict with a box for each."""
    boxes = dict(given)
    if None in boxes and len(boxes) > 1:
        raise click.BadParameter("Give one box for all variables, or NAME=W,E,S,N for each.", ctx, param)
    return boxes.get(None, boxes) or None


def box_or_level(text: str) -> Any:
    return text if text == "level" else box(text)


def selection(text: str) -> tuple[str, str]:
    name, value = map(str.strip, text.split("=", 1))
    if not name or not value:
        raise ValueError(text)
    return name, value


def dates(text: str) -> tuple[str, str]:
    """A start and an end, each a year, a month or a day."""
    ends = period(text)
    if not all(re.fullmatch(r"\d{1,6}(-(0?[1-9]|1[0-2])(-(0?[1-9]|[12]\d|3[01]))?)?", end) for end in ends):
        raise ValueError(text)
    return ends


def months(text: str) -> str | list[int]:
    return text if text.isalpha() else [int(word) for word in _split(text)]


def duration(text: str) -> int | float | str:
    """A number of steps, or text such as 13Y for the library to read."""
    try:
        return _number(text)
    except ValueError:
        return text


def keyword(*allowed: str) -> Callable[[str], str]:
    return lambda text: allowed[allowed.index(text)]


def period(text: str) -> tuple[str, str]:
    years = re.fullmatch(r"(\d{4})[-:](\d{4})", text)
    start, end = years.groups() if years else _split(text.replace("/", ","))
    return start, end


def one_or_two(text: str) -> Any:
    """A number, or one for each of two fields."""
    first, *second = map(_number, _split(text))
    if len(second) > 1:
        raise ValueError(text)
    return (first, *second) if second else first


def _number(word: str) -> int | float:
    return int(word) if word.isdigit() else float(word)


def names(_: click.Context, __: click.Parameter, given: Sequence[str]) -> tuple[str, ...] | None:
    """A repeated flag whose values may also hold commas."""
    return tuple(name.strip() for value in given for name in value.split(",") if name.strip()) or None


def _split(text: str) -> list[str]:
    return text.strip("()[]").replace(",", " ").split()


def _is_input(word: str) -> bool:
    return any(map(os.path.isfile, (word, f"{word}/zarr.json", f"{word}/.zgroup")))
