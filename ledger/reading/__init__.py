"""Reading users' files. `tables.read_table` is the one way from a file to columns of text."""
