"""The values of flags. What a word means depends on its form alone, never on the files in the folder."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import click

from eofkit._errors import shown

# The forms of values, with commas between their words.
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
BOX = rf"{NUMBER}(,{NUMBER}){{0,3}}"  # with too few, the error can then quote them
WHOLE_NUMBERS = r"\d+(,\d+)*"
DATE = r"\d+(-\d+){0,2}"
_MOST_WORDS = 100


class FormOption(click.Option):
    """A flag that takes as many of the next words as have its `form`, or else means `bare`. `off` negates it.

    click's own options take a fixed number of words, and its optional values take any word, so that
    ``--detrend sst.nc`` would lose the file.
    """

    def __init__(self, *args: Any, form: str, bare: str | None = None, off: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._form, self._bare, self.off = re.compile(form), bare, off

    def take(self, following: list[str]) -> list[str]:
        """Remove the flag's words from those that follow it, and return its values."""
        for count in range(min(len(following), _MOST_WORDS), 0, -1):
            if self._form.fullmatch(value := ",".join(following[:count])):
                del following[:count]
                return [value]
        if not self._bare:
            return []
        # The next word is then an input. If there is no such file, it is more likely a mistyped value.
        if following and following[0].isidentifier() and not os.path.lexists(following[0]):
            shown = self.metavar or "|".join(getattr(self.type, "choices", ()))
            raise click.UsageError(f"{following[0]!r} is neither a file nor a value of {self.opts[0]} {shown}.")
        return [self._bare]

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        return (f"{record[0]} / {self.off}", record[1]) if record and self.off else record


class FilesOption(click.Option):
    """A flag that takes every word up to the next flag, so that a shell's glob can follow it."""

    def take(self, following: list[str]) -> list[str]:
        files = list(takewhile(lambda word: not word.startswith("-"), following))
        del following[: len(files)]
        return files


class Command(click.Command):
    """Hands the flags above to click as ``--flag=value``. It refuses a repeated flag, of which click keeps the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.params if isinstance(param, click.Option)]
        by_flag = {flag: each for each in options for flag in (*each.opts, *each.secondary_opts)}
        by_flag |= {each.off: each for each in options if isinstance(each, FormOption) and each.off}
        plain: list[str] = []
        rest, seen = list(args), set()
        while rest and rest[0] != "--":
            word = rest.pop(0)
            option = by_flag.get(word.partition("=")[0])
            if option in seen and option and not option.multiple:
                raise click.UsageError(f"{option.opts[-1]} is given twice. Give it once.", ctx)
            seen.add(option)
            if isinstance(option, FormOption) and word == option.off:
                plain.append(f"{option.opts[0]}={False}")
            elif isinstance(option, FormOption | FilesOption) and word in by_flag and (values := option.take(rest)):
                plain += [f"{word}={value}" for value in values]
            else:
                plain.append(word)
        return super().parse_args(ctx, plain + rest)


class Parsed(click.ParamType):
    """A value read by a function that raises ValueError; `expected` completes "... is not"."""

    def __init__(self, read: Callable[[str], Any], expected: str) -> None:
        self.name, self._read, self._expected = "value", read, expected

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value) if isinstance(value, str) else value
        except ValueError:
            self.fail(f"{shown(value)!r} is not {self._expected}.", param, ctx)


def switch(text: str) -> Any:
    """The value of a flag that is on, off, a box, or a word for the library to check."""
    return {"True": True, "False": False}.get(text, box(text) if "," in text else text)


def box(text: str) -> tuple[float, ...]:
    west, east, south, north = map(float, text.replace(",", " ").split())
    return west, east, south, north


def named_box(text: str) -> tuple[str | None, tuple[float, ...]]:
    name, _, numbers = text.rpartition("=")
    return name or None, box(numbers)


def regions(ctx: click.Context, param: click.Parameter, given: Sequence[tuple[str | None, Any]]) -> Any:
    """One box for all variables, or a dict with a box for each."""
    boxes = dict(given)
    if len(boxes) < len(given) or (None in boxes and len(boxes) > 1):
        raise click.BadParameter("Give one box for all variables, or NAME=W,E,S,N for each.", ctx, param)
    return boxes.get(None, boxes) or None


def selection(text: str) -> tuple[str, str]:
    name, value = map(str.strip, text.split("=", 1))
    if not name or not value:
        raise ValueError(text)
    return name, value


def date(text: str) -> str:
    """A year, a month or a day."""
    if not re.fullmatch(r"\d{1,6}(-(0?[1-9]|1[0-2])(-(0?[1-9]|[12]\d|3[01]))?)?", text):
        raise ValueError(text)
    return text


def period(text: str) -> tuple[str, str]:
    start, end = text.split("-" if re.fullmatch(r"\d{4}-\d{4}", text) else ",")
    return start, end


def whole_numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def months(text: str) -> str | list[int]:
    return text if text.isalpha() else whole_numbers(text)


def duration(text: str) -> int | float | str:
    """A number of steps, or text such as 13Y for the library to read."""
    return _number(text) if re.fullmatch(NUMBER, text) else text


def one_or_two(text: str) -> Any:
    """A number, or one for each of two fields."""
    first, *second = map(_number, text.split(",", 1))
    return (first, *second) if second else first


def _number(word: str) -> int | float:
    return int(word) if word.isdigit() else float(word)


def names(_: click.Context, __: click.Parameter, given: Sequence[str]) -> tuple[str, ...] | None:
    """A repeated flag whose values may also hold commas."""
    return tuple(name.strip() for value in given for name in value.split(",") if name.strip()) or None
