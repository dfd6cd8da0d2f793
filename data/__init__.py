"""Shipped samples and coastlines; installed as `eofkit._data`."""
