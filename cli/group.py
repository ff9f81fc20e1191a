"""The top-level command: it finds each subcommand, and turns errors into exit codes."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from importlib import import_module
from io import TextIOWrapper
from keyword import iskeyword
from typing import Any, NoReturn

import click

from ledger import LedgerError, RefusedError, UnavailableError, VerificationError

from .options import key_option, ledger_option
from .printing.terminal import note, print_notes

_EVIDENCE_BYTES = 1 << 14
# A URL's user name and password, also where a message cuts them short; and then its query and fragment.
_SECRETS = (r"(://)([^\s']*(?=@)|[^\s'/]*\.\.\.(?='))", r"(://[^\s'?#]*[?#])[^\s']*[^\s'):;,]")
_ARGUMENTS = "ledger.arguments"
# In the order of a first study. A module is imported only when its command runs, to keep start-up short.
_MODULES = {
    "demo": "demo",
    "compare": "compare",
    "init": "init",
    "import": "importing",
    "key": "keys",
    "member": "members",
    "invite": "invitations",
    "invitation": "invitations",
    "join": "invitations",
    "protocol": "protocols",
    "model": "models",
    "outcomes": "outcomes",
    "feed": "feed",
    "study": "studies",
    "run": "run",
    "commit": "commit",
    "reveal": "reveal",
    "status": "status",
    "watch": "watch",
    "verify": "verify",
    "score": "score",
    "report": "report",
    "replay": "score",
    "review": "score",
    "export": "export",
    "policy": "policy",
    "checkpoint": "verify",
    "prove": "browse",
    "forget": "verify",
    "serve": "serve",
    "site": "serve",
    "sync": "serve",
    "witness": "witness",
    "mirror": "mirrors",
    "restore": "mirrors",
    "authority": "anchor",
    "anchor": "anchor",
    "log": "browse",
    "show": "browse",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f".{_MODULES[cmd_name]}", __package__)
        command: click.Command = getattr(module, f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_ARGUMENTS] = [*args]
        with _hiding_secrets():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # users' text may not fit the terminal's encoding
        try:
            _refuse_conflicting_options(self, ctx.meta[_ARGUMENTS])
            with _hiding_secrets(), _printing_notes_of_errors():
                return super().invoke(ctx)
        except VerificationError as error:
            _fail(1, f"Verification FAILED: {error}", error.evidence)
        except RefusedError as error:
            _fail(2, f"Refused: {error}")
        except UnavailableError as error:
            _fail(3, f"Could not run: {error}")
        except BrokenPipeError:
            # Click would exit 1, which here means a failed verification.
            _stop_quietly()
        except OSError as error:
            _fail(3, f"Could not run: {error.filename or 'input or output'}: {error.strerror or error}")
        except MemoryError:
            _fail(3, "Could not run: out of memory")
        except (KeyboardInterrupt, click.Abort):
            _fail(130, "Interrupted. A write either landed whole or not at all, and is safe to repeat")


@contextmanager
def _hiding_secrets() -> Iterator[None]:
    """Keep tokens out of an error that repeats a URL, because it was typed where a name or a file belongs."""
    try:
        yield
    except (click.ClickException, LedgerError) as error:
        message = str(error)
        for secret in _SECRETS:
            message = re.sub(secret, r"\1...", message)
        error.args = (message,)
        vars(error)["message"] = message  # Click shows this, and not the arguments
        raise


@contextmanager
def _printing_notes_of_errors() -> Iterator[None]:
    """Print what a call had to say before it failed."""
    try:
        yield
    except LedgerError as error:
        print_notes(getattr(error, "__notes__", ()))
        raise


def _refuse_conflicting_options(command: click.Command, args: list[str]) -> None:
    """Refuse an option that takes one value and was given several. Click would silently keep the last."""
    given = defaultdict(set)
    for option, value in _single_values(command, args):
        given[option].add(value)
        if len(given[option]) > 1:
            # The values are not shown, because a URL may hold a token.
            raise RefusedError(f"{option} was given more than once, with different values. It takes only one")


def _single_values(command: click.Command, args: list[str]) -> Iterator[tuple[str, object]]:
    """Yield each use of a single-valued option of a command and its subcommands, as Click's own parser reads it."""
    options = [copy(each) for each in command.params if isinstance(each, click.Option)]
    single = [each for each in options if not (each.multiple or each.is_flag or each.count)]
    for option in single:
        option.multiple = True
    context = click.Context(command, resilient_parsing=True)  # the real parse reports any other mistake
    values, rest, _ = click.Command(None, params=[*options]).make_parser(context).parse_args([*args])
    for option in single:
        for value in values.get(option.name or "", ()):
            yield option.opts[0], value
    if isinstance(command, click.Group) and rest and (subcommand := command.get_command(context, rest[0])):
        yield from _single_values(subcommand, rest[1:])


def _fail(code: int, message: str, evidence: Mapping[str, bytes] | None = None) -> NoReturn:
    note(message, wrap=False)
    for title, signed in (evidence or {}).items():
        for line in ["", f"{title}:", *signed[:_EVIDENCE_BYTES].decode(errors="replace").splitlines()]:
            note(line, wrap=False)
    raise SystemExit(code)


def _stop_quietly() -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    raise SystemExit(141)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="prospective-ledger")
@ledger_option
@key_option
def main() -> None:
    """Rank forecasting models, and make the claim that one is better checkable.

    New here? Run `ledger demo`, or give `ledger compare` a table of forecasts.

    \b
    Exit codes: 0 done, 1 verification failed, 2 refused and nothing written,
    3 could not run and safe to retry, 4 done but needs attention.
    """
