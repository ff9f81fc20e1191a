"""Verifying, scoring, planning and reporting on a ledger. Nothing here signs an entry."""

import lazy_loader

# The stub beside this file lists the names. Each is imported when first used, because SciPy is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
