"""One file for each step of preprocessing."""
