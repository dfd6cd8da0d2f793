"""The metrics of `compare`, from any of the forms in which users hold them, as one table."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from eofkit._errors import Code, EofError, Option
from eofkit._plotting.labels.units import spelled

Metrics: TypeAlias = xr.Dataset | Mapping[str, xr.Dataset] | pd.DataFrame


def metrics_table(metrics: Metrics, names: Sequence[str], mode: Any = None) -> pd.DataFrame:
    """A row for each run and mode, with the metrics in `names` and the text columns `label`, `model` and `mode`.

    `mode` picks mode numbers, or the recipes of a table that has them.
    """
    if isinstance(metrics, xr.Dataset):
        table = _from_dataset(metrics, names)
    elif isinstance(metrics, pd.DataFrame):
        table = metrics.reset_index(drop=not any(metrics.index.names))
    elif isinstance(metrics, Mapping) and metrics and all(isinstance(each, xr.Dataset) for each in metrics.values()):
        runs: Mapping[Any, Any] = metrics
        table = pd.concat([_from_dataset(each, names, str(run)) for run, each in runs.items()], ignore_index=True)
    else:
        raise EofError(
            "There are no runs to draw. Pass ",
            Code("observed.compare(field)"),
            ", a dict of such results by run name, or a table of their metrics.",
        )
    _require(names, list(table.columns))
    texts = {name: _text(table, name) for name in ("run", "model", "member", "recipe", "mode")}
    if texts["mode"].nunique() > 1 or not any(texts["recipe"]):
        modes = _joined(texts["recipe"].str.upper(), texts["mode"].where(texts["mode"] == "", "Mode " + texts["mode"]))
    else:
        modes = texts["recipe"].str.upper()
    model = texts["model"].where(texts["model"] != "", texts["run"])
    is_numbered = texts["member"].str.fullmatch(r"\d+")
    label = _joined(model, texts["member"].mask(is_numbered, "member " + texts["member"])).replace("", "Model")
    # Two runs of one model and member, such as two experiments, go by their own names.
    label = label.mask(
        texts["run"].groupby(label).transform("nunique") > 1,
        _joined(texts["run"], texts["member"].where(texts["model"] == "", "")),
    )
    values = {name: pd.to_numeric(table[name], errors="coerce").astype(float) for name in names}
    tidy = pd.DataFrame({"label": label, "model": model.where(model != "", "Members"), "mode": modes, **values})
    if mode is not None:
        wanted = [str(each).lower() for each in np.atleast_1d(mode)]
        known = [*dict.fromkeys(filter(None, [*texts["recipe"].str.lower(), *texts["mode"]]))]
        if not set(wanted) <= set(known):
            raise EofError(Option("mode", mode), f" is not among those of the metrics, {known}. Pick from those.")
        tidy = tidy[texts["recipe"].str.lower().isin(wanted) | texts["mode"].isin(wanted)]
    if tidy.empty:
        raise EofError("There are no runs to draw: the table of metrics is empty.")
    return tidy.reset_index(drop=True)


def _from_dataset(metrics: xr.Dataset, names: Sequence[str], run: str | None = None) -> pd.DataFrame:
    _require(names, [str(name) for name in metrics.data_vars if name not in ("pattern", "pc")])
    chosen = metrics[list(names)]
    chosen = (
        chosen if "mode" in chosen.dims else chosen.expand_dims("mode" if "mode" in chosen.coords else {"mode": [""]})
    )
    table = chosen.to_dataframe().reset_index()
    if members := [dim for dim in chosen.dims if dim not in ("mode", "run", "model", "recipe")]:
        table["member"] = [" ".join(map(spelled, labels)) for labels in table[members].itertuples(index=False)]
    return table if run is None else table.assign(run=run)


def _require(names: Sequence[str], known: list[str]) -> None:
    if lacking := [name for name in names if name not in known]:
        raise EofError(
            f"The metrics lack {', '.join(map(str, lacking))}; they hold {known}. Pass those of ",
            Code("modes.compare(field)"),
            ".",
        )


def _text(table: pd.DataFrame, name: str) -> pd.Series:
    values = table.get(name, [None] * len(table))
    return pd.Series(["" if pd.isna(value) else spelled(value) for value in values], table.index, str)


def _joined(first: pd.Series, second: pd.Series) -> pd.Series:
    return (first + " " + second).str.strip()
