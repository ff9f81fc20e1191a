"""Pure functions from a verified history to a report. Nothing here writes to the log."""

from .gates import short_name, show_value
from .report import Candidate, Comparison, Gate, Report
from .study import score

__all__ = ["Candidate", "Comparison", "Gate", "Report", "score", "short_name", "show_value"]
