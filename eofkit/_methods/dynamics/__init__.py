"""Methods that start from the leading PCs and follow them in time."""
