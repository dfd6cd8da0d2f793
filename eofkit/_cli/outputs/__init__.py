"""Checking and writing the files that the command makes."""
