"""The SQLite file: its layout, how it is opened, and how entries are read and appended."""
