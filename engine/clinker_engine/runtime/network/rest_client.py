"""Requests the pages of a REST source: authentication, redirects, timeouts and retries."""

import re
import time
from itertools import count
from typing import NamedTuple

import httpx

from clinker_engine.base.limits import MAX_RECORD_BYTES
from clinker_engine.pipeline.endpoints.rest_differences import RETRIED_CLIENT_ERRORS
from clinker_engine.pipeline.endpoints.transport import BearerAuthentication, HeaderAuthentication, RestTransport
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.errors import InputOutputError, RunError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.network.proxies import select_proxy, translate_proxy_errors
from clinker_engine.runtime.network.retries import RETRYABLE_STATUS_CODES, get_backoff_seconds, parse_retry_after

INITIAL_BACKOFF_SECONDS = 0.5
MAX_RETRY_DELAY_SECONDS = 60
MAX_REDIRECTS = 10
_HEADER_NAME_PATTERN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class PageError(Exception):
    """A page cannot be read. The message has no credential, query or response body."""


class _TransientError(PageError):
    def __init__(self, message: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Page(NamedTuple):
    url: httpx.URL
    """After any redirects."""
    headers: httpx.Headers
    body: bytes


class RestClient:
    """All requests go to the origin of `url`, so that the credential is sent nowhere else."""

    def __init__(self, transport: RestTransport, log: RunLog) -> None:
        self.url = _parse_url(transport)
        self._transport = transport
        self._log = log
        self._span = transport.get_value_span("url")
        headers = _create_auth_headers(transport)
        with translate_proxy_errors(self._span):
            self._client = httpx.Client(
                headers=headers,
                auth=(self.url.username, self.url.password) if self.url.userinfo else None,
                timeout=transport.timeout_secs or None,
                verify=httpx.create_ssl_context() if self.url.scheme == "https" else False,
                proxy=select_proxy(self.url),
                trust_env=False,
            )

    def close(self) -> None:
        self._client.close()

    def fetch_page(self, url: httpx.URL, page_number: int) -> Page:
        for attempt_number in count(1):
            try:
                return self._fetch_with_redirects(url)
            except PageError as error:
                located_error = self.create_error(url, page_number, f"{error} This was attempt {attempt_number}.")
                if not isinstance(error, _TransientError) or attempt_number > self._transport.retries:
                    raise located_error from None
                backoff_seconds = get_backoff_seconds(
                    INITIAL_BACKOFF_SECONDS, attempt_number - 1, MAX_RETRY_DELAY_SECONDS
                )
                delay_seconds = (
                    backoff_seconds
                    if error.retry_after_seconds is None
                    else min(error.retry_after_seconds, MAX_RETRY_DELAY_SECONDS)
                )
                self._log.write("warn", f"{located_error.message} Retrying in {delay_seconds:g} s.", self._span)
                time.sleep(delay_seconds)
        raise AssertionError

    def resolve_url(self, base_url: httpx.URL, reference: str) -> httpx.URL:
        try:
            url = base_url.join(reference).copy_with(fragment=None)
        except httpx.InvalidURL, ValueError:
            raise PageError("The response has a link or a redirect that is not a valid URL.") from None
        if (url.scheme, url.host, url.port) != (self.url.scheme, self.url.host, self.url.port):
            raise PageError("The response links or redirects to another scheme, host or port, which is not followed.")
        return url

    def create_error(self, url: httpx.URL, page_number: int, message: str) -> InputOutputError:
        """A URL with a placeholder is shown as written, because parsing changes the spelling of a secret in it."""
        unexpanded_url = self._span.text.strip("\"'")
        display_url = unexpanded_url if "${" in unexpanded_url else f"{url.scheme}://{url.netloc.decode()}{url.path}"
        display_url = re.sub(r"(?<=//)[^/]*@|\?.*", "", display_url)
        return InputOutputError(f"Page {page_number:,} of `{display_url}`: {message}", self._span)

    def _fetch_with_redirects(self, url: httpx.URL) -> Page:
        for _ in range(MAX_REDIRECTS + 1):
            response, body = self._send_request(url)
            if response.is_success:
                return Page(url, response.headers, body)
            message = f"The endpoint returned status {response.status_code}."
            if response.status_code in RETRYABLE_STATUS_CODES:
                if response.is_client_error and self._transport.retries:
                    report_difference(RETRIED_CLIENT_ERRORS, self._span, detail=message)
                raise _TransientError(message, parse_retry_after(response.headers))
            if not response.has_redirect_location:
                raise PageError(message)
            url = self.resolve_url(url, response.headers["location"])
        raise PageError(f"The endpoint redirected more than {MAX_REDIRECTS} times.")

    def _send_request(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        timeout_seconds, start_time, body = self._transport.timeout_secs, time.monotonic(), bytearray()
        timeout_error = _TransientError(f"The endpoint did not respond within {timeout_seconds:,} s.")
        try:
            with self._client.stream("GET", url) as response:
                for block in response.iter_bytes() if response.is_success else ():
                    body += block
                    if len(body) > MAX_RECORD_BYTES:
                        raise PageError(f"The response exceeds the limit of {MAX_RECORD_BYTES >> 20} MB.")
                    if timeout_seconds and time.monotonic() - start_time > timeout_seconds:
                        raise timeout_error
        except httpx.TimeoutException:
            raise timeout_error from None
        except httpx.HTTPError as error:
            # Only a connection error has a message that cannot quote a header or a body.
            reason = str(error).rstrip(".") if isinstance(error, httpx.NetworkError) else ""
            raise _TransientError(f"The request failed: {reason or type(error).__name__}.") from None
        return response, bytes(body)


def _parse_url(transport: RestTransport) -> httpx.URL:
    try:
        url = httpx.URL(str(transport.url))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) >= 2**16:
        raise RunError("`url` is not a URL such as `https://host/orders`.", transport.get_value_span("url"))
    return url


def _create_auth_headers(transport: RestTransport) -> dict[str, str]:
    match transport.auth:
        case BearerAuthentication() as auth:
            name, value = "Authorization", f"Bearer {auth.token}".strip()
        case HeaderAuthentication() as auth:
            name, value = str(auth.name), auth.value.strip()
        case _:
            return {}
    if not (_HEADER_NAME_PATTERN.fullmatch(name) and value.isascii() and value.isprintable()):
        raise RunError("`auth` has characters that are not allowed in an HTTP header.", transport.get_key_span("auth"))
    return {name: value}
