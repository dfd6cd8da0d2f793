"""What a field measures, and the one way from its units to another's."""

import re
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.units import conversion, is_known, same_units
from eofkit._errors import Code, EofError

# Units that differ in kind but stand for the same thing: how many of the second make one of the first.
_EQUIVALENTS = (
    ("m", "m2 s-2", 9.80665),  # geopotential height and geopotential
    ("mm s-1", "kg m-2 s-1", 1.0),  # the depth and the mass of water, as a rate and as a total
    ("mm", "kg m-2", 1.0),
)
_DIFFERENCE = re.compile(r"anom|difference|departure", re.IGNORECASE)
_SALINITY = re.compile(r"salinity|\b(psu|pss|so|sos|sss|salt)\b", re.IGNORECASE)
# Both are plain numbers to UDUNITS, but the molar mass lies between them.
_BY_MOLES = re.compile(r"pp[mbt]v|[munp]?mole?[ /.]+mole?(\W*1)?")
_BY_MASS = re.compile(r"[kmu]?g[ /.]+k?g(\W*1)?")
_TRACE_GAS = re.compile(rf"\bpp[mb]\b|mole.fraction|mixing.ratio|{_BY_MOLES.pattern}")
# Quantities that units alone do not tell apart: their units, and their usual names and CF standard names.
_KINDS = {
    "pressure": (["Pa"], r"psl|slp|msl|mslp|prmsl|air_pressure_at_(mean_)?sea_level"),
    "surface pressure": (["Pa"], r"ps|sp|psfc|surface_air_pressure"),
    "height": (["m"], r"zg\d*|z\d+|hgt|gh|geopotential(_height)?"),
    "sea level": (["m"], r"zos|ssh|sla|adt|sea_surface_height.*"),
    "SST": (["K"], r"ssta?|tos|analysed_sst|sea_surface_(\w+_)?temperature"),
    "air temperature": (["K"], r"tas(min|max)?|ta|t_?2m|2t|tmp2m|air|air_temperature"),
    "dew point": (["K"], r"tdps|d2m|2d|dpt|dew_point_temperature"),
    "evaporation": (["m", "m s-1"], r"evspsbl|evap|(lwe_)?water_evapo\w+"),
    "precipitation": (
        ["m", "m s-1"],
        r"pr|tp|prate|prec|prect|prcp|precip|rain|(\w+_)?(precipitation|rainfall)(_\w+)?",
    ),
    "eastward wind": (["m s-1"], r"u\d*|uas?|uwnd|eastward_wind"),
    "northward wind": (["m s-1"], r"v\d*|vas?|vwnd|northward_wind"),
    "eastward current": (["m s-1"], r"uo|uvel|(surface_)?(\w*eastward_sea_water|sea_water_x)_velocity"),
    "northward current": (["m s-1"], r"vo|vvel|(surface_)?(\w*northward_sea_water|sea_water_y)_velocity"),
    "eastward stress": (["Pa"], r"tau(uo?|x)|surface_downward_(eastward|x)_stress"),
    "northward stress": (["Pa"], r"tau(vo?|y)|surface_downward_(northward|y)_stress"),
    "latent heat flux": (["W m-2"], r"hfls|lhflx|lhtfl|\w+_latent_heat_flux"),
    "sensible heat flux": (["W m-2"], r"hfss|shflx|shtfl|\w+_sensible_heat_flux"),
    "outgoing longwave radiation": (["W m-2"], r"olr|rlut|flut|toa_outgoing_longwave_flux"),
    "downward longwave radiation": (["W m-2"], r"rlds|flds|surface_downwelling_longwave_flux\w*"),
    "upward longwave radiation": (["W m-2"], r"rlus|surface_upwelling_longwave_flux\w*"),
    "outgoing shortwave radiation": (["W m-2"], r"rsut|toa_outgoing_shortwave_flux"),
    "downward shortwave radiation": (["W m-2"], r"rsds|fsds|surface_downwelling_shortwave_flux\w*"),
    "upward shortwave radiation": (["W m-2"], r"rsus|surface_upwelling_shortwave_flux\w*"),
    "longwave radiation": (["W m-2"], r"\w+_longwave_flux\w*"),
    "shortwave radiation": (["W m-2"], r"rsdt|\w+_shortwave_flux\w*"),
    "snow": (["1", "m"], r"sn[cdw]|sd|swe|scf|fsno|snow\w*|\w+_snow(_\w+)?"),
    "sea ice cover": (["1"], r"sic(onca?)?|\w*ice_?(c|conc|frac)|aice|sea_ice_area_fraction"),
    "cloud cover": (["1"], r"clt|tcc|cloud_area_fraction"),
    "relative humidity": (["1"], r"hurs?|rhum|rh|relative_humidity"),
    "specific humidity": (["1"], r"huss?|shum|specific_humidity"),
}
# Temperatures near the surface that share one standard name: the day's mean, maximum and minimum.
_TEMPERATURES = (
    r"tas|t_?2m|2t|tmp2m|trefht|tg|tmean|tavg",
    r"tasmax|tmax(_2m)?|tx|mx2t\d*|trefhtmx|tmmx|t2max",
    r"tasmin|tmin(_2m)?|tn|mn2t\d*|trefhtmn|tmmn|t2min",
)
# After a letter such as t or v, only a usual level counts, since the number may be a year or a version.
_LEVEL_IN_NAME = re.compile(
    r"(?:(?:zg?|hgt|gh)_?(\d{2,4})|(?:[uvt]a?|hus|omega|wap)_?(1000|[1-9]\d[05]|[1-9]0))(?:hpa|mb)?", re.IGNORECASE
)
UNNAMED = Code("field.assign_attrs(standard_name='')", "ncatted -a standard_name,VARIABLE,o,c,unknown FILE")
# The Earth's temperatures lie in this range, in kelvin. Anomalies and the usual codes for missing values do not.
_COLDEST, _HOTTEST = 100, 400
_MEAN_MONTH = 365.242198781 / 12  # in days, as UDUNITS has it


