"""Checking the URLs that users give, and showing them without the secrets that they may hold."""

import re
from urllib.parse import unquote, urlsplit

from ledger.errors import RefusedError
from ledger.wording import quoted


def check_url(url: str) -> str:
    """Return the URL if it is an HTTP one with a host and no user name, and otherwise raise RefusedError."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        sound = False
    if not (sound and url.isascii() and url.isprintable() and " " not in url):
        raise RefusedError(f"{quoted(shown_url(url))} is not a URL like https://example.com, with no user name")
    return url


def shown_url(url: str) -> str:
    """Return the URL with dots in place of its user name, password, query and fragment.

    It does not parse the URL, because a malformed one must be shown too, and a password may hold any character.
    """
    scheme = re.match(r"\s*[A-Za-z]+://", url)
    start = scheme.end() if scheme else 0
    head = re.split(r"[?#]", url[start:])[0]
    tail = url[start + len(head) :]
    if "@" in tail:  # either side of it could be the secret
        return f"{url[:start]}..."
    _, at, place = head.rpartition("@")
    return url[:start] + ("...@" if at else "") + place + (f"{tail[0]}..." if tail else "")


def without_words_of(secret: str, text: str) -> str:
    """Hide each word of a text that may be part of a secret, even if it was cut short or has # for its digits.

    Plain words stay, or a path like /prices would garble the sentence.
    """
    spelled = f"{secret} {unquote(secret)}"

    def hidden(word: re.Match[str]) -> str:
        is_part = word[0] in spelled or word[0] in re.sub(r"\d", "#", spelled)
        return "..." if is_part and not re.fullmatch("[a-z]{,11}", word[0]) else word[0]

    return re.sub(r"[\w#][\w#-]{5,}", hidden, text)


def without_secrets(text: str, url: str) -> str:
    """Hide a URL's query in a text from a library or another host, which may repeat the request."""
    query = url.partition("#")[0].partition("?")[2]
    for secret in [query, *(field.split("=", 1)[-1] for field in query.split("&"))]:
        if len(secret) >= 6:  # a shorter value is a setting, and hiding every 1 would garble the text
            text = text.replace(secret, "...")
    return re.sub(r"\?[^\s'\"]+", "?...", text)
