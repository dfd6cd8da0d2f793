"""The `eofkit` command."""
