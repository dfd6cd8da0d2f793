"""The frozen result types and their file format."""
