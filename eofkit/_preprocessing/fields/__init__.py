"""From a user's fields and series to tables of the chosen samples and cells, and checks of their values."""
