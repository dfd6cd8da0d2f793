"""Tests and diagnostics of fitted modes."""
