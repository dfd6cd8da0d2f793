"""Where the cells are, how large they are, and how two grids correspond."""
