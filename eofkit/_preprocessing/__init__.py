"""From a user's fields and options to a matrix of anomalies, and back."""
