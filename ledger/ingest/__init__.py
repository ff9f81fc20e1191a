"""Reading users' files. `sheets.open_sheet` is the one way from any source to named columns."""
