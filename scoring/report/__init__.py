"""Telling: the report of a judged study as data, tables, sentences and pages, and the status of a running one."""
