"""The kinds of entry, each with the one rule that admits it, and the description of a study.

Rules do no I/O and read no clock. They are formats 1 and 2: ledgers on disk were admitted by them, so none may ever
become stricter. Every rule refuses an entry that adds nothing, which is why a signature lands only once.
"""
