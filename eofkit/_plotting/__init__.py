"""Figures, imported only when one is drawn.

The files here are the figures that users call. Each cuts its result into `panels`, adds `charts`, and hands both to
`page.compose`. `maps` draws a panel that has a latitude and a longitude, and `labels` writes the text.
"""
