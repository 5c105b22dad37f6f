"""The `infer` action, which calls a model."""

import re
from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Fix, format_names
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlNode, YamlScalar
from clinker_engine.jobs.actions.base import JobAction
from clinker_engine.jobs.edits import create_key_insertion
from clinker_engine.jobs.effects import (
    ANY_TYPE,
    FieldEffect,
    ReadEffect,
    UnknownFieldsEffect,
    WriteEffect,
    create_read_effect,
    create_write_effect,
)
from clinker_engine.jobs.expansion import ENVIRONMENT_EXPANSION_SOURCE, TextTemplate
from clinker_engine.jobs.field_names import normalize_field_name
from clinker_engine.jobs.records import JobRecord, JobRecordShape, SingleKeyRecord
from clinker_engine.jobs.rules import INFER_WITHOUT_LIMITS, INFER_WITHOUT_SCHEMA, INVALID_EXPANSION, UNKNOWN_NAME_IN_JOB
from clinker_engine.jobs.value_shapes import (
    ANY_VALUE_SHAPE,
    FIELD_NAME_SHAPE,
    JOB_DURATION_SHAPE,
    JSON_SCHEMA_SHAPE,
    OUTPUT_FIELD_SHAPE,
    TEMPLATE_SHAPE,
    create_choice_shape,
)
from clinker_engine.shapes import BOOLEAN, TEXT, ChoiceShape, IntegerShape, NumberShape, SpannedString, key, optional
from clinker_engine.shapes.rules import INVALID_VALUE

DEFAULT_TIMEOUT_MS = 60_000
PROMPT_PLACEHOLDER_PATTERN = re.compile(r"\{\{\s*(?P<json>json\s+)?(?P<name>[^{}\s]+)\s*\}\}")
"""A placeholder in a prompt: `{{input}}`, `{{record.field}}` or `{{json record}}`."""

_SUGGESTED_VALUE_BY_LIMIT_KEY = {
    "timeout-ms": "15000",
    "rate-limit": "{ requests-per-second: 5 }",
    "concurrency": "4",
    "on-error": "fail",
}
_DEFAULT_SCHEMA_ENTRY_YAML = """schema: '{"type":"object"}'"""
_DEAD_LETTER_CHOICE_PATTERN = re.compile(r"dlq:[A-Za-z0-9_][\w.-]*", re.ASCII)
_POSITIVE_NUMBER_SHAPE = NumberShape("above 0", lambda value: 0 < value < float("inf"))


class _OnErrorChoiceShape(ChoiceShape):
    """Accepts any queue name after `dlq:`."""

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> SpannedString | None:
        if not isinstance(node, YamlScalar) or not node.text.startswith("dlq:"):
            return super().read(node, diagnostics, diagnostic_span)
        if _DEAD_LETTER_CHOICE_PATTERN.fullmatch(node.text):
            return SpannedString.from_scalar(node)
        diagnostics.append(
            INVALID_VALUE.create_diagnostic(
                node.inner_span, "`dlq:` must be followed by a name of letters, digits, `_` and `-`."
            )
        )
        return None


class ModelFieldMap(JobRecord):
    input = key(FIELD_NAME_SHAPE, "An alias of `input-field`.", default=None)
    output = key(OUTPUT_FIELD_SHAPE, "An alias of `response-field`.", default=None)
    usage = key(OUTPUT_FIELD_SHAPE, "The field to write the endpoint's token counts to.", default=None)


class ModelSettings(JobRecord):
    provider = key(
        create_choice_shape(("openai-compat", "llama-server")),
        "The kind of endpoint. `llama-server` sends `max-tokens` under its older name, `max_tokens`.",
        default="openai-compat",
    )
    endpoint = key(
        TEMPLATE_SHAPE, "The API's base URL, such as `http://localhost:8080/v1`. It has no default.", default=None
    )
    api_key = key(TEMPLATE_SHAPE, "Sent as a bearer token. Write `${dyn|NAME}`.", default=None, name="api-key")
    model = key(TEXT, "The model's name at the endpoint.", default=None)
    input_field = key(
        FIELD_NAME_SHAPE,
        "The field that holds the input text. An array gets one response for each item.",
        default=None,
        name="input-field",
    )
    response_field = key(OUTPUT_FIELD_SHAPE, "The field to write the response to.", default=None, name="response-field")
    field_map = optional(
        JobRecordShape(ModelFieldMap), "The input, output and usage fields, in one block.", name="field-map"
    )

    @property
    def effective_input_field(self) -> SpannedString | None:
        return self.input_field or self.field_map.input

    @property
    def effective_response_field(self) -> SpannedString:
        return self.response_field or self.field_map.output or SpannedString()

    def check(self) -> Iterator[Diagnostic]:
        if not self.effective_response_field:
            yield from self.require_any_key("response-field")
        for template in (self.endpoint, self.api_key):
            for expansion in template.expansions if template else ():
                if expansion.source != ENVIRONMENT_EXPANSION_SOURCE:
                    message = "Only `${dyn|NAME}` is allowed here, so that event data cannot redirect a request."
                    yield INVALID_EXPANSION.create_diagnostic(expansion.name_span, message)
        if self.endpoint and not _may_be_url(self.endpoint):
            yield INVALID_VALUE.create_diagnostic(
                self.get_value_span("endpoint"), "Expected a URL that starts with `http://` or `https://`."
            )


