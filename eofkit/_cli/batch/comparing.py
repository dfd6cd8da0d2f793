"""`eofkit compare`: many model runs against observed modes."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import xarray as xr

from eofkit._cli import inputs, writing
from eofkit._cli.batch.ledger import Ledger, Receipt, content_digest, digest
from eofkit._cli.batch.runner import BatchRunner, Job, Rows, notes_cell
from eofkit._cli.messages import Call
from eofkit._cli.request import given_options
from eofkit._progress import showing
from eofkit._results.modes import Modes


@dataclass(frozen=True)
class _CompareOne:
    observed: Modes
    variables: inputs.Names

    def __call__(self, job: Job, ledger: Ledger, call: Call) -> Rows:
        fitted = inputs.fitted_names(self.observed)
        with inputs.alone(job.source, self.variables, job.memory, fitted) as record, showing(False):
            scores = self.observed.compare(record.data, memory=job.memory)
        metrics = ["mode", *(str(name) for name, value in scores.items() if value.dims == ("mode",))]
        rows = [
            {"run": job.name}
            | {name: scores[name].values[index].item() for name in metrics}
            | {"coverage": scores.attrs["coverage"], "notes": notes_cell(call)}
            for index in range(scores.sizes["mode"])
        ]
        receipt = job.receipt(rows)
        with ledger.writing(job.outputs[0], receipt) as staged:
            writing.write_result(scores.assign_attrs(source=receipt.source), staged, call)
        return rows


def compare(
    call: Call,
    saved: Path,
    files: Sequence[str],
    output: Path,
    overwrite: bool,
    figure_format: str,
    variables: inputs.Names,
    jobs: int | None,
    memory: str | None,
    progress: bool | None,
) -> None:
    given_options({"memory": memory})
    observed = inputs.saved_modes(saved)
    table = output / "metrics.csv"
    panel, taylor = (output / f"{name}.{figure_format}" for name in ("panel", "taylor"))
    campaign = BatchRunner(
        files,
        output,
        suffixes=["nc"],
        summaries=[table, panel, taylor],
        settings=["compare", variables, content_digest(saved)],
        other_inputs=[saved],
        overwrite=overwrite,
    )
    with campaign.ledger.opened():
        campaign.run(_CompareOne(observed, variables), call.line, jobs, memory, progress)
        campaign.conclude(table)
        _draw(campaign, observed, panel, taylor)
    if campaign.n_failed:
        sys.exit(1)


def _draw(campaign: BatchRunner, observed: Modes, panel: Path, taylor: Path) -> None:
    scored = [job for job in campaign.jobs if not campaign.outcomes[job.name].error]
    receipt = Receipt("", digest([(job.name, job.key) for job in scored]), [])
    if not scored or all(campaign.ledger.receipt(path) == receipt for path in (panel, taylor)):
        return
    from eofkit._plotting import evaluation

    runs = {job.name: xr.load_dataset(job.outputs[0], engine="netcdf4", decode_times=False) for job in scored}
    for path, draw in ((panel, evaluation.panel), (taylor, evaluation.taylor)):
        with campaign.ledger.writing(path, receipt) as staged:
            writing.write_figure(partial(draw, observed, runs), staged, path.suffix[1:])
