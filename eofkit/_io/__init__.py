"""Opening and reading files."""
