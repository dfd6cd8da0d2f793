"""Units as producers spell them."""

import pytest

from eofkit._coordinates.units import conversion, same_units


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("degrees Celsius", "deg_C"), ("C", "°C"), ("degK", "kelvin"), ("mb", "hPa"), ("gpm", "m"), ("[m]", "meters"),
        ("m s**-1", "m/s"), ("kg/m^2/s", "kg m-2 s-1"), ("W/m2", "W m-2"), ("(0 - 1)", "1"), ("psu", "PSU"),
        ("mm/day", "mm d-1"), ("ms-1", "m s-1"),
        ("", ""), ("m s-1", "M/S"), ("0.001", "1e-3"), ("°K", "K"), ("Deg F", "degF"),
    ],
)  # fmt: skip
def test_spellings_of_one_unit(first, second):
    assert same_units(first, second)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("degC", "K", (1, 273.15)), ("degF", "degC", (5 / 9, -160 / 9)), ("mb", "Pa", (100, 0)),
        ("%", "1", (0.01, 0)), ("m/s", "mm/day", (864e5, 0)), ("gpdam", "gpm", (10, 0)), ("mPa", "MPa", (1e-9, 0)),
        ("mm", "Mm", (1e-9, 0)),
    ],
)  # fmt: skip
def test_factors_and_offsets(source, target, expected):
    assert conversion(source, target) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("K", "Pa"), ("kg m-2 s-1", "mm/day"), ("s", "Hz"), ("m/s", "s/m"), ("", "K"), ("unknown", "1"),
        ("no such unit", "m"), ("dBZ", "mm6 m-3"), ("m s-1", "ms"), ("m\0", "K"), ("(", ")"),
    ],
)  # fmt: skip
def test_units_that_do_not_convert(source, target, capfd):
    assert conversion(source, target) is None
    assert not capfd.readouterr().err
