"""The report, and the tables behind it."""
