"""What a reader brings to a ledger: a policy, timestamp roots, remembered checkpoints and receipts."""
