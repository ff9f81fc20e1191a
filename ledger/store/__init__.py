"""The SQLite file: its layout, reading and appending entries, and checking them all by replay."""
