# The top-level `scoring` folder installs as `ledger.scoring`. This tells type checkers so.
from scoring import *  # noqa: F403