@dataclass(frozen=True)
class Conversion:
    """``factor * values + offset``, for blocks of values."""

    factor: float
    offset: float
    asks_values: bool = False  # they are in kelvin, and so tell for themselves whether they take the offset
    month_power: int = 0  # 1 to a total per month, and -1 from one

    def __call__(self, values: np.ndarray) -> np.ndarray:
        offset = 0 if self.asks_values and not _are_temperatures(values) else self.offset
        return values.astype(np.result_type(values, np.float32), copy=False) * self.factor + offset

    def of_array(self, values: Any) -> Any:
        """A lazy array stays lazy."""
        if not isinstance(values, da.Array):
            return self(values)
        meta = np.empty((0,) * values.ndim, np.result_type(values.dtype, np.float32))
        return values.map_blocks(self, meta=meta, name=f"convert-{uuid.uuid4().hex}")

    def of_field(self, field: xr.DataArray, units: str) -> xr.DataArray:
        converted = field.variable.copy(deep=False, data=self.of_array(field.data))
        if self.month_power and (steps := Samples.time_axis(field)).dates:
            converted = converted * xr.Variable(steps.time, self.by_month(steps).astype(converted.dtype))
        return field.copy(deep=False, data=converted.data).assign_attrs(units=units)

    def by_month(self, samples: Samples) -> np.ndarray:
        """A further factor for each sample that is a month, since `factor` takes all months to be equally long."""
        are_months = samples.shape[-1:] == (1,) or (samples.intervals and samples.intervals.n_months == 1)
        if not samples.dates or not are_months:  # a lone step, as in a file for each month, counts as one
            return np.ones(samples.size)
        return np.resize(samples.dates.days_in_month / _MEAN_MONTH, samples.size) ** self.month_power


