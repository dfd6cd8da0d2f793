"""`eofkit evaluate`: many runs and several recipes against observations, with a report."""
