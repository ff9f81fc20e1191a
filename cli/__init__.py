"""The `ledger` command. Each subcommand parses, calls the library, and prints."""

from .group import main

__all__ = ["main"]
