"""Comparing someone's prices with a logged series."""
