"""One function a method, from fields and fitted models to models and labelled answers."""
