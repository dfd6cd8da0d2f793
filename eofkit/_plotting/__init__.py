"""Figures from results; imported only when one is drawn."""
