"""Cross-validation of forecasts."""
