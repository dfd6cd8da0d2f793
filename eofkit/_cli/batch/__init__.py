"""One piece of work for each of many inputs: parallel, resumable, and safe from a bad input."""
