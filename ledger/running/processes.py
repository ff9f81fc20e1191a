"""Running a user's command within a time limit, so that nothing which it started outlives it."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

from ledger.errors import RefusedError, UnavailableError

Command = str | Sequence[str]
MAX_OUTPUT_BYTES = 256 << 20


class CommandError(UnavailableError):
    """A user's command gave no result. The message has no subject, and quotes neither its words nor its output."""


def words_of(command: Command) -> list[str]:
    """Return a command's words. One text is split as a shell would split it, but no shell ever runs it."""
    try:
        words = shlex.split(command) if isinstance(command, str) else [*map(os.fspath, command)]
    except ValueError as error:
        raise RefusedError(f"the command cannot be split into words: {str(error).lower()}") from None
    if not words or not words[0] or any("\0" in word for word in words):
        raise RefusedError("the command is empty, or has a NUL character")
    return words


def environment_with(variables: Mapping[str, str]) -> dict[str, str]:
    """Return this process's environment, with `variables` in place of LEDGER and all that start with LEDGER_."""
    return {name: x for name, x in os.environ.items() if name.partition("_")[0] != "LEDGER"} | dict(variables)


def run_command(
    command: Command,
    seconds: float,
    *,
    given: bytes = b"",
    variables: Mapping[str, str] | None = None,
    limit: int = MAX_OUTPUT_BYTES,
    meanwhile: Callable[[], None] = lambda: None,
) -> bytes:
    """Return what a command prints, or raise CommandError if it fails, or exceeds `seconds` or `limit` bytes.

    It reads `given`, and shares our standard error. It inherits no variable of ours that starts with LEDGER, since
    some are secrets, and it gets `variables`. `meanwhile` is called as it runs, and may raise to end it.
    """
    environment = environment_with(variables or {})
    end = time.monotonic() + seconds
    # Files, since a pipe would stay open for as long as anything that the command left behind.
    with TemporaryFile() as source, TemporaryFile() as output:
        source.write(given)
        source.seek(0)
        with process_group() as group:
            try:
                process = subprocess.Popen(
                    words_of(command), stdin=source, stdout=output, env=environment, process_group=group
                )
            except OSError as error:
                raise CommandError(f"could not be started: {error.strerror}") from None
            try:
                while process.poll() is None and os.fstat(output.fileno()).st_size <= limit:
                    if time.monotonic() > end:
                        raise CommandError(f"did not finish within {seconds:,.1f} seconds")
                    meanwhile()
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.1)
            finally:
                process.kill()
                code = process.wait()
        output.seek(0)
        if len(printed := output.read(limit + 1)) > limit:
            raise CommandError(f"printed more than {limit >> 10:,} KiB")
    if code:
        raise CommandError(f"exited with code {code}" if code > 0 else f"was ended by signal {-code}")
    return printed


@contextmanager
def process_group() -> Iterator[int | None]:
    """Yield a new process group. Its leader kills all of it once our pipe closes, even if we ourselves are killed."""
    if os.name != "posix":
        yield None
        return
    leader = ["/bin/sh", "-c", "trap '' HUP INT TERM TSTP TTIN TTOU; read _; kill -s KILL 0"]
    with subprocess.Popen(leader, stdin=subprocess.PIPE, env={}, process_group=0) as process:
        yield process.pid
