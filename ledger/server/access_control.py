"""Who may ask, and how often."""

import secrets
import time
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from ipaddress import ip_address

from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.exceptions import HTTPException
from starlette.requests import Request

from ledger.client.messages import USUAL_RATE
from ledger.errors import RefusedError

WINDOW_SECONDS = 10
LEAST_TOKEN_LENGTH = 16
NEEDS_TOKEN = "it needs its read token, in LEDGER_TOKEN"


@dataclass(frozen=True)
class AccessConfig:
    token: str | None = None
    public: bool = False
    rate: int = USUAL_RATE  # requests a second from one address. A member may log a quarter as many entries

    def check_for(self, host: str) -> None:
        """Raise RefusedError if these settings conflict, or would expose the ledger by accident on this host."""
        if self.token and self.public:
            raise RefusedError("choose a read token or --public, not both")
        if self.token is not None and not (len(self.token) >= LEAST_TOKEN_LENGTH and _is_plain(self.token)):
            raise RefusedError(
                f"a read token needs {LEAST_TOKEN_LENGTH} or more ASCII characters and no spaces; make one with "
                "`openssl rand -hex 16`"
            )
        if not (self.token or self.public or is_loopback(host)):
            raise RefusedError(
                f"anyone who can reach {host} could read the whole ledger. Set a read token, in LEDGER_TOKEN or "
                "--token-file, or pass --public"
            )


class AccessControl:
    """Enforces an `AccessConfig`. Each check raises HTTPException to refuse a request."""

    def __init__(self, config: AccessConfig) -> None:
        self._config, self._limiter = config, FixedWindowRateLimiter(MemoryStorage())
        self._requests = RateLimitItemPerSecond(config.rate * WINDOW_SECONDS, WINDOW_SECONDS, "requests")
        self._entries = RateLimitItemPerSecond(-(-config.rate * WINDOW_SECONDS // 4), WINDOW_SECONDS, "entries")

    def count_request(self, request: Request) -> None:
        address = request.client.host if request.client else ""
        if not self._limiter.hit(self._requests, address):
            raise self._too_many(self._requests, address)

    def check_reader(self, request: Request) -> None:
        if token := self._config.token:
            if not secrets.compare_digest(_presented(request), token.encode()):
                challenge = {"WWW-Authenticate": 'Basic realm="ledger: give the read token as the password"'}
                raise HTTPException(HTTPStatus.UNAUTHORIZED, NEEDS_TOKEN, challenge)
        elif not self._config.public and not is_loopback(_host_of(request)):
            # Otherwise a web page could point its own name at this address, and read the ledger through a visitor.
            raise HTTPException(HTTPStatus.FORBIDDEN, "to answer under that name, it needs a read token or --public")

    def check_member(self, member: str) -> None:
        """Refuse a member who has logged too many entries lately."""
        if not self._limiter.test(self._entries, member):
            raise self._too_many(self._entries, member)

    def count_entry(self, member: str) -> None:
        """Count an entry against a member's limit. Count only new ones, because anyone can resend an old message."""
        self._limiter.hit(self._entries, member)

    def _too_many(self, limit: RateLimitItemPerSecond, who: str) -> HTTPException:
        wait = int(self._limiter.get_window_stats(limit, who).reset_time - time.time()) + 1
        problem = f"that is over the limit of {limit.amount:,} {limit.namespace} in {WINDOW_SECONDS} seconds"
        return HTTPException(HTTPStatus.TOO_MANY_REQUESTS, problem, {"Retry-After": str(max(wait, 1))})


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def _is_plain(token: str) -> bool:
    return token.isascii() and token.isprintable() and " " not in token


def _host_of(request: Request) -> str:
    host = request.headers.get("host", "")
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _presented(request: Request) -> bytes:
    """Return the token in a request. A program sends it as a bearer, and a browser as the password of any user."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(credentials).partition(b":")[2]
    return credentials.encode() if scheme.lower() == "bearer" else b""
