"""Maps of how a field goes with time series, at any lags, and their significance."""
