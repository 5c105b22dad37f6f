"""`infer`: builds the requests to the model, and parses its responses."""

import asyncio
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import httpx

from clinker_engine.jobs.actions.infer import (
    CompletionSettings,
    EmbeddingSettings,
    InferAction,
    ModelSettings,
)
from clinker_engine.jobs.expansion import TextTemplate
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.jobs import model_api
from clinker_engine.runtime.jobs.events import (
    Event,
    EventBatch,
    EventError,
    JobStopError,
    JsonValue,
    parse_json,
    quote_value,
    to_text,
)
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor
from clinker_engine.runtime.jobs.handler import ActionHandler, ActionResult
from clinker_engine.runtime.jobs.json_schema import compile_validator
from clinker_engine.runtime.jobs.model_client import InvalidRequestError, ModelClient

_MAX_CONCURRENT_REQUESTS = 1024
_MAX_EMBEDDING_REQUEST_CHARACTERS = 100_000
"""Keeps a request for embeddings below the token limits of endpoints."""
_CODE_FENCE_PATTERN = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)


class _EventInference:
    """The inference for one event, with one response for each item if its input is an array."""

    def __init__(self) -> None:
        self.is_array_input = False
        self.responses: list[JsonValue] = []
        self.token_counts: Counter[str] = Counter()
        self.error_message: str | None = None


class _ModelInput(NamedTuple):
    inference: _EventInference
    item_index: int
    content: JsonValue
    """The request body of a completion, or the text of an embedding."""


