"""MCA, CCA and RDA, as users call them."""

from typing import Unpack

from eofkit._methods.coupled import CoupledMethod, Coupling, PcCounts, coupled
from eofkit._methods.input import Input, Other
from eofkit._preprocessing.options import OptionValues


class Mca(CoupledMethod):
    name, title, mode_name, since_format, whitened = "mca", "MCA", "MCA mode", 1, (False, False)


class Cca(CoupledMethod):
    name, title, mode_name, since_format, whitened = "cca", "CCA", "CCA mode", 1, (True, True)


class Rda(CoupledMethod):
    name, title, mode_name, since_format, whitened = "rda", "RDA", "RDA mode", 1, (True, False)


def mca(
    source: Input,
    other: Other,
    *,
    n_modes: int | None = None,
    n_pcs: PcCounts = None,
    lag: int = 0,
    other_options: OptionValues | None = None,
    **options: Unpack[OptionValues],
) -> Coupling:
    """Find the pairs of patterns in two fields whose series covary most: maximum covariance analysis (MCA).

    By default the fields are not truncated, and the result is exact.

    Parameters
    ----------
    {coupling}
    {options}

    Returns
    -------
    CoupledModes
        Pairs of patterns and series, by falling singular value.

    References
    ----------
    Bretherton, C. S., C. Smith and J. M. Wallace (1992). An intercomparison of methods for finding coupled
    patterns in climate data. Journal of Climate, 5, 541-560.

    Examples
    --------
    >>> import eofkit
    >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
    >>> pair = a1b.eof.mca(e1, n_modes=2, n_pcs=5)
    >>> bool(pair.correlation[0] > 0.8)
    True
    """
    return coupled(Mca(), source, other, n_modes, n_pcs, lag, other_options, options)


def cca(
    source: Input,
    other: Other,
    *,
    n_modes: int | None = None,
    n_pcs: PcCounts = None,
    lag: int = 0,
    other_options: OptionValues | None = None,
    **options: Unpack[OptionValues],
) -> Coupling:
    """Find the pairs of patterns in two fields whose series correlate most: canonical correlation analysis (CCA).

    By default each field keeps the PCs that hold 90% of its variance, and at least 10, but no more than one for
    every five samples, or 100; and never fewer than `n_modes`.

    Parameters
    ----------
    {coupling}
    {options}

    Returns
    -------
    CoupledModes
        Pairs of patterns and series, by falling singular value.

    References
    ----------
    Bretherton, C. S., C. Smith and J. M. Wallace (1992). An intercomparison of methods for finding coupled
    patterns in climate data. Journal of Climate, 5, 541-560.

    Examples
    --------
    >>> import eofkit
    >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
    >>> pair = a1b.eof.cca(e1, n_modes=2, n_pcs=5)
    >>> bool(pair.correlation[0] > 0.8)
    True
    """
    return coupled(Cca(), source, other, n_modes, n_pcs, lag, other_options, options)


def rda(
    source: Input,
    other: Other,
    *,
    n_modes: int | None = None,
    n_pcs: PcCounts = None,
    lag: int = 0,
    other_options: OptionValues | None = None,
    **options: Unpack[OptionValues],
) -> Coupling:
    """Find the series of this field that explain most of another's variance: redundancy analysis (RDA).

    The fields are truncated as in `cca`.

    Parameters
    ----------
    {coupling}
    {options}

    Returns
    -------
    CoupledModes
        Pairs of patterns and series, by falling singular value.

    References
    ----------
    von Storch, H. and F. W. Zwiers (1999). Statistical Analysis in Climate Research, chapter 14. Cambridge
    University Press.

    Examples
    --------
    >>> import eofkit
    >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
    >>> pair = a1b.eof.rda(e1, n_modes=2, n_pcs=5)
    >>> bool(pair.correlation[0] > 0.8)
    True
    """
    return coupled(Rda(), source, other, n_modes, n_pcs, lag, other_options, options)
