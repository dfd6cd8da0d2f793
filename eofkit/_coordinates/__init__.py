"""Axes, dates, grids, areas and units."""