@dataclass(frozen=True)
class Quantity:
    name: str | None
    attrs: dict[str, Any]

    @staticmethod
    def of(field: xr.DataArray) -> "Quantity":
        return Quantity(None if field.name is None else str(field.name), {str(k): v for k, v in field.attrs.items()})

    @property
    def units(self) -> str:
        return str(self.attrs.get("units", ""))

    @property
    def is_per_month(self) -> bool:
        return bool(re.search(r"(/|per )\s*(month|mon?|mth)\b|\b(month|mon?|mth)\W*-1", self.units))

    @property
    def kind(self) -> str | None:
        """Such as "SST", if the standard name, or else the name, says so and the units agree."""
        name = str(self.attrs.get("standard_name", self.name)).lower().removesuffix("_anomaly")
        kinds = (kind for kind, (units, names) in _KINDS.items() if re.fullmatch(names, name) and self.may_be_in(units))
        return next(kinds, None)

    @property
    def named_level(self) -> float | None:
        """The level in a name such as z500."""
        found = _LEVEL_IN_NAME.fullmatch(str(self.name))
        return float(found[1] or found[2]) if found else None

    def may_spike(self, size: float) -> bool:
        """Whether one event can reach this size, far above all other steps. Weather moves no temperature by 100 K."""
        if conversion(self.units or "1", "K"):
            return size < _COLDEST
        return self.kind not in ("pressure", "surface pressure", "height")

    def may_be_in(self, units: Iterable[str]) -> bool:
        """Units that are absent or unknown rule nothing out."""
        return not is_known(self.units) or any(_factor_and_offset(self.units, each) for each in units)

    def require_kind_of(self, fitted: "Quantity") -> None:
        if self.kind and fitted.kind and self.kind != fitted.kind:
            raise EofError(
                f"The field is {self.kind} ({self.name!r}), and the modes are of {fitted.kind} ({fitted.name!r}). Give"
                " the same quantity. To let it stand in, clear its standard name: ",
                UNNAMED,
                ".",
            )
        if len({self._temperature, fitted._temperature} - {None}) > 1:
            raise self._named_otherwise(fitted, "quantity")
        if len({self.named_level, fitted.named_level} - {None}) > 1 or any(
            one._temperature and other.named_level for one, other in ((self, fitted), (fitted, self))
        ):
            raise self._named_otherwise(fitted, "level")

    @property
    def _temperature(self) -> str | None:
        """Which of `_TEMPERATURES` the name says that this is."""
        return next((names for names in _TEMPERATURES if re.fullmatch(names, str(self.name).lower())), None)

    def _named_otherwise(self, fitted: "Quantity", what: str) -> EofError:
        return EofError(
            f"By its name, {self.name!r} is of another {what} than the fitted {fitted.name!r}. Give the same {what}."
            " To let it stand in, rename it: ",
            Code(f"field.rename({fitted.name!r})", f"ncrename -v {self.name},{fitted.name} FILE"),
            ".",
        )

    def conversion_to(
        self, target: "Quantity", *, is_anomaly: bool = False, target_values: Callable[[], np.ndarray] | None = None
    ) -> Conversion | None:
        """None if the units are the same, or if either has none. Raises `EofError` if they cannot be converted.

        A difference of 1 K is one of 1 degC, so there is no offset if either side is an anomaly. `target_values`
        gives some typical values, and is called only if they are needed to tell.
        """
        units = [self.units, target.units]
        both = " ".join(f"{each.name} {each.units} {each._descriptions}" for each in (self, target))
        if not _SALINITY.search(both) and _TRACE_GAS.search(both):
            units = ["pptv" if each.strip() == "ppt" else each for each in units]
        elif _SALINITY.search(both) or "ppt" in units:  # CF writes practical salinity, of about 35, as "1"
            units = ["psu" if each.strip() == "1" else each for each in units]
        if not all(units) or (found := _factor_and_offset(*units)) == (1, 0):
            return None
        if found is None:
            raise EofError(
                f"The units are {self.units!r}, which cannot be converted to {target.units!r}. If the label is wrong"
                " or unusual, give the values' true units: ",
                Code("field.assign_attrs(units=...)", "ncatted -a units,VARIABLE,o,c,UNITS FILE"),
                ".",
            )
        factor, offset = found
        if not offset or is_anomaly or target._is_difference(target_values):
            return Conversion(factor, 0, month_power=target.is_per_month - self.is_per_month)
        if self._is_told_by_values:
            return Conversion(factor, offset, asks_values=True)
        return Conversion(factor, 0 if self._is_difference(None) else offset)

    @property
    def _descriptions(self) -> str:
        return f"{self.attrs.get('standard_name', '')} {self.attrs.get('long_name', '')}"

    @property
    def _is_told_by_values(self) -> bool:
        return same_units(self.units, "K") and not re.search("difference|on_scale", self._metadata)

    @property
    def _metadata(self) -> str:
        return str(self.attrs.get("units_metadata", ""))

    def _is_difference(self, values: Callable[[], np.ndarray] | None) -> bool:
        """By CF's `units_metadata`, or else by the values where they are in kelvin, or else by the names."""
        if values and self._is_told_by_values and not np.isnan(typical := values()).all():
            return not _are_temperatures(typical)
        return self.is_called_anomaly

    @property
    def is_called_anomaly(self) -> bool:
        names = f"{self.name} {self._descriptions} {self._metadata}"
        return "on_scale" not in self._metadata and bool(_DIFFERENCE.search(names))


