"""Witnesses and timestamp authorities: the client that asks them, and a witness of our own."""
