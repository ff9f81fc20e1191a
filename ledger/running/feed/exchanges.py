"""An exchange's finished bars, through ccxt. It builds the requests and reads the answers, and we send them."""

from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

from ledger import times
from ledger.errors import LedgerError, RefusedError, UnavailableError
from ledger.fetching import fetch, new_pool
from ledger.running.feed.sources import (
    LIMITED_WAIT,
    FeedSource,
    Reading,
    SourceError,
    check_no_redirect,
    pause_in,
    time_in,
)
from ledger.times import DAY, SECOND
from ledger.urls import check_url
from ledger.wording import listed, quoted

_SETTLED = 30 * SECOND  # after its end, a bar is finished even if no later one has begun
_MAX_ANSWER_BYTES = 64 << 20  # a list of markets is the largest
_USUAL_PAGE = 100  # bars, where ccxt knows no limit
_MILLISECOND = SECOND // 1000


class ExchangeSource(FeedSource):
    """`symbols` has the market of each series. With `is_named`, the table has a column of series."""

    def __init__(
        self, name: str, symbols: Mapping[str, str], url: str | None, timeout: float, *, is_named: bool
    ) -> None:
        try:
            import ccxt
        except ImportError:
            raise RefusedError("--exchange needs ccxt, which is an extra: run `pip install ccxt`") from None
        if name not in ccxt.exchanges:
            raise RefusedError(f"ccxt has no exchange {quoted(name)}{_nearest(name, ccxt.exchanges)}")
        if url is not None and ("?" in check_url(url) or "#" in url):
            raise RefusedError("--exchange-url has no query or fragment")
        self.name, self.parts, self._symbols, self._is_named = name, tuple(symbols), symbols, is_named
        self._ccxt, self._url, self._pool = ccxt, url, new_pool(timeout)
        self._client = client = getattr(ccxt, name)()
        self._exchange_time: int | None = None
        self._limited: SourceError | None = None
        if not client.has.get("fetchOHLCV"):
            raise RefusedError(f"ccxt cannot fetch bars from {name}")
        markets = client.options.get("fetchMarkets")
        if (
            isinstance(markets, dict)
            and "spot" in markets.get("types", ())
            and not any(":" in x for x in symbols.values())
        ):
            markets["types"] = ["spot"]  # futures are listed by other hosts
        client.fetch = self._send  # its own follows redirects, and takes an answer of any size

    def read(self, since: Mapping[str, int], step: int, meanwhile: Callable[[], None]) -> Reading:
        timeframe, started = self._timeframe(step), times.now()
        rows: list[dict[str, object]] = []
        failure: SourceError | RefusedError | None = None
        # A day is named by its date, and a shorter bar by its close.
        time, lag = ("closed_at", step) if step < DAY else ("open_time", 0)
        for series, symbol in self._symbols.items():
            try:
                for opened, high, low, close in self._bars(symbol, timeframe, since[series], step, meanwhile):
                    row: dict[str, object] = {
                        time: (opened + lag) // _MILLISECOND,
                        "high": high,
                        "low": low,
                        "close": close,
                    }
                    rows.append(row | {"symbol": series} if self._is_named else row)
            except (SourceError, RefusedError) as error:  # one market's trouble must not hold back the others
                failure = error
                if (isinstance(error, SourceError) and error.not_before) or not self._client.markets:
                    break
        return Reading(rows, started, failure=failure)

    def close(self) -> None:
        self._pool.clear()

    def _timeframe(self, step: int) -> str:
        offered = [each for each in self._client.timeframes or () if each[:-1].isdigit() and each[-1] in "mhdw"]
        for timeframe in offered:
            if self._client.parse_timeframe(timeframe) * SECOND == step:
                return str(timeframe)
        raise RefusedError(
            f"{self.name} has no bars of that step, only of {listed(x.replace('m', 'min') for x in offered)}"
        )

    def _bars(
        self, symbol: str, timeframe: str, since: int, step: int, meanwhile: Callable[[], None]
    ) -> Iterator[tuple[int, float, float, float]]:
        """Yield the open time, high, low and close of each finished bar, oldest first.

        Coinbase answers for a window of time, Binance skips ahead to its next bar, and Kraken gives its newest bars
        whatever is asked. So only the clock says when to stop, and never a page that is short or empty.
        """
        limit = (((self._client.features or {}).get("spot") or {}).get("fetchOHLCV") or {}).get("limit") or _USUAL_PAGE
        cursor, now = max(since // step * step, step), times.now()
        while cursor + step <= now:
            meanwhile()
            page = [bar for bar in self._page(symbol, timeframe, cursor, limit) if bar[0] >= cursor]
            now = min(now, self._exchange_time or now)  # our clock may be fast
            if not page:
                cursor += limit * step
                continue
            yield from (bar for bar in page[:-1] if bar[0] + step <= now)
            if page[-1][0] + step + _SETTLED <= now:
                yield page[-1]
            cursor = page[-1][0] + step

    def _page(self, symbol: str, timeframe: str, since: int, limit: int) -> list[tuple[int, float, float, float]]:
        client, ccxt = self._client, self._ccxt
        try:
            if symbol not in client.load_markets():
                raise RefusedError(f"{self.name} has no market {quoted(symbol)}{_nearest(symbol, client.symbols)}")
            bars = client.fetch_ohlcv(symbol, timeframe, since // _MILLISECOND, limit)
            return sorted((int(bar[0]) * _MILLISECOND, bar[2], bar[3], bar[4]) for bar in bars if bar[4] is not None)
        except LedgerError:
            raise
        except (ccxt.DDoSProtection, ccxt.RateLimitExceeded):  # Kraken says so under the status 200
            raise SourceError(f"{self.name} has limited our requests", times.now() + LIMITED_WAIT) from None
        except ccxt.BaseError as error:
            raise SourceError(f"{self.name} failed: {str(error).removeprefix(self.name).strip()[:300]}") from None
        except Exception as error:  # ccxt takes an answer's shape on trust
            raise SourceError(f"{self.name} gave an answer that ccxt cannot read") from error

    def _send(self, url: str, method: str = "GET", headers: Any = None, body: str | None = None) -> Any:
        if self._limited and times.now() < self._limited.not_before:  # ccxt passes over some errors
            raise self._limited
        client = self._client
        sent = {name: x for name, x in client.prepare_request_headers(headers).items() if name != "Accept-Encoding"}
        try:
            answer = fetch(
                self._pool, method, self._named(url), body.encode() if body else None, sent, _MAX_ANSWER_BYTES
            )
        except UnavailableError as error:
            raise SourceError(f"{self.name}: {error}") from None
        check_no_redirect(self.name, answer)
        if limited := pause_in(self.name, answer):
            self._limited = limited
            raise limited
        self._exchange_time, text = time_in(answer, "date"), answer.body.decode(errors="replace").strip()
        parsed = client.parse_json(text)
        client.handle_errors(answer.status, "", url, method, answer.headers, text, parsed, sent, body)
        if answer.status >= 400 or parsed is None:  # or ccxt would take an error page for a time without bars
            raise SourceError(f"{self.name} answered with the status {answer.status}, and {quoted(text)}")
        return parsed

    def _named(self, url: str) -> str:
        """Return where to send a request: to the user's URL, or else to the one host of the exchange's public API."""
        parts = urlsplit(url)
        if self._url:
            return self._url.rstrip("/") + url.removeprefix(f"{parts.scheme}://{parts.netloc}")
        home = self._client.urls["api"]
        while isinstance(home, dict):
            home = next((home[key] for key in ("public", "rest", "spot") if key in home), next(iter(home.values())))
        if parts.netloc != urlsplit(self._client.implode_hostname(home)).netloc:
            raise RefusedError(
                f"ccxt would also call {parts.netloc} for {self.name}, and you have not named that host. If it is the "
                "one that has your market, name it with --exchange-url"
            )
        return url


def _nearest(name: str, offered: list[str]) -> str:
    near = get_close_matches(name, offered) or get_close_matches(name.swapcase(), offered)
    return f"; the nearest are {listed(near)}" if near else ""
