"""Selects the proxy for a request from the environment. httpx's own selection fails on IP ranges in `NO_PROXY`."""

import ipaddress
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from clinker_engine.base.span import Span
from clinker_engine.runtime.errors import RunError


def select_proxy(url: httpx.URL) -> str | None:
    """The URL of the proxy for `url`, or None for a direct connection. A proxy cannot reach loopback addresses."""
    proxy_by_scheme = urllib.request.getproxies()
    proxy_url = proxy_by_scheme.get(url.scheme) or proxy_by_scheme.get("all")
    bypassed_networks = ("127.0.0.0/8", "::1", *proxy_by_scheme.get("no", "").split(","))
    if (
        not proxy_url
        or url.host == "localhost"
        or any(_is_in_network(url.host, network) for network in bypassed_networks)
    ):
        return None
    if urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy_url if "://" in proxy_url else f"http://{proxy_url}"


@contextmanager
def translate_proxy_errors(span: Span) -> Iterator[None]:
    """Wraps the construction of an httpx client."""
    try:
        yield
    except ImportError:
        message = f"A SOCKS proxy needs the library socksio. Install it with `{sys.executable} -m pip install socksio`."
        raise RunError(message, span) from None
    except ValueError, httpx.InvalidURL:
        # The URL is not quoted, since it can contain a password.
        message = "The proxy in `HTTPS_PROXY`, `HTTP_PROXY` or `ALL_PROXY` is not an HTTP, HTTPS or SOCKS5 URL."
        raise RunError(message, span) from None


def _is_in_network(host: str, network: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(" []"), strict=False)
    return False
