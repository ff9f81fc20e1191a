"""Reading one study from the log: its rows, its history, its events, and what makes its evidence confirmatory."""
