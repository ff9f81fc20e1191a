"""Presenting results: a judged study's report as data, tables, sentences and pages, and a running study's status."""
