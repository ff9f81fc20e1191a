"""Judging: from a study's history to losses, tests, gates and a verdict.

Replaying a verdict runs this package and no other part of `scoring`. It writes no sentence about a result.
"""
