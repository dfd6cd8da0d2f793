"""The matrix in memory, on disk or on a cluster."""