def conversion_between(field: xr.DataArray, reference: xr.DataArray) -> Conversion | None:
    """For a field that is to be joined to the reference, so that units on only one of them are an error too."""
    own, target = Quantity.of(field), Quantity.of(reference)
    if bool(own.units) != bool(target.units):
        raise EofError(f"The units are {own.units!r} in one and {target.units!r} in the other. Give both their units.")

    convert = own.conversion_to(target, target_values=partial(_typical_values, reference))
    if (conversion(own.units, target.units) or (1, 0))[1]:
        _require_one_kind(field, reference)
    return convert


def _require_one_kind(*fields: xr.DataArray) -> None:
    """Temperatures and their anomalies cannot be one record, and a name may be wrong about which it is."""
    for field, other in (fields, fields[::-1]):
        own, theirs = Quantity.of(field), Quantity.of(other)
        if not theirs._is_difference(partial(_typical_values, other)):
            continue
        if "on_scale" in own._metadata or (own._is_told_by_values and _are_temperatures(_typical_values(field))):
            raise EofError(
                f"The values in {own.units!r} are temperatures, but those in {theirs.units!r} seem to be"
                " anomalies. If they are temperatures too, say so: ",
                Code(
                    "field.assign_attrs(units_metadata='temperature: on_scale')",
                    "ncatted -a units_metadata,VARIABLE,o,c,'temperature: on_scale' FILE",
                ),
                ".",
            )


def _typical_values(field: xr.DataArray) -> np.ndarray:
    """The first block that has any."""
    blocks = (np.asarray(block.compute(scheduler="synchronous")) for block in field.chunk().data.blocks.ravel())
    return next((values for values in blocks if not np.isnan(values).all()), np.empty(0))


def _factor_and_offset(source: str, target: str) -> tuple[float, float] | None:
    if any(_BY_MOLES.fullmatch(a) and _BY_MASS.fullmatch(b) for a, b in ((source, target), (target, source))):
        return None
    if direct := conversion(source, target):
        return direct
    for first, second, ratio in _EQUIVALENTS:
        for start, end, factor in ((first, second, ratio), (second, first, 1 / ratio)):
            if (there := conversion(source, start)) and (onward := conversion(end, target)):
                return there[0] * factor * onward[0], 0.0
    return None


def _are_temperatures(kelvin: np.ndarray) -> bool:
    """Hotter values, as in the upper atmosphere, count only if all are so, since a few may be codes."""
    is_warm = kelvin.real >= _COLDEST
    return bool((is_warm & (kelvin.real <= _HOTTEST)).any() or (is_warm.any() and not (kelvin.real < _COLDEST).any()))
