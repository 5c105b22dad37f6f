"""The request and response bodies of OpenAI's `/chat/completions` and `/embeddings`."""

import re

from clinker_engine.jobs.actions.infer import PROMPT_PLACEHOLDER_PATTERN, CompletionSettings, EmbeddingSettings
from clinker_engine.runtime.jobs.events import (
    NUMBER_TYPES,
    Event,
    EventError,
    JsonValue,
    json_encoder,
    quote_value,
    to_text,
)
from clinker_engine.runtime.jobs.fields import FieldAccessor

_HINT_BY_INCOMPLETE_REASON = {
    "length": " Increase `max-tokens`.",
    "content_filter": "",
    "tool_calls": "",
    "function_call": "",
    "error": "",
    "abort": "",
}
"""Each `finish_reason` of an incomplete response, with a hint."""


class MalformedResponseError(EventError):
    def __init__(self, response: JsonValue) -> None:
        super().__init__(f"The response does not follow OpenAI's API: {quote_value(response)}.")


def create_completion_body(model_settings: CompletionSettings, event: Event, input_value: JsonValue) -> Event:
    """`input_value` is the value of `{{input}}`."""

    def get_placeholder_text(match: re.Match[str]) -> str:
        value_by_placeholder = {"input": input_value, "record": event}
        name = match["name"]
        value = (
            value_by_placeholder[name]
            if name in value_by_placeholder
            else FieldAccessor(name.removeprefix("record.")).get_required(event)
        )
        return json_encoder.encode(value).decode() if match["json"] else to_text(value)

    prompt = model_settings.prompt
    instructions = [str(prompt.system)] if prompt.system else []
    if model_settings.expects_json:
        # Not every endpoint supports `response_format`, so the schema is in the system message too.
        schema_clause = f" that fits this JSON Schema: {to_text(prompt.schema.value)}" if prompt.schema else "."
        instructions.append(f"Answer with nothing but JSON{schema_clause}")
    messages = [{"role": "system", "content": "\n\n".join(instructions)}] if instructions else []
    user_content = PROMPT_PLACEHOLDER_PATTERN.sub(get_placeholder_text, str(prompt.template or "{{input}}"))
    json_schema = prompt.schema and {"name": "response", "schema": prompt.schema.value}
    token_limit_key = "max_tokens" if model_settings.provider == "llama-server" else "max_completion_tokens"
    return _omit_null_parameters(
        model=model_settings.model and str(model_settings.model),
        messages=[*messages, {"role": "user", "content": user_content}],
        response_format=json_schema and {"type": "json_schema", "json_schema": json_schema},
        temperature=model_settings.temperature,
        **{token_limit_key: model_settings.max_tokens},
    )


def create_embedding_body(model_settings: EmbeddingSettings, texts: list[str]) -> Event:
    return _omit_null_parameters(
        model=model_settings.model and str(model_settings.model), input=texts, dimensions=model_settings.dimensions
    )


def find_rejected_parameter(body: Event, error_text: str) -> str | None:
    """The parameter of `body` that an endpoint's `error_text` names, if `omit_rejected_parameters` can omit it."""
    if "max_completion_tokens" in body and "max_completion_tokens" in error_text:
        return "max_completion_tokens"
    if "response_format" in body and ("response_format" in error_text or "json_schema" in error_text):
        return "response_format"
    return None


def omit_rejected_parameters(body: Event, rejected_parameters: set[str]) -> Event:
    """`body` for an endpoint that lacks `rejected_parameters`. The response is validated against its schema anyway."""
    updated_body = {name: value for name, value in body.items() if name not in rejected_parameters}
    if "max_completion_tokens" in rejected_parameters:
        updated_body["max_tokens"] = body["max_completion_tokens"]
    return updated_body


def parse_completion(response: JsonValue) -> str:
    """The text of a complete response. Raises `EventError` for any other."""
    try:
        choice = response["choices"][0]
        text = choice["message"].get("content")
        refusal = choice["message"].get("refusal")
        finish_reason = choice.get("finish_reason")
        hint = _HINT_BY_INCOMPLETE_REASON.get(finish_reason)
    except LookupError, TypeError, AttributeError:
        raise MalformedResponseError(response) from None
    if refusal:
        raise EventError(f"The model gave a refusal: {quote_value(refusal)}.")
    if hint is not None:
        raise EventError(f"The model's response is incomplete: its `finish_reason` is `{finish_reason}`.{hint}")
    if type(text) is not str:
        raise MalformedResponseError(response)
    if not text.strip():
        raise EventError("The model's response is empty.")
    return text


def parse_embeddings(response: JsonValue, expected_count: int) -> list[JsonValue]:
    """The `expected_count` vectors of `response`, in the order of the request's texts."""
    try:
        vector_by_index = {item.get("index", index): item["embedding"] for index, item in enumerate(response["data"])}
        vectors = [vector_by_index[index] for index in range(expected_count)]
        if len(vector_by_index) == expected_count and all(
            vector and set(map(type, vector)) <= NUMBER_TYPES for vector in vectors
        ):
            return vectors
    except LookupError, TypeError, AttributeError:
        pass
    raise MalformedResponseError(response)


def parse_usage(response: JsonValue) -> dict[str, int]:
    usage = response.get("usage") if type(response) is dict else None
    return {name: count for name, count in usage.items() if type(count) is int} if type(usage) is dict else {}


def _omit_null_parameters(**parameters: JsonValue) -> Event:
    return {name: value for name, value in parameters.items() if value is not None}