class EmbeddingSettings(ModelSettings):
    batch_size = key(IntegerShape(1), "The maximum number of texts in one request.", default=64, name="batch-size")
    dimensions = key(IntegerShape(1), "The length of the vector, if the model supports choosing it.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        yield from super().check()
        if not self.effective_input_field:
            yield from self.require_any_key("input-field")


class PromptSettings(JobRecord):
    system = key(TEXT, "Instructions for the model.", default=None)
    template = key(
        TEXT, "The user message. It may contain `{{input}}`, `{{record.field}}` and `{{json record}}`.", default=None
    )
    schema = key(JSON_SCHEMA_SHAPE, "A JSON Schema that the response must match.", default=None)

    def get_reads(self) -> Iterator[ReadEffect]:
        for match in PROMPT_PLACEHOLDER_PATTERN.finditer(self.template) if self.template else ():
            if self.template and match["name"] not in ("input", "record"):
                name = match["name"].removeprefix("record.")
                yield ReadEffect(
                    normalize_field_name(name),
                    self.template.scalar.get_span(match.end("name") - len(name), match.end("name")),
                )


class CompletionSettings(ModelSettings):
    response_format = key(
        create_choice_shape(("text", "json")),
        "Whether the response is kept as text or parsed as JSON.",
        default=None,
        name="response-format",
    )
    prompt = optional(JobRecordShape(PromptSettings), "The prompt to send. By default, only the input field.")
    temperature = key(
        NumberShape("of at least 0 and below 100", lambda value: 0 <= value < 100),
        "The sampling temperature. 0 is the most deterministic.",
        default=None,
    )
    max_tokens = key(IntegerShape(1), "The maximum number of tokens in the response.", default=None, name="max-tokens")

    @property
    def expects_json(self) -> bool:
        return self.response_format == "json" or self.prompt.schema is not None

    def check(self) -> Iterator[Diagnostic]:
        yield from super().check()
        if not self.effective_input_field and not self.prompt.template:
            yield from self.require_any_key("input-field")
        if self.response_format == "text" and self.prompt.schema:
            yield INVALID_VALUE.create_diagnostic(
                self.get_value_span("response-format"), "With `prompt.schema`, `response-format` must be `json`."
            )
        if self.response_format == "json" and "schema" not in self.prompt.yaml.entries:
            message = "This JSON response is not validated. Add `prompt.schema`."
            yield INFER_WITHOUT_SCHEMA.create_diagnostic(
                self.get_value_span("response-format"), message, *self._create_schema_fixes()
            )

    def _create_schema_fixes(self) -> Iterator[Fix]:
        if self.prompt.yaml.entries:
            yield Fix("Add a schema", (create_key_insertion(self.prompt.yaml, _DEFAULT_SCHEMA_ENTRY_YAML),))
        elif "prompt" not in self.yaml.entries:
            yield Fix("Add a schema", (create_key_insertion(self.yaml, f"prompt: {{ {_DEFAULT_SCHEMA_ENTRY_YAML} }}"),))


class CompletionWorkload(JobRecord):
    llm = key(JobRecordShape(CompletionSettings), "The model and the prompt.")


class EmbeddingWorkload(JobRecord):
    embedding = key(JobRecordShape(EmbeddingSettings), "The model and the fields.")


class InferWorkload(SingleKeyRecord):
    unsupported_keys = ("anomaly-detect",)

    completion = key(
        JobRecordShape(CompletionWorkload), "Request a text or JSON completion.", default=None, name="llm-completion"
    )
    embedding = key(JobRecordShape(EmbeddingWorkload), "Request an embedding vector.", default=None)
    anomaly_detect = key(
        ANY_VALUE_SHAPE, "Score anomalies. Not supported by this engine.", default=None, name="anomaly-detect"
    )


class RateLimit(JobRecord):
    requests_per_second = key(
        _POSITIVE_NUMBER_SHAPE, "The maximum number of requests per second.", default=None, name="requests-per-second"
    )
    requests_per_minute = key(
        _POSITIVE_NUMBER_SHAPE, "The maximum number of requests per minute.", default=None, name="requests-per-minute"
    )

    @property
    def min_interval_seconds(self) -> float:
        """The minimum number of seconds between two requests."""
        return max(
            1 / self.requests_per_second if self.requests_per_second else 0,
            60 / self.requests_per_minute if self.requests_per_minute else 0,
        )


class RetrySettings(JobRecord):
    count = key(
        IntegerShape(),
        "The number of retries after a timeout, a lost connection, or status 408, 409, 429 or 5xx.",
        default=3,
    )
    initial_delay_seconds = key(
        JOB_DURATION_SHAPE,
        "The delay before the first retry. It doubles each time. A `Retry-After` header overrides it.",
        default=0.5,
        name="pause",
    )


class InferAction(JobAction):
    """Requests a completion or an embedding from a model at an OpenAI-compatible endpoint."""

    unsupported_keys = ("cache", "streaming")

    workload = key(JobRecordShape(InferWorkload), "The kind of request.")
    timeout_ms = key(
        IntegerShape(), "The timeout of one request, in milliseconds. 0 means one minute.", default=0, name="timeout-ms"
    )
    concurrency = key(IntegerShape(1), "The maximum number of concurrent requests. Events keep their order.", default=4)
    rate_limit = optional(JobRecordShape(RateLimit), "The maximum request rate, retries included.", name="rate-limit")
    retry = optional(JobRecordShape(RetrySettings), "How failed requests are retried.")
    on_error = key(
        _OnErrorChoiceShape(
            {
                "fail": "Stop the job.",
                "skip": "Keep the event without a response, and log a warning.",
                "dlq:failures": "Move the event to `dlq/failures.jsonl`. Any name may follow `dlq:`.",
            },
            rule=UNKNOWN_NAME_IN_JOB,
        ),
        "What to do with an event that gets no valid response.",
        default="fail",
        name="on-error",
    )
    cache = key(ANY_VALUE_SHAPE, "Cache responses. Not supported by this engine.", default=None)
    streaming = key(BOOLEAN, "Stream the response. Not supported by this engine.", default=False)

    @property
    def reads_whole_event(self) -> bool:
        template = self.model_settings.prompt.template if isinstance(self.model_settings, CompletionSettings) else None
        return any(match["name"] == "record" for match in PROMPT_PLACEHOLDER_PATTERN.finditer(template or ""))

    @property
    def model_settings(self) -> ModelSettings | None:
        completion, embedding = self.workload.completion, self.workload.embedding
        return completion.llm if completion else embedding.embedding if embedding else None

    def check(self) -> Iterator[Diagnostic]:
        if missing_keys := [name for name in _SUGGESTED_VALUE_BY_LIMIT_KEY if name not in self.yaml.entries]:
            edit = create_key_insertion(
                self.yaml, *(f"{name}: {_SUGGESTED_VALUE_BY_LIMIT_KEY[name]}" for name in missing_keys)
            )
            message = f"Set {format_names(missing_keys)} to limit the cost of a slow or failing model."
            yield INFER_WITHOUT_LIMITS.create_diagnostic(
                self.diagnostic_span, message, Fix(f"Add {format_names(missing_keys)}", (edit,))
            )

    def get_own_effects(self) -> Iterator[FieldEffect]:
        if (model_settings := self.model_settings) is None:
            yield UnknownFieldsEffect()
            return
        if model_settings.effective_input_field:
            yield create_read_effect(model_settings.effective_input_field, self.diagnostic_span)
        field_type, schema = "array", None
        if isinstance(model_settings, CompletionSettings):
            yield from model_settings.prompt.get_reads()
            field_type, schema = ANY_TYPE, model_settings.prompt.schema
        yield (
            response_write := create_write_effect(
                model_settings.effective_response_field,
                self.diagnostic_span,
                field_type,
                is_always_present=self.on_error != "skip",
            )
        )
        for name, field_type in schema.type_by_property.items() if schema else ():
            yield WriteEffect(f"{response_write.name}.{name}", response_write.span, field_type)
        if model_settings.field_map.usage:
            yield create_write_effect(model_settings.field_map.usage, self.diagnostic_span, "object")


def _may_be_url(endpoint: TextTemplate) -> bool:
    return endpoint.literal_prefix.lower().startswith(("http://", "https://")) or (
        bool(endpoint.parts) and not endpoint.literal_prefix
    )
