"""`ledger demo`: a whole study, told through the real commands."""

from .story import demo

__all__ = ["demo"]
