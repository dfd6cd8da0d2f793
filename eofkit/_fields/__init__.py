"""Labelled fields: axes, weights, regions, preparation, and the way to a matrix and back."""
