"""`ds.eof` and `field.eof`: they parse and forward, with no arithmetic and no state."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr

from eofkit._coordinates.variables import pick
from eofkit._errors import EofError, recording
from eofkit._methods import coupled, eof, filling, recipes
from eofkit._methods.decomposition import Truncation
from eofkit._preprocessing import output as anomalies
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.selection import Fields
from eofkit._progress import showing
from eofkit._results.coupled import CoupledModes
from eofkit._results.filled import Filled
from eofkit._results.modes import Field, Modes

Variable = Hashable | Sequence[Hashable] | None
Other = xr.DataArray | xr.Dataset | str | Sequence[str]
PcCounts = int | float | tuple[int | float | None, int | float | None] | None


class FieldAccessor:
    """EOF analysis and its kin, as ``field.eof``. For joint modes it holds a list of fields."""

    def __init__(self, fields: Fields, dataset: xr.Dataset | None = None) -> None:
        self._fields, self._dataset = fields, dataset

    def fit(self, *, n_modes: int | None = None, variance: float | None = None, **options: Any) -> Modes:
        """EOF analysis: the leading eigenvectors of the area-weighted covariance matrix.

        >>> import eofkit
        >>> modes = eofkit.sample("sst").eof.fit(n_modes=2, deseason=True, region=(120, 280, -5, 5))
        >>> modes.pcs.dims
        ('time', 'mode')

        Parameters
        ----------
        n_modes : int, optional
            How many modes: by default 10, or the rank if that is lower.
        variance : float, optional
            Instead of `n_modes`: the fewest modes that reach this fraction.
        """
        parsed = self._parse(options)
        with recording(), showing(parsed.progress):
            return Modes(eof.eof(self._fields, Truncation.parse(n_modes, variance), parsed))

    def anomalies(self, **options: Any) -> Field:
        """The prepared, unweighted field; lazy on dask input. The options are those of `fit`.

        Gaps stay as they are unless `gaps` is given, and values keep their units unless `standardize` is.
        """
        parsed = self._parse(options)
        with recording(), showing(parsed.progress):
            return anomalies.anomalies(self._fields, parsed, keep_gaps="gaps" not in options)

    def hilbert(
        self,
        *,
        n_modes: int | None = None,
        variance: float | None = None,
        padding: str | None = "mirror",
        **options: Any,
    ) -> Modes:
        """Complex EOFs of the field plus i times its Hilbert transform (Horel 1984), for waves that travel.

        The record is padded with its mirror image, or with ``padding=None`` taken as periodic. The other options
        are those of `fit`.
        """
        parsed = self._parse(options)
        with recording(), showing(parsed.progress):
            return Modes(eof.hilbert(self._fields, Truncation.parse(n_modes, variance), parsed, padding))

    def extended(
        self, *, lags: int, step: int = 1, n_modes: int | None = None, variance: float | None = None, **options: Any
    ) -> Modes:
        """Extended EOFs, or multichannel SSA (Weare and Nasstrom 1982): windows of `lags` maps, `step` apart.

        The other options are those of `fit`.
        """
        parsed = self._parse(options)
        with recording(), showing(parsed.progress):
            return Modes(eof.extended(self._fields, Truncation.parse(n_modes, variance), parsed, lags, step))

    def mca(
        self,
        other: Other,
        *,
        n_modes: int | None = None,
        n_pcs: PcCounts = None,
        lag: int = 0,
        other_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> CoupledModes:
        """Maximum covariance analysis with `other`, paired by date (Bretherton et al. 1992). Exact by default.

        `n_pcs` first truncates the fields to a count of PCs or a fraction of the variance, or a pair of such. With
        a positive `lag`, `other` is taken that many steps later. The options of `fit` apply to both fields, and
        `other_options` replaces some for `other`, as in ``other_options={"region": (-90, 40, 20, 80)}``.
        """
        return self._coupled("mca", other, n_modes, n_pcs, lag, other_options, options)

    def cca(
        self,
        other: Other,
        *,
        n_modes: int | None = None,
        n_pcs: PcCounts = None,
        lag: int = 0,
        other_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> CoupledModes:
        """Canonical correlation analysis of the fields' leading PCs. The options are those of `mca`.

        By default each field keeps the PCs that hold 90% of its variance, and at least 10, but no more than one
        for every five samples, or 100; and never fewer than `n_modes`.
        """
        return self._coupled("cca", other, n_modes, n_pcs, lag, other_options, options)

    def rda(
        self,
        other: Other,
        *,
        n_modes: int | None = None,
        n_pcs: PcCounts = None,
        lag: int = 0,
        other_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> CoupledModes:
        """Redundancy analysis: the series of this field that explain most of `other`. Options as in `cca`."""
        return self._coupled("rda", other, n_modes, n_pcs, lag, other_options, options)

    def fill(self, *, n_modes: int | None = None, variance: float | None = None, **options: Any) -> Filled:
        """Fill scattered gaps by probabilistic PCA, whose size is chosen by cross-validation.

        `n_modes` and `variance` are for the result's `modes` alone. The other options are those of `fit`.
        """
        parsed = self._parse(options)
        with recording(), showing(parsed.progress):
            return Filled(filling.fill(self._fields, Truncation.parse(n_modes, variance), parsed))

    def recipe(self, name: str, **options: Any) -> Modes:
        """A named climate mode, with its accepted domain, preprocessing and sign. Any option of `fit` overrides.

        The names are nao, nam (ao), sam (aao), psa1, psa2, pna, npo, pdo and enso.
        """
        if not isinstance(self._fields, xr.DataArray):
            raise EofError("A recipe takes one variable. Give its name, not a list.")
        with recording(), showing(options.get("progress")):
            return Modes(recipes.recipe(self._fields, name, self._with_weights(options)))

    def _with_weights(self, options: Mapping[str, Any]) -> dict[str, Any]:
        weights = options.get("weights")
        if isinstance(weights, str) and weights != "auto" and self._dataset is not None and weights in self._dataset:
            return {**options, "weights": self._dataset[weights]}
        return dict(options)

    def _parse(self, options: Mapping[str, Any]) -> Options:
        return Options.parse(self._with_weights(options))

    def _coupled(
        self,
        method: str,
        other: Other,
        n_modes: int | None,
        n_pcs: PcCounts,
        lag: int,
        other_options: Mapping[str, Any] | None,
        options: Mapping[str, Any],
    ) -> CoupledModes:
        if isinstance(other, xr.DataArray):
            second = FieldAccessor(other, self._dataset)
        elif isinstance(other, xr.Dataset):
            second = _of_dataset(other, None)
        elif self._dataset is not None and isinstance(other, str | list | tuple):
            second = _of_dataset(self._dataset, other)
        else:
            raise EofError(
                f"{method} needs a second field, as a DataArray or Dataset, and got {other!r:.40}. Call"
                f" field.eof.{method}(other)."
            )
        if not isinstance(other_options, Mapping | None):
            raise EofError(f"other_options={other_options!r} must be a dict, as in other_options={{'deseason': True}}.")
        both = self._parse(options), second._parse({**options, **(other_options or {})})
        with recording(), showing(both[0].progress):
            return CoupledModes(
                coupled.coupled(method, (self._fields, second._fields), both, Truncation.parse(n_modes), n_pcs, lag)
            )


FieldAccessor.fit.__doc__ = f"{FieldAccessor.fit.__doc__ or ''}".rstrip() + (Options.__doc__ or "").replace(
    "\n", "\n    "
)


def _of_dataset(dataset: xr.Dataset, variable: Variable) -> FieldAccessor:
    if not isinstance(variable, list | tuple):
        if not isinstance(variable, Hashable):
            raise EofError(f"Name the variable with a string or a list of them, not a {type(variable).__name__}.")
        return FieldAccessor(pick(dataset, variable), dataset)
    if not variable or len(set(variable)) < len(variable):
        raise EofError(f"{variable!r} must list different variables, at least one.")
    return FieldAccessor([pick(dataset, name) for name in variable], dataset)


class DatasetAccessor:
    """As ``field.eof``, but each method first takes the variable.

    A name gives DataArrays, a list gives joint modes whose fields are Datasets, and nothing picks the only real field.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    def fit(
        self, variable: Variable = None, *, n_modes: int | None = None, variance: float | None = None, **options: Any
    ) -> Modes:
        return _of_dataset(self._dataset, variable).fit(n_modes=n_modes, variance=variance, **options)

    def anomalies(self, variable: Variable = None, **options: Any) -> Field:
        return _of_dataset(self._dataset, variable).anomalies(**options)

    def hilbert(self, variable: Variable = None, **options: Any) -> Modes:
        return _of_dataset(self._dataset, variable).hilbert(**options)

    def extended(self, variable: Variable = None, *, lags: int, step: int = 1, **options: Any) -> Modes:
        return _of_dataset(self._dataset, variable).extended(lags=lags, step=step, **options)

    def mca(self, variable: Any = None, other: Other | None = None, **options: Any) -> CoupledModes:
        first, second = self._pair(variable, other)
        return first.mca(second, **options)

    def cca(self, variable: Any = None, other: Other | None = None, **options: Any) -> CoupledModes:
        first, second = self._pair(variable, other)
        return first.cca(second, **options)

    def rda(self, variable: Any = None, other: Other | None = None, **options: Any) -> CoupledModes:
        first, second = self._pair(variable, other)
        return first.rda(second, **options)

    def fill(self, variable: Variable = None, **options: Any) -> Filled:
        return _of_dataset(self._dataset, variable).fill(**options)

    def recipe(self, variable: Any = None, name: str | None = None, **options: Any) -> Modes:
        variable, name = (None, variable) if name is None else (variable, name)
        return _of_dataset(self._dataset, variable).recipe(name, **options)

    def _pair(self, variable: Any, other: Other | None) -> tuple[FieldAccessor, Any]:
        """With one argument, that is the other field."""
        variable, other = (None, variable) if other is None else (variable, other)
        return _of_dataset(self._dataset, variable), other


for _name in (name for name in vars(DatasetAccessor) if not name.startswith("_")):
    getattr(DatasetAccessor, _name).__doc__ = getattr(FieldAccessor, _name).__doc__
