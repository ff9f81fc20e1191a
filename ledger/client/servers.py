"""Running a server from Python, and making and running a witness."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from socket import socket
from threading import Event, Thread
from typing import TYPE_CHECKING, Self

from ledger.client.arguments import texts, whole_number
from ledger.client.messages import USUAL_MIRROR_LIMIT
from ledger.client.opening import Passphrase, Where, keyring_at
from ledger.errors import RefusedError
from ledger.keys import Keyring
from ledger.tlog.note import VerifierKey
from ledger.witness.cosigner import Cosigner

if TYPE_CHECKING:
    from starlette.types import ASGIApp

WITNESS_PORT = 7380


class Server:
    """A ledger's or a witness's HTTP server, which answers once `run` or `start` is called. Close it afterwards.

    `key` is the public key with which it signs, and `attention` what its operator should act on.
    """

    def __init__(
        self,
        application: Callable[[], AbstractContextManager["ASGIApp"]],
        host: str,
        port: int,
        key: str,
        attention: tuple[str, ...] = (),
    ) -> None:
        self.key, self.attention = key, attention
        self._application, self._address = application, (host, whole_number("port", port, 0, 65535))
        self._resources = ExitStack()
        self._listening: tuple[ASGIApp, socket] | None = None
        self._is_answering = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def listen(self) -> str:
        """Take the port, unless that is done, and return the URL. Raises UnavailableError if it cannot be had."""
        from ledger.serving import url_of  # a web server is slow to import

        return url_of(self._opened()[1])

    def run(self) -> None:
        """Answer requests until SIGINT or SIGTERM, whose handlers it replaces. Call it in the main thread."""
        from ledger.serving import serve_until_stopped

        serve_until_stopped(*self._claimed())

    def start(self) -> str:
        """Answer requests in a background thread until `close`, and return the URL."""
        from ledger.serving import server_for

        url, (application, listener) = self.listen(), self._claimed()
        server = server_for(application)
        thread = Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        self._resources.callback(thread.join)
        self._resources.callback(setattr, server, "should_exit", True)
        return url

    def wait(self, ready: Callable[[], object] = lambda: None) -> None:
        """After `start`, replace the handlers of SIGINT and SIGTERM, call `ready`, and wait for either signal."""
        stopped = Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopped.set())
        ready()
        while not stopped.wait(1):  # on Windows, no signal interrupts a wait
            pass

    def close(self) -> None:
        """Finish the requests under way, and free the port."""
        self._resources.close()
        self._listening, self._is_answering = None, False

    def _opened(self) -> "tuple[ASGIApp, socket]":
        from ledger.serving import listen

        if not self._listening:
            with ExitStack() as opening:
                self._listening = (
                    opening.enter_context(self._application()),
                    opening.enter_context(listen(*self._address)),
                )
                self._resources = opening.pop_all()
        return self._listening

    def _claimed(self) -> "tuple[ASGIApp, socket]":
        if self._is_answering:
            raise RefusedError("this server was already started; close it first")
        opened, self._is_answering = self._opened(), True
        return opened


@dataclass(frozen=True)
class Witness:
    """A witness's public `key`, and the size that it has cosigned of each log that it `follows`, by the log's name.

    `mirrors` has the path of its copy of each log that it mirrors.
    """

    key: str
    follows: dict[str, int]
    mirrors: dict[str, Path]


def init_witness(
    logs: str | Iterable[str] = (),
    *,
    name: str | None = None,
    mirror: bool | None = None,
    mirror_limit: int = USUAL_MIRROR_LIMIT,
    home: Where | None = None,
    passphrase: Passphrase | None = None,
    new_passphrase: str | None = None,
) -> Witness:
    """Make a witness in `home` unless it has one, have it follow the logs with these public keys, and return it.

    With `mirror` it also keeps a copy of each, of up to `mirror_limit` MiB, and cosigns only what it holds. False
    ends that. The keywords for keys are those of `open`. Raises RefusedError if a key is malformed, if the witness
    has another name, or if it follows one of the logs under another key.
    """
    keys = [VerifierKey.parse(log.strip()) for log in texts("logs", logs)]
    most_bytes = whole_number("mirror_limit", mirror_limit, 1, 1 << 40) << 20
    if mirror is not None and not keys:
        raise RefusedError("name the ledgers to mirror, or to stop mirroring, by their log keys")
    with closing(Cosigner.set_up(keyring_at(home, passphrase, new_passphrase), name)) as cosigner:
        for log in keys:
            cosigner.follow(log)
            if mirror:
                cosigner.mirror(log, most_bytes)
            elif mirror is not None:
                cosigner.stop_mirroring(log)
        copies = {each.log.name: each.path for each in cosigner.mirrored().values()}
        return Witness(cosigner.key.text, cosigner.followed(), copies)


def witness_server(
    *,
    host: str = "127.0.0.1",
    port: int = WITNESS_PORT,
    home: Where | None = None,
    passphrase: Passphrase | None = None,
) -> Server:
    """Return a server that cosigns as the witness in `home`. Raises RefusedError if there is no witness there."""
    return witness_server_of(keyring_at(home, passphrase), host, port)


def witness_server_of(keyring: Keyring, host: str, port: int) -> Server:
    from ledger.client.mirror_server import MirrorService  # a web server is slow to import
    from ledger.witness.server import application

    with closing(Cosigner(keyring)) as cosigner:  # it connects again when it is next used

        @contextmanager
        def cosigning() -> "Iterator[ASGIApp]":
            with closing(cosigner):
                yield application(cosigner, MirrorService(cosigner).routes)

        return Server(cosigning, host, port, cosigner.key.text)
