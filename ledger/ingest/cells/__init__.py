"""From a column of cells to numbers, instants or labels. What is ambiguous is refused, never guessed."""

NOTHING = r"(?i)^(|na|n/a|#n/a|<na>|nat|null|none)$"
