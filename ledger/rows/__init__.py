"""Forecast rows as NumPy columns: between a user's table, an entry's body and the scorer."""
