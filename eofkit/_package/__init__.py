"""The package's functions: they parse and forward, like the accessor."""
