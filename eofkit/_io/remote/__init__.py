"""Files and Zarr stores behind URLs, read through fsspec."""
