"""From what a user supplied to the entry that would record it.

A repeated write is recognised here, by what it says: a draft leaves out all that the ledger already holds.
"""
