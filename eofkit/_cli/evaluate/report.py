"""The report: one HTML file with its figures inside it. Every name and message is escaped where it is inserted."""

import base64
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from eofkit._cli import messages
from eofkit._cli.evaluate.results import Results, Section
from eofkit._cli.outputs import writing
from eofkit._errors import counted

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Modes of variability: model evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1100px; margin: 2em auto;
       padding: 0 1em; }
h2 { border-bottom: 1px solid #ccc; margin-top: 2em; }
nav a { margin-right: 1em; }
.row { display: flex; flex-wrap: wrap; gap: 0 1em; align-items: start; }
.row figure { flex: 1 1 24em; }
figure { margin: 1em 0; }
img { max-width: 100%; }
figcaption, .note { color: #555; font-size: 0.9em; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2em 0.8em; border-bottom: 1px solid #e4e4e4; text-align: left; vertical-align: top; }
td, pre { overflow-wrap: break-word; }
pre { white-space: pre-wrap; background: #f5f5f5; padding: 0.6em; }
</style>
<h1>Modes of variability: model evaluation</h1>"""
_METRICS = {
    "pattern_correlation": ("Pattern correlation", ".2f"),
    "rmse": ("RMSE", ".3g"),
    "amplitude_ratio": ("Amplitude ratio", ".2f"),
    "variance_fraction": ("Variance fraction", ".1%"),
}
_SAMPLING = (
    "Each model's mean, with the range of its members in brackets. Members differ by sampling alone, so an observed"
    " value inside their range is no evidence of bias. Even for a perfect model it lies outside the range of n members"
    " with probability 2 / (n + 1), and more often if the observed record is shorter than the runs."
)


def write(results: Results, call: messages.Call, with_figures: bool, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(f"{part}\n" for part in _page(results, call, with_figures))


def _page(results: Results, call: messages.Call, with_figures: bool) -> Iterator[str]:
    failed = [row for row in results.rows if row["error"]]
    scored = [section for section in results.sections if len(section.rows)]
    n_runs, n_failed = (len({row["run"] for row in rows}) for rows in (results.rows, failed))
    yield _HEAD
    yield (
        f"<p>{counted(n_runs, 'run')} against {counted(len(results.sections), 'observed mode')};"
        f' <a href="#failures">{n_failed or "none"} failed</a>{" in one recipe or more" * bool(n_failed)}.'
        " Each run is projected on the observed pattern (common basis functions; Lee et al. 2019)."
        ' All numbers are in <a href="metrics.csv">metrics.csv</a>.</p>'
    )
    links = [(f"mode-{index}", section.name) for index, section in enumerate(results.sections)]
    links += [("failures", "Failures"), ("warnings", "Warnings"), ("command", "Command and versions")]
    yield "<nav>" + " ".join(f'<a href="#{target}">{escape(name)}</a>' for target, name in links) + "</nav>"
    if with_figures and scored:
        from eofkit._cli.evaluate import figures

        yield '<h2>Portrait plot of models against modes</h2><div class="row">'
        yield _figure(partial(figures.portrait, scored, "pattern_correlation"), "Pattern correlation; 1 is perfect.")
        yield _figure(partial(figures.portrait, scored, "amplitude_ratio"), "Modelled over observed amplitude.")
        yield "</div>"
    for index, section in enumerate(results.sections):
        yield f'<h2 id="mode-{index}">{escape(section.name)}: {escape(section.observed.attrs["title"])}</h2>'
        yield from _section(section, with_figures)
    yield '<h2 id="failures">Runs that failed</h2>'
    reasons = _gathered(((row["run"], row["error"]), row.get("recipe", "all")) for row in failed)
    yield _table(("Run", "Recipes", "Reason"), [(run, ", ".join(keys), why) for (run, why), keys in reasons.items()])
    yield '<h2 id="warnings">Warnings</h2>'
    notes = _gathered(
        [
            *((messages.in_flags(note), "") for note in call.notes),
            *((note, row["run"]) for row in results.rows for note in row.get("notes", "").split(" | ") if note),
        ]
    )
    yield _table(("Warning", "Runs"), [(note, _some(runs)) for note, runs in notes.items()])
    yield f'<h2 id="command">Command and versions</h2><pre>{escape(call.line)}</pre>'
    yield f'<p class="note">{escape(writing.versions())}. Written on {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC.</p>'
    yield "</html>"


def _section(section: Section, with_figures: bool) -> Iterator[str]:
    attrs, pattern = section.observed.attrs, section.observed.patterns
    units = f" RMSE is in {pattern.attrs['units']}." if "units" in pattern.attrs else ""
    about = (
        f"Observed in {section.source}, {attrs.get('period', 'undated')}, where it holds"
        f" {section.observed.variance_fraction.item():.1%} of the variance.{units} The definition follows"
        f" {attrs['recipe_authority']}. Note: {attrs['recipe_departure']}."
    )
    yield f'<p>{escape(about)} <a href="observed-{attrs["recipe"]}.nc">The observed mode, as NetCDF</a>.</p>'
    if not len(section.rows):
        yield "<p>No run could be scored.</p>"
        return
    if with_figures:
        from eofkit._cli.evaluate import figures

        for draw in figures.maps(section):
            yield _figure(draw, "Observed and modelled maps on one scale, with variance fraction and correlation.")
        yield '<div class="row">'
        yield _figure(partial(figures.taylor, section), "Taylor diagram of each run's pattern.")
        yield _figure(
            partial(figures.spectra, section),
            "Power spectra, in units of the observed variance. Any shading is the range of a model's members.",
        )
        yield "</div>"
    yield "<h3>Spread of each model's members</h3>"
    if with_figures:
        yield _figure(
            partial(figures.spread, section),
            "A dot for each member. Red marks what a model without bias would give: the correlation of its members"
            " with each other, and the observed amplitude and variance fraction.",
        )
    headings = [heading for heading, _ in _METRICS.values()]
    spreads = [(name, len(rows), *_spread(rows), _verdict(rows)) for name, rows in section.models()]
    yield _table(("Model", "Members", *headings, "Observed amplitude"), spreads)
    yield f'<p class="note">{escape(_SAMPLING)}</p><details><summary>Each run</summary>'
    runs = [
        (
            _Link(row["label"], row["output"]),
            row["period"],
            *(format(row[name], form) for name, (_, form) in _METRICS.items()),
            row["best_match"],
        )
        for _, row in section.rows.iterrows()
    ]
    yield _table(("Run", "Period", *headings, "Closest own EOF"), runs) + "</details>"


def _spread(rows: pd.DataFrame) -> Iterator[str]:
    for name, (_, form) in _METRICS.items():
        mean, low, high = (format(value, form) for value in rows[name].agg(["mean", "min", "max"]))
        yield f"{mean} ({low} to {high})" if len(rows) > 1 else mean


def _verdict(rows: pd.DataFrame) -> str:
    if len(rows) < 2:
        return "one member: no range"
    ratio = rows["amplitude_ratio"]
    return "below all members" if ratio.min() > 1 else "above all members" if ratio.max() < 1 else "within the range"


def _figure(draw: Callable[[], Any], caption: str) -> str:
    """A figure that cannot be drawn leaves its reason, and does not stop the report."""
    with tempfile.TemporaryDirectory() as folder, messages.collected(echo=False):
        try:
            writing.write_figure(draw, path := Path(folder) / "figure.png", dpi=150)
        except Exception as error:
            return f'<p class="note">A figure could not be drawn. {escape(messages.explain(error))}</p>'
        source = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
    return f'<figure><img alt="{escape(caption)}" src="{source}"><figcaption>{escape(caption)}</figcaption></figure>'


class _Link:
    """A cell that links to a file beside the page."""

    def __init__(self, text: str, name: str) -> None:
        self.html = f'<a href="./{quote(name, errors="surrogateescape")}">{escape(text)}</a>'


def _table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = (cell.html if isinstance(cell, _Link) else escape(str(cell)) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>\n"

    return (
        f"<table>{line('th', headings)}{''.join(line('td', row) for row in rows)}</table>" if rows else "<p>None.</p>"
    )


def _gathered(pairs: Iterable[tuple[Any, str]]) -> dict[Any, list[str]]:
    """The different values of each key, in order."""
    found: dict[Any, list[str]] = {}
    for key, value in dict.fromkeys(pairs):
        found.setdefault(key, []).append(value)
    return found


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
