"""The `Model` that every method produces, with projection, reconstruction and signs."""
