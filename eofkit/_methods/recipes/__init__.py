"""Named climate modes and indices. `definitions` holds them as data, and the other files compute them."""

from eofkit._methods.recipes.computing import recipe
from eofkit._methods.recipes.definitions import ALIASES, RECIPES

__all__ = ["ALIASES", "RECIPES", "recipe"]
