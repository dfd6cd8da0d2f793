"""Charts that are not fields: series, spectra and diagrams of metrics."""
