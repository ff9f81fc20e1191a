"""The HTTP server of a ledger."""
