"""The client of an OpenAI-compatible endpoint: timeouts, the rate limit and retries."""

import asyncio
import time
from contextlib import suppress

import httpx

from clinker_engine.base.environment import SECRET_MASK
from clinker_engine.base.limits import MAX_RECORD_BYTES
from clinker_engine.base.text_format import truncate_text
from clinker_engine.jobs.actions.infer import DEFAULT_TIMEOUT_MS, InferAction
from clinker_engine.runtime.jobs.events import (
    Event,
    EventError,
    JsonValue,
    json_encoder,
    parse_json,
)
from clinker_engine.runtime.jobs.model_api import find_rejected_parameter, omit_rejected_parameters
from clinker_engine.runtime.network.proxies import select_proxy, translate_proxy_errors
from clinker_engine.runtime.network.retries import RETRYABLE_STATUS_CODES, get_backoff_seconds, parse_retry_after

MAX_RETRY_DELAY_SECONDS = 300
_MODEL_RETRYABLE_STATUS_CODES = (409, *RETRYABLE_STATUS_CODES)
_INVALID_REQUEST_STATUS_CODES = (400, 413, 422)
_MAX_ERROR_DETAIL_CHARACTERS = 2000


class _TransientError(EventError):
    def __init__(self, message: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class InvalidRequestError(EventError):
    """The endpoint rejected the content of a request. `response_text` is its whole response."""

    def __init__(self, message: str, response_text: str) -> None:
        super().__init__(message)
        self.response_text = response_text


class ModelClient:
    """Redirects are not followed, so the API key and the data are sent only to the configured host."""

    def __init__(self, action: InferAction, url: httpx.URL, api_key: str) -> None:
        self._action = action
        self._url = url
        self._api_key = api_key
        self._timeout_ms = action.timeout_ms or DEFAULT_TIMEOUT_MS
        self._ssl_context = httpx.create_ssl_context() if url.scheme == "https" else None
        self._earliest_next_request_time = 0.0
        self._rejected_parameters: set[str] = set()

    def create_http_client(self) -> httpx.AsyncClient:
        headers = {"Content-Type": "application/json"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        with translate_proxy_errors(self._action.diagnostic_span):
            return httpx.AsyncClient(
                headers=headers,
                timeout=None,
                limits=httpx.Limits(max_connections=None),
                verify=self._ssl_context or True,
                proxy=select_proxy(self._url),
                trust_env=False,
            )

    async def post(self, client: httpx.AsyncClient, body: Event) -> JsonValue:
        """Returns the parsed JSON response. An optional parameter that the endpoint rejects is avoided from then on."""
        while True:
            sent_body = omit_rejected_parameters(body, self._rejected_parameters)
            try:
                return await self._post_with_retries(client, sent_body)
            except InvalidRequestError as error:
                if not (parameter := find_rejected_parameter(sent_body, error.response_text)):
                    raise
                self._rejected_parameters.add(parameter)

    async def _post_with_retries(self, client: httpx.AsyncClient, body: Event) -> JsonValue:
        """Raises `EventError` when the retries are exhausted."""
        retry_settings, attempt_count = self._action.retry, 0
        while True:
            await self._wait_for_rate_limit()
            try:
                return await self._send_request(client, body)
            except _TransientError as error:
                backoff_seconds = get_backoff_seconds(
                    retry_settings.initial_delay_seconds, attempt_count, MAX_RETRY_DELAY_SECONDS
                )
                retry_after_seconds = error.retry_after_seconds
                attempt_count += 1
                if retry_after_seconds is not None and retry_after_seconds > MAX_RETRY_DELAY_SECONDS:
                    raise EventError(
                        f"{error} Its `Retry-After` of {retry_after_seconds:,.0f} s is too long."
                    ) from None
                if retry_after_seconds is not None:
                    # `Retry-After` applies to all requests, not only this one.
                    self._earliest_next_request_time = max(
                        self._earliest_next_request_time, time.monotonic() + retry_after_seconds
                    )
                if attempt_count > retry_settings.count:
                    raise EventError(
                        f"{error} The request was sent {attempt_count} times." if attempt_count > 1 else str(error)
                    ) from None
                await asyncio.sleep(backoff_seconds if retry_after_seconds is None else 0)

    async def _wait_for_rate_limit(self) -> None:
        while (delay_seconds := self._earliest_next_request_time - time.monotonic()) > 0:
            await asyncio.sleep(delay_seconds)
        self._earliest_next_request_time = time.monotonic() + self._action.rate_limit.min_interval_seconds

    async def _send_request(self, client: httpx.AsyncClient, body: Event) -> JsonValue:
        content = bytearray()
        try:
            async with (
                asyncio.timeout(self._timeout_ms / 1000),
                client.stream("POST", self._url, content=json_encoder.encode(body)) as response,
            ):
                async for block in response.aiter_bytes():
                    content += block
                    if len(content) > MAX_RECORD_BYTES:
                        raise EventError(f"The response exceeds the limit of {MAX_RECORD_BYTES // 1024**2} MB.")
        except TimeoutError:
            raise _TransientError(f"The endpoint did not respond within {self._timeout_ms:,} ms.") from None
        except httpx.HTTPError as error:
            raise _TransientError(f"The request failed: {str(error).rstrip('.') or type(error).__name__}.") from None
        if response.is_success:
            return parse_json(bytes(content))
        message = f"The endpoint returned status {response.status_code}{self._format_error_detail(bytes(content))}."
        if _should_retry(response, bytes(content)):
            raise _TransientError(message, parse_retry_after(response.headers))
        if response.status_code in _INVALID_REQUEST_STATUS_CODES:
            raise InvalidRequestError(message, content.decode(errors="replace"))
        raise EventError(message)

    def _format_error_detail(self, content: bytes) -> str:
        reason = content.decode(errors="replace").strip()
        with suppress(EventError, LookupError, TypeError):
            reason = str(parse_json(content)["error"]["message"])
        # An endpoint may echo the key. Origin tracking does not cover a response, so its text is searched.
        reason = reason.replace(self._api_key, SECRET_MASK) if self._api_key else reason
        return f": `{truncate_text(reason, _MAX_ERROR_DETAIL_CHARACTERS)}`" if reason else ""


def _should_retry(response: httpx.Response, content: bytes) -> bool:
    """Follows OpenAI's SDK, but does not retry an exhausted quota, which also has status 429."""
    if (should_retry_header := response.headers.get("x-should-retry")) in ("true", "false"):
        return bool(should_retry_header == "true")
    return response.status_code in _MODEL_RETRYABLE_STATUS_CODES and b'"insufficient_quota"' not in content
