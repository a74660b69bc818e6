"""Fetches a URL on the controller, once for a whole fleet."""

import base64
import re
import threading
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes, urlsplit

from hostundo.facts.transport.payload import hash_file
from hostundo.operations.sources import cache
from hostundo.operations.sources.items import too_large
from hostundo.undo.model import HostundoError
from hostundo.undo.store.contents import SAVE_LIMIT

SILENCE_TIMEOUT = 30

_turns: dict[str, threading.Lock] = {}
_failures: dict[tuple[str, str], HostundoError] = {}


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its text would quote a part of the URL, which may be a password
        sound = False
    if not sound or not url.isprintable():
        raise ValueError(
            "expected an http:// or https:// address, with any / ? # in a password percent-encoded"
        )
    return url


def shown(url: str) -> str:
    """Without the login and the query, where credentials go."""
    parts = urlsplit(url)
    if "@" in parts.path + parts.query + parts.fragment:  # it may be a login with a / in it
        return f"{parts.scheme}://..."
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.partition(';')[0]}"


def download(url: str, sha256: str) -> Path:
    """The verified file in the cache. Hosts wait for the first to ask, and share its failure."""
    with _turns.setdefault(sha256, threading.Lock()):
        cached = cache.folder() / sha256
        if cached.is_file() and hash_file(cached) == sha256:
            return cached
        if (url, sha256) not in _failures:
            try:
                return _fetch(url, sha256)
            except HostundoError as error:
                _failures[url, sha256] = error
        raise _failures[url, sha256]


def _fetch(url: str, sha256: str) -> Path:
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError
    from urllib.request import Request, urlopen

    parts = urlsplit(url)
    login, _, server = parts.netloc.rpartition("@")
    path, query = (quote(part, safe="%/:=&?~+!$,;'@()*[]") for part in (parts.path, parts.query))
    request = Request(parts._replace(netloc=server, path=path, query=query).geturl())
    request.add_header("User-Agent", "hostundo")
    if login:  # a redirect must not carry it to another server
        token = base64.b64encode(unquote_to_bytes(login if ":" in login else f"{login}:"))
        request.add_unredirected_header("Authorization", f"Basic {token.decode()}")
    try:
        with urlopen(request, timeout=SILENCE_TIMEOUT) as response:
            if (getattr(response, "length", None) or 0) > SAVE_LIMIT:
                raise too_large(shown(url))
            return cache.store(response.read, shown(url), sha256)
    except HTTPError as error:
        reason = f"the server answered with status {error.code}"
    except OSError as error:
        reason = _reason(error.reason if isinstance(error, URLError) else error)
    except (HTTPException, ValueError) as error:  # their texts can quote the query
        reason = f"the exchange broke down ({type(error).__name__})"
    raise HostundoError(
        f"cannot download {shown(url)}: {reason}",
        code="download-failed",
        fix="check the address from this machine, or fetch it yourself and name it with `source`",
    )


def _reason(error: object) -> str:
    """Only the system's own words are passed on. Others can quote a redirect or a proxy's login."""
    if isinstance(error, TimeoutError):
        return f"the server was silent for {SILENCE_TIMEOUT} s"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if status := re.match(r"Tunnel connection failed: (\d{3})", str(error)):
        return f"the proxy answered with status {status[1]}"
    if isinstance(error, OSError):
        return f"the exchange broke down ({type(error).__name__})"
    return "a redirect or the proxy's setting names an address that cannot be used"
