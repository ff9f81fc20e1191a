"""A C2SP `tlog-witness`: it cosigns one history of each log that it follows, with its own clock."""
