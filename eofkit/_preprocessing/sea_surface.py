"""The SST in a surface temperature, such as CMIP's ``ts``, which over land and sea ice is that of their surface."""

import re

import numpy as np
import xarray as xr

from eofkit._coordinates.grids.geography import Geography
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.quantity import Quantity
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.units import conversion
from eofkit._errors import Code, EofError, notice
from eofkit._files import SHIPPED_DATA

_SURFACE = re.compile(r"^(ts|skt|tsk|t_?sfc|t_?surf|tmpsfc)$|^surface.temp|^(surface.)?skin.temp", re.IGNORECASE)
_SST = "sea_surface_temperature"
_FREEZING = -1.8  # °C, of sea water
_ICE_FREE = 40  # degrees of latitude
_COLDEST = -90  # °C; a lower value is a missing code, and is left for the screening to find


def as_sea_surface(field: xr.DataArray, reach: float) -> xr.DataArray:
    """Land is left out, and the water under ice is at its freezing point. A true SST is returned as it is.

    `reach` is the highest latitude that will be analysed.
    """
    names = (field.name, field.attrs.get("standard_name"), field.attrs.get("long_name"))
    if Quantity.of(field).kind == "SST" or not any(_SURFACE.search(str(name)) for name in names):
        return field
    time = Samples.time_axis(field).time
    maps = (field.isel({time: step}, drop=True) for step in range(field.sizes[time])) if time else [field]
    if (first := next((each for each in map(xr.DataArray.compute, maps) if each.notnull().any()), None)) is None:
        return field
    geography = Geography.of(Layout.of(first, list(first.dims), scalars=True))
    values, land, changes = field.variable, on_land(geography).set_dims(first.sizes), []
    latitudes = _latitudes(geography)
    if has_land := (land & first.variable.notnull()).sum() > land.sum() / 2:  # or else it has a land mask of its own
        values = values.where(~land)
        changes.append("left out the land")
    units = str(field.attrs.get("units") or ("K" if first.max() > 150 else "degC"))
    factor, offset = conversion("degC", units) or (1, 0)
    # Low values are anomalies, unless they may be the temperatures of a polar domain.
    may_be_polar = offset <= 100 and latitudes.min() >= _ICE_FREE and not Quantity.of(field).is_called_anomaly
    is_anomaly = first.quantile(0.9) < 10 and not may_be_polar
    if not is_anomaly:
        freezing = factor * _FREEZING + offset
        is_ice = (values < freezing) & (values > factor * _COLDEST + offset)
        values = values.where(~is_ice, freezing)
        changes += [f"raised the sea ice to {_FREEZING} °C"] if (first.where(~land) < freezing).any() else []
    elif has_land and min(reach, float(latitudes.max())) > _ICE_FREE:
        raise EofError(
            f"{field.name} holds anomalies, in which sea ice cannot be told from sea. Give an SST or the full surface"
            " temperature. To take it as it is, call it an SST: ",
            Code(
                f"field.assign_attrs(standard_name={_SST!r})", f"ncatted -a standard_name,{field.name},o,c,{_SST} FILE"
            ),
            ".",
        )
    if changes:
        notice(f"Took {field.name} as the SST, and {' and '.join(changes)}.")
    return field.copy(deep=False, data=values.transpose(*field.dims).data).assign_attrs(standard_name=_SST)


def reach_of(space: Layout) -> float:
    return float(_latitudes(Geography.of(space)).max())


def _latitudes(geography: Geography) -> xr.Variable:
    """In degrees from the equator."""
    return xr.Variable((), 0) if geography.lat is None else abs(geography.lat)


def on_land(geography: Geography) -> xr.Variable:
    """The cells whose centres lie on the land of Natural Earth."""
    import shapely  # few runs need it

    if not geography.is_located:
        return xr.Variable((), False)
    lon, lat = geography.mesh()
    land = shapely.from_wkb((SHIPPED_DATA / "ne_110m_land.wkb").read_bytes())
    inside = np.any([shapely.contains_xy(each, (lon + 180) % 360 - 180, lat) for each in land.geoms], axis=0)
    return xr.Variable(geography.dims, inside)
