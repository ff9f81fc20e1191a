"""A signed log of forecasts and outcomes. Start with `ledger.open`; `ledger.scoring` scores what the log holds."""

import lazy_loader

# The stub beside this file lists the names. Each is imported when first used, to keep a command's start short.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