class InferHandler(ActionHandler[InferAction]):
    """`prepare_batch` sends a batch's requests concurrently. `handle` then consumes the responses in event order."""

    def start(self) -> None:
        assert self.action.model_settings
        self._model_settings = model_settings = self.action.model_settings
        self._source_field = (
            FieldAccessor(model_settings.effective_input_field) if model_settings.effective_input_field else None
        )
        schema = model_settings.prompt.schema if isinstance(model_settings, CompletionSettings) else None
        self._validate_response = compile_validator(schema) if schema else None
        job, options = self.session.job, self.session.options
        self._step_label = job.step_labels[job.steps.index(self.action)]
        responses_by_label = options.model_responses
        self._mock_responses = (
            None if responses_by_label is None else responses_by_label.get(self._step_label, iter(()))
        )
        self._model_client = (
            self._create_client(model_settings) if options.may_call_models and responses_by_label is None else None
        )
        self._pending_inferences: deque[_EventInference] = deque()
        self._has_fatal_error = False
        self.set_failure_disposition(has_explicit_error_handling=True)

    def prepare_batch(self, batch: EventBatch) -> None:
        if self._mock_responses is not None:
            self._use_mock_responses(self._mock_responses, batch)
        elif self._model_client and batch.events:
            asyncio.run(
                self._send_requests(self._model_client, self._group_inputs_by_request(self._create_inputs(batch)))
            )

    def handle(self, event: Event) -> ActionResult:
        if self._model_client is None and self._mock_responses is None:
            raise EventError("The model was not called. A trace calls it only after you confirm.")
        inference = self._pending_inferences.popleft()
        if inference.error_message and self.action.on_error == "fail":
            raise JobStopError(inference.error_message)
        if inference.error_message:
            raise EventError(inference.error_message, dead_letter_queue=self.action.on_error.partition(":")[2])
        FieldAccessor(self._model_settings.effective_response_field).set(
            event, inference.responses if inference.is_array_input else inference.responses[0]
        )
        if self._model_settings.field_map.usage:
            FieldAccessor(self._model_settings.field_map.usage).set(event, dict(inference.token_counts))
        return None

    def _use_mock_responses(self, responses: Iterator[JsonValue], batch: EventBatch) -> None:
        for inference, item_index, _ in self._create_inputs(batch):
            if (response := next(responses, MISSING_FIELD)) is MISSING_FIELD:
                message = f"`{self._step_label}` needs more responses than the test has under `responses`."
                raise RunError(message, self.action.diagnostic_span)
            try:
                is_completion = isinstance(self._model_settings, CompletionSettings)
                inference.responses[item_index] = (
                    self._parse_completion(to_text(response)) if is_completion else response
                )
            except EventError as error:
                self._record_failure(inference, error)

    def _create_client(self, model_settings: ModelSettings) -> ModelClient:
        route = "/chat/completions" if isinstance(model_settings, CompletionSettings) else "/embeddings"
        try:
            url = httpx.URL(self._expand_setting_template(self.session.job.get_model_endpoint(model_settings)))
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) >= 2**16:
            raise RunError(
                "The endpoint is not a URL such as `https://host/v1`.", model_settings.get_value_span("endpoint")
            )
        api_key = self._expand_setting_template(model_settings.api_key)
        if not (api_key.isascii() and api_key.isprintable()):
            raise RunError(
                "The API key contains characters that are not allowed in an HTTP header.",
                model_settings.get_value_span("api-key"),
            )
        url = url.copy_with(path=url.path.rstrip("/").removesuffix(route) + route)
        return ModelClient(self.action, url, api_key)

    def _expand_setting_template(self, template: TextTemplate | None) -> str:
        parts = template.parts if template else ()
        return "".join(
            part if isinstance(part, str) else self.session.get_environment_variable(part, registers_for_redaction=True)
            for part in parts
        ).strip()

    def _create_inputs(self, batch: EventBatch) -> Iterator[_ModelInput]:
        model_settings = self._model_settings
        for event in batch.events:
            self._pending_inferences.append(inference := _EventInference())
            try:
                value = self._source_field.get_required(event) if self._source_field else ""
                inference.is_array_input = type(value) is list
                contents = [
                    model_api.create_completion_body(model_settings, event, item)
                    if isinstance(model_settings, CompletionSettings)
                    else to_text(item)
                    for item in (value if inference.is_array_input else [value])
                ]
            except EventError as error:
                self._record_failure(inference, error)
            else:
                inference.responses = [None] * len(contents)
                yield from (_ModelInput(inference, item_index, content) for item_index, content in enumerate(contents))
            if self._has_fatal_error:
                return

    def _group_inputs_by_request(self, inputs: Iterator[_ModelInput]) -> Iterator[list[_ModelInput]]:
        """The inputs of each request. If token usage is recorded, a request has the texts of only one event."""
        model_settings = self._model_settings
        if not isinstance(model_settings, EmbeddingSettings):
            yield from ([model_input] for model_input in inputs)
            return
        request_inputs: list[_ModelInput] = []
        character_count = 0
        for model_input in inputs:
            character_count += len(model_input.content)
            is_full = (
                len(request_inputs) == model_settings.batch_size or character_count > _MAX_EMBEDDING_REQUEST_CHARACTERS
            )
            if request_inputs and (
                is_full or (model_settings.field_map.usage and model_input.inference is not request_inputs[0].inference)
            ):
                yield request_inputs
                request_inputs, character_count = [], len(model_input.content)
            request_inputs.append(model_input)
        if request_inputs:
            yield request_inputs

    async def _send_requests(self, model_client: ModelClient, input_groups: Iterator[list[_ModelInput]]) -> None:
        async def send_request(request_inputs: list[_ModelInput]) -> None:
            try:
                response = await model_client.post(http_client, self._create_body(request_inputs))
                request_inputs[0].inference.token_counts.update(model_api.parse_usage(response))
                for model_input, value in zip(
                    request_inputs, self._parse_response(response, len(request_inputs)), strict=True
                ):
                    model_input.inference.responses[model_input.item_index] = value
            except EventError as error:
                if len(request_inputs) > 1 and isinstance(
                    error, InvalidRequestError | model_api.MalformedResponseError
                ):
                    # One invalid text must not fail the others, and some endpoints take fewer texts in a request.
                    await send_request(request_inputs[: len(request_inputs) // 2])
                    await send_request(request_inputs[len(request_inputs) // 2 :])
                    return
                for model_input in request_inputs:
                    self._record_failure(model_input.inference, error)
                if self._has_fatal_error:
                    raise

        async def run_worker() -> None:
            for request_inputs in input_groups:
                if not all(model_input.inference.error_message for model_input in request_inputs):
                    await send_request(request_inputs)

        async with model_client.create_http_client() as http_client:
            workers = [
                asyncio.create_task(run_worker()) for _ in range(min(self.action.concurrency, _MAX_CONCURRENT_REQUESTS))
            ]
            try:
                with suppress(EventError):  # `handle` reports it, with the location of its event.
                    await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)

    def _record_failure(self, inference: _EventInference, error: EventError) -> None:
        inference.error_message = str(error)
        self._has_fatal_error = self.action.on_error == "fail"

    def _create_body(self, request_inputs: list[_ModelInput]) -> JsonValue:
        if isinstance(self._model_settings, EmbeddingSettings):
            return model_api.create_embedding_body(
                self._model_settings, [model_input.content for model_input in request_inputs]
            )
        return request_inputs[0].content

    def _parse_response(self, response: JsonValue, input_count: int) -> list[JsonValue]:
        if not isinstance(self._model_settings, CompletionSettings):
            return model_api.parse_embeddings(response, input_count)
        return [self._parse_completion(model_api.parse_completion(response))]

    def _parse_completion(self, text: str) -> JsonValue:
        if not (isinstance(self._model_settings, CompletionSettings) and self._model_settings.expects_json):
            return text
        try:
            value = parse_json(fence_match[1] if (fence_match := _CODE_FENCE_PATTERN.fullmatch(text)) else text)
        except EventError:
            raise EventError(f"The model's response is not JSON: {quote_value(text)}.") from None
        if self._validate_response and (error_message := self._validate_response(value)):
            raise EventError(f"The model's response does not match the schema: {error_message}.")
        return value
