"""`calibrate`: from hindcasts and observations to a `Forecaster`."""
