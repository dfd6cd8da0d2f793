"""One piece of work for each of many files, such that it can be left alone, killed and run again."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd
from tqdm import tqdm

from eofkit._cli import messages, output_checks, writing
from eofkit._cli.batch import pool
from eofkit._cli.batch.ledger import Ledger, Receipt, digest, state_of
from eofkit._cli.batch.naming import named_inputs
from eofkit._errors import EofError, counted
from eofkit._storage.budget import budget
from eofkit._storage.threads import thread_count
from eofkit._version import __version__

Rows = list[dict[str, Any]]
_NOTE_BREAK = " | "
_LONGEST_LINE = 32_000


@dataclass(frozen=True)
class Job:
    name: str
    source: Path
    outputs: tuple[Path, ...]  # the result comes first
    key: str
    memory: int = 0

    def receipt(self, rows: Rows) -> Receipt:
        return Receipt(os.path.realpath(self.source), self.key, rows)


@dataclass(frozen=True)
class Outcome:
    rows: Rows
    error: str = ""


Work = Callable[[Job, Ledger, messages.Call], Rows]


class _Bar(tqdm):
    monitor_interval = 0  # its thread would rule out forking


class BatchRunner:
    """Settles names and refuses clashes before any work. Results depend on their input and on `settings`."""

    def __init__(
        self,
        files: Sequence[str],
        folder: Path,
        *,
        suffixes: Sequence[str],
        summaries: Sequence[Path],
        settings: Any,
        other_inputs: Sequence[Path],
        overwrite: bool,
    ) -> None:
        self.ledger = Ledger(folder)

        def is_output(path: Path) -> bool:
            """On a rerun, a glob such as `**/*.nc` also finds the results."""
            is_inside = os.path.realpath(path.parent) == os.path.realpath(folder)
            return is_inside and self.ledger.receipt(path) is not None

        self.jobs = [
            Job(
                name,
                path,
                tuple(folder / f"{name}.{suffix}" for suffix in suffixes),
                digest(__version__, settings, os.path.realpath(path), state_of(path)),
            )
            for name, path in named_inputs(files, is_output).items()
        ]
        if not self.jobs:
            raise EofError(f"The files are all results that were written to {folder}. Give the inputs.")
        self.outcomes: dict[str, Outcome] = {}
        self._n_current = 0
        self._owners = {output: job for job in self.jobs for output in job.outputs}
        inputs = [*other_inputs, *(job.source for job in self.jobs)]
        output_checks.make_folder(folder, inputs)
        output_checks.check_outputs([*self._owners, *summaries], inputs, overwrite, self._is_own)

    def _is_own(self, output: Path) -> bool:
        """The result of a namesake in another folder is not ours to replace, unless that file has gone."""
        receipt, job = self.ledger.receipt(output), self._owners.get(output)
        if receipt is None or job is None:
            return receipt is not None
        return receipt.source == job.receipt([]).source or not Path(receipt.source).exists()

    def run(self, work: Work, line: str, processes: int | None, memory: Any, progress: bool | None) -> None:
        pending = []
        for job in self.jobs:
            receipts = [self.ledger.receipt(output) for output in job.outputs]
            if receipts[0] and all(receipt and receipt.key == job.key for receipt in receipts):
                self.outcomes[job.name] = Outcome(receipts[0].rows)
            else:
                pending.append(job)
        self._n_current = len(self.outcomes)
        if not pending:
            return
        cores = thread_count()
        processes = min(processes or cores, len(pending))
        share = max(1, budget(memory) // processes)
        writing.versions()  # looked up once, for all the forks
        finished = pool.outcomes(
            partial(_attempt, work, self.ledger, _shortened(line)),
            [replace(job, memory=share) for job in pending],
            processes,
            max(1, cores // processes),
        )
        silent = None if progress is None else not progress
        said: set[str] = set()
        with closing(finished), _Bar(total=len(pending), unit="file", leave=False, disable=silent) as bar:
            for job, answer in finished:
                outcome = Outcome([], str(answer)) if isinstance(answer, pool.Death) else answer
                self.outcomes[job.name] = outcome
                for remark in _remarks(job, outcome, said):
                    bar.write(remark, file=sys.stderr)
                bar.update()

    def conclude(self, summary: Path) -> None:
        """Write the table, with a file's rows or its error, and say how it went."""
        rows = []
        for job in self.jobs:
            outcome = self.outcomes[job.name]
            status = {"status": "failed"} if outcome.error else {"status": "ok", "output": job.outputs[0].name}
            start = {"file": os.fspath(job.source), "status": "", "output": ""} | status
            rows += [start | row | {"error": outcome.error} for row in outcome.rows or [{}]]
        table = pd.DataFrame(rows, dtype=object)
        last = [name for name in ("notes", "error") if name in table]
        with self.ledger.writing(summary, Receipt("", "", [])) as staged:
            writing.write_table(table[[*table.columns.drop(last), *last]], staged)
        done = len(self.jobs) - self._n_current - self.n_failed
        tally = f"{done} done, {self._n_current} up to date, {self.n_failed} failed"
        click.echo(f"{counted(len(self.jobs), 'file')}: {tally}. See {click.format_filename(summary)}")

    @property
    def n_failed(self) -> int:
        return sum(bool(outcome.error) for outcome in self.outcomes.values())


def _shortened(line: str) -> str:
    """Every result records the line, so with thousands of files its copies would outweigh the results."""
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[:half]} [...] {line[-half:]}"


def _attempt(work: Work, ledger: Ledger, line: str, job: Job) -> Outcome:
    with messages.collected(echo=False) as notes:
        try:
            return Outcome(work(job, ledger, messages.Call(line, notes)))
        except Exception as error:
            if sys.flags.dev_mode:
                sys.excepthook(*sys.exc_info())  # type: ignore[arg-type]
            return Outcome([], messages.explain(error))


def _remarks(job: Job, outcome: Outcome, said: set[str]) -> list[str]:
    """Every error, and each warning for the first file that drew it; the summary has them all."""
    if outcome.error:
        named = outcome.error.startswith(str(job.source))
        return [f"Error: {outcome.error}" if named else f"Error: {job.source}: {outcome.error}"]
    notes = [note for note in outcome.rows[0]["notes"].split(_NOTE_BREAK) if note and note not in said]
    said.update(notes)
    return [f"Warning: {job.source}: {note}" for note in notes]


def notes_cell(call: messages.Call) -> str:
    return _NOTE_BREAK.join(map(messages.in_flags, call.notes))
