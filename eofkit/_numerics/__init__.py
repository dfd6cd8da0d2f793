"""Linear algebra and statistics on plain arrays; nothing here knows xarray."""
