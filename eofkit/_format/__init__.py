"""The saved file: its schema, and the way to NetCDF and back."""
