"""The text on a figure: fonts, units, titles and ticks."""
