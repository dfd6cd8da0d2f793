"""One panel drawn as a map."""
