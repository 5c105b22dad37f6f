"""Validates values against a JSON Schema."""

from collections.abc import Callable

import jsonschema_rs
import msgspec

from clinker_engine.jobs.json_schema import JsonSchema
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.jobs.events import JsonValue, json_encoder

_VALIDATOR_BY_DRAFT = {
    4: jsonschema_rs.Draft4Validator,
    6: jsonschema_rs.Draft6Validator,
    7: jsonschema_rs.Draft7Validator,
    2019: jsonschema_rs.Draft201909Validator,
    2020: jsonschema_rs.Draft202012Validator,
}


def compile_validator(schema: JsonSchema) -> Callable[[JsonValue], str | None]:
    """The returned function gives an error message that does not quote the value, or None. No `$ref` is fetched."""
    schema_json: JsonValue = schema.value
    try:
        validator = _VALIDATOR_BY_DRAFT[schema.draft](
            schema_json, offline=True, validate_formats=True, mask="the value"
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise RunError(f"This schema cannot be used: {str(error).splitlines()[0]}", schema.fragment.span) from None

    def validate_value(instance: JsonValue) -> str | None:
        try:
            # The validator does not accept `VerbatimFloat`.
            validator.validate(msgspec.json.decode(json_encoder.encode(instance)))
        except jsonschema_rs.ValidationError as error:
            location = ".".join(map(str, error.instance_path))
            return f"at `{location}`, {error.message}" if location else error.message
        except ValueError as error:
            return str(error)
        return None

    return validate_value
