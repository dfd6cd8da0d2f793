"""Dates, calendars and durations, and the pairing of records in time."""
