"""A figure as a whole: its size, and where its panels, charts and colour bars go."""
