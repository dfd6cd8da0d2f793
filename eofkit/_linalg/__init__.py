"""Solvers, least squares and rotation, on arrays alone."""
