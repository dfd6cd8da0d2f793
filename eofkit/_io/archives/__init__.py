"""The runs in an archive of model output."""
