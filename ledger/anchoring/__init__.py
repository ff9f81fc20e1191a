"""Getting checkpoints cosigned and timestamped. This is all the network traffic that a ledger starts."""
