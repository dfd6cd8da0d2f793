"""One file for each method of analysis."""
