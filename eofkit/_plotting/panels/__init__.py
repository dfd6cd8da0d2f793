"""Fields cut into panels, and the colour scales that the panels share."""
