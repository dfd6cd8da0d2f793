"""Gap filling by probabilistic PCA."""
