"""A whole study, told through the real commands."""

from .story import run_demo

__all__ = ["run_demo"]
