"""One study beyond its entries: its rows, its history, its life, and what its design needs."""
