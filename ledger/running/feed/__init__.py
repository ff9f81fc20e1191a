"""`ledger feed`: its sources, what it logs of their readings, and when it reads them."""
