"""Flags that click cannot parse by itself: lists with spaces or commas, and values that may be left out."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

_SWITCHES = {"true": True, "yes": True, "false": False, "no": False, "none": False}
_NUMERIC = re.compile(r"[(\[]?[-+]?\.?\d[-+\d.,eE:T/ ]*[)\]]?")


class MultiValueOption(click.Option):
    """A flag of up to `count` words. With none it means `bare`, if that is given; `off` negates it."""

    def __init__(
        self, *args: Any, count: int = 1, bare: str | None = None, off: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.n_words, self.bare, self.off = count, bare, off

    def value_words(self, following: Sequence[str]) -> list[str]:
        """Those of the words after the flag that are its value. A file's name never is."""
        words: list[str] = []
        for word in takewhile(lambda word: not _is_input(word), following):
            if not words and word.isidentifier():
                return [word]
            if len(_split(",".join(words))) >= self.n_words or not _NUMERIC.fullmatch(word):
                break
            words.append(word)
        return words

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        return (f"{record[0]} / {self.off}", record[1]) if record and self.off else record


class Command(click.Command):
    """Rewrites each `MultiValueOption` flag as ``--flag=value`` before click sees it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        loose = [param for param in self.params if isinstance(param, MultiValueOption)]
        flags = {name: param for param in loose for name in param.opts}
        negations = {param.off: f"{param.opts[0]}=false" for param in loose if param.off}
        plain, rest = [], list(args)
        while rest and rest[0] != "--":
            word = rest.pop(0)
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


def period(text: str) -> tuple[str, str]:
    years = re.fullmatch(r"(\d{4})[-:](\d{4})", text)
    start, end = years.groups() if years else _split(text.replace("/", ","))
    return start, end


def truncation(text: str) -> Any:
    """A count or a fraction, or one for each of two fields."""
    first, *second = (int(word) if word.isdigit() else float(word) for word in _split(text))
    if len(second) > 1:
        raise ValueError(text)
    return (first, *second) if second else first


def variable_scale(text: str) -> str:
    if text != "variable":
        raise ValueError(text)
    return text


def names(_: click.Context, __: click.Parameter, given: Sequence[str]) -> tuple[str, ...] | None:
    """A repeated flag whose values may also hold commas."""
    return tuple(name.strip() for value in given for name in value.split(",") if name.strip()) or None


def _split(text: str) -> list[str]:
    return text.strip("()[]").replace(",", " ").split()


def _is_input(word: str) -> bool:
    path = Path(word)
    return path.is_file() or any((path / name).is_file() for name in ("zarr.json", ".zgroup"))
