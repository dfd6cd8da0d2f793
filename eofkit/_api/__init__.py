"""The accessor and the package's functions, which check their options and forward."""
