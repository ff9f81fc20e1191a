"""The template engine, which escapes every value, and the policy that lets only our own script run."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from ledger.wording import IDENTITIES, counted, show_phase

from .rounding import gain_bounds, percent, show_value
from .sentences import rival_label, short_name


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def _dated(text: str) -> Markup:
    """Return text with each of its times as the pages write one, and never broken across lines."""
    return Markup(re.sub(r"\b(\d{4}-\d\d-\d\d)T(\d\d:\d\d)[\d:.]*Z", r"<time>\1 \2 UTC</time>", str(escape(text))))


def _naming(text: str, names: Iterable[str]) -> Markup:
    """Return text with models' names marked, since one such as "new" reads as any other word. No name follows "a"."""
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    parts = re.split(rf"(?<!\S)(?<!\ba )(?<!\bthe )({any_name})(?=[,:;.]?(?:\s|$))", text)
    return Markup().join(Markup("<em>{}</em>").format(x) if place % 2 else x for place, x in enumerate(parts))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = (
        (files(__package__) / "templates" / name).read_text("utf-8") for name in ("style.css", "tables.js")
    )
    allowed = b64encode(sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{allowed}'; "
        "base-uri 'none'; form-action 'none'"
    )
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "policy": policy,
        "IDENTITIES": IDENTITIES,
    }
    environment.filters |= {
        "number": "{:,}".format,
        "percent": percent,
        "gain_bounds": gain_bounds,
        "ratio": lambda ratio: f"{ratio:.2f}" if ratio < 100 else f"{ratio:.2g}",
        "rough": lambda value: (f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}").replace("-", "−"),
        "when": lambda time: f"{time[:10]} {time[11:16]} UTC",
        "dated": _dated,
        "naming": _naming,
        "phase": lambda phase: show_phase(phase).capitalize(),
        "words": lambda name: name.replace("_", " "),
        "cut": lambda text, most: text if len(text) <= most else text[:most] + "…",
        "coded": lambda text: Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(text)))),
        "counted": counted,
        "zip": zip,
        "label": rival_label,
        "short": short_name,
        "shown": lambda value, unit, limit=0: re.sub("^-", "−", show_value(value, unit, limit)),
    }
    return environment
