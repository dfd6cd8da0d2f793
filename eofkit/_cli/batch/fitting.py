"""`eofkit batch`: each file an analysis of its own."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from eofkit._cli import inputs, writing
from eofkit._cli.batch.ledger import Ledger, content_digest
from eofkit._cli.batch.runner import BatchRunner, Job, Rows, notes_cell
from eofkit._cli.messages import Call
from eofkit._cli.request import Fit, given_options
from eofkit._results.modes import Modes


@dataclass(frozen=True)
class _FitOne:
    analysis: Fit
    reference: Any  # the patterns whose signs to take, if any

    def __call__(self, job: Job, ledger: Ledger, call: Call) -> Rows:
        result, *figures = job.outputs
        receipt = ledger.receipt(result)
        if receipt and receipt.key == job.key:  # only the figure is missing
            modes = inputs.saved_modes(result)
        else:
            modes = self._fit(job)
            receipt = job.receipt([_row(modes, call)])
            with ledger.writing(result, receipt) as staged:
                writing.write_result(modes.to_dataset().assign_attrs(source=receipt.source), staged, call)
        for figure in figures:
            with ledger.writing(figure, job.receipt([])) as staged:
                writing.write_figure(lambda: modes.plot(), staged, figure.suffix[1:])
        return receipt.rows

    def _fit(self, job: Job) -> Modes:
        options = self.analysis.options | {"memory": job.memory, "progress": False}
        with inputs.alone(job.source, self.analysis.variables, job.memory) as record:
            modes = replace(self.analysis, options=options)(record)
        return modes if self.reference is None else modes.orient(positive=self.reference)


def batch(
    call: Call,
    files: Sequence[str],
    output: Path,
    overwrite: bool,
    figure_format: str | None,
    reference: Path | None,
    jobs: int | None,
    memory: str | None,
    progress: bool | None,
    **flags: Any,
) -> None:
    given_options({"memory": memory})
    analysis = Fit.of(**flags)
    work = _FitOne(analysis, inputs.saved_modes(reference).patterns if reference else None)
    summary = output / "summary.csv"
    campaign = BatchRunner(
        files,
        output,
        suffixes=["nc", figure_format] if figure_format else ["nc"],
        summaries=[summary],
        settings=["batch", asdict(analysis), reference and content_digest(reference)],
        other_inputs=[reference] if reference else [],
        overwrite=overwrite,
    )
    with campaign.ledger.opened():
        campaign.run(work, call.line, jobs, memory, progress)
        campaign.conclude(summary)
    if campaign.n_failed:
        sys.exit(1)


def _row(modes: Modes, call: Call) -> dict[str, Any]:
    attrs, fractions = modes.attrs, modes.variance_fraction
    shares = zip(fractions["mode"].values.tolist(), fractions.values.tolist(), strict=True)
    return {
        "variable": " ".join(inputs.fitted_names(modes)),
        "period": attrs.get("period", ""),
        "n_samples": int(attrs["n_samples"]),
        "n_modes": fractions.size,
        **{f"variance_fraction_{number}": share for number, share in shares},
        "notes": notes_cell(call),
    }
