"""Tests of every kind of mode against red noise."""
