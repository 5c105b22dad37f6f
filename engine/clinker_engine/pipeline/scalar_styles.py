"""Warns about scalars that upstream rejects for their style: a null, a quoted number, an unquoted number as a string.

Upstream is strict only for some keys. The patterns here match their paths, in which `[]` is a list item and `*` is a
key of the user's choice. A path starts with the node's `type`, the operation's `op`, or a name for the file.
"""

import re
from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.differences import KEY_WITHOUT_VALUE, QUOTED_NUMBER, UNQUOTED_NUMBER_AS_STRING
from clinker_engine.base.span import Edit
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, to_double_quoted
from clinker_engine.shapes import CodeShape, MapOf, ParsedScalarShape, Shape, Struct, TextShape
from clinker_engine.shapes.records import RecordLinter
from clinker_engine.shapes.scalars import infer_value

_STRICTLY_TYPED_KEY_PATH_PATTERN = r"""
    source\.config\.(?!schema[.\[]|resource$|correlation_key\[).*
  | sink\.config\.(options\..*|schema|(mapping|sort_order|join_values)\[\])
  | (cull|reshape)\.config\.order_by\[\]
  | compose\.outputs\.\*
  | (patch_schema|layer\.sources\.\*)\.schema\..*
  | set\.value
  | settings\..*
"""
_NON_NULLABLE_KEY_PATH_PATTERN = r"""
    source\.config\.(on_unmapped|transport|dlq_granularity|max_output_rows_per_input)
  | source\.config\.transport\.(pagination|auth|retries|timeout_secs)
  | source\.config\.envelope\.sections(\.\*\.fields)?
  | source\.config\.options\.(\w+_section\.fields|split_fields\[\]\.(subcomponents|repetitions))
  | source\.config\.split_values\[\]\.(delimiter|escape|json)
  | source\.config\.split_to_rows\[\]\.(keep_empty|mode)
  | sink\.config\.(include_unmapped|include_correlation_keys|if_exists|unique_suffix_width|write_meta)
  | sink\.config\.(reconstruct_envelope|split\.(naming|repeat_header|oversize_group))
  | sink\.config\.join_values\[\]\.(delimiter|on_conflict|escape)
  | transform\.config\.(phase|max_expansion|analytic_window\.requires_buffer_recompute|validations\[\]\.severity)
  | \w+\.config\.(match|on_miss|strategy|mode)
  | .*\[\]\.(order|occurs\.(min|fill|on_overflow))
  | error_handling\.strategy
  | compose\.(inputs|config_schema|resources_schema)\.\*\.required
  | layer\.(resources(\.\*\.fixed)?|group\.priority)
"""
_NON_STRING_PREFIX = re.compile(r"[-+.0-9]|(?:true|false|yes|no|on|off|y|n)$", re.IGNORECASE)
_SEPARATELY_LINTED_KEYS = ("node", "overrides")
"""Keys whose values are linted by their own shapes."""


def create_scalar_lint(root_key_path: str) -> RecordLinter:
    """A `lint` for a `Struct` whose paths start with `root_key_path`."""
    return lambda shape, mapping: check_scalar_styles(shape, mapping, root_key_path)


def check_variant_scalar_styles(shape: Shape[object], mapping: YamlMapping) -> Iterator[Diagnostic]:
    """The `lint` of a node or an overlay operation."""
    tag = mapping.get_text("op") or mapping.get_text("type") or ""
    return check_scalar_styles(shape, mapping, "sink" if tag == "output" else tag)


def check_scalar_styles(shape: Shape[object], node: YamlNode, key_path: str) -> Iterator[Diagnostic]:
    shape = shape.resolve_alternative(node)
    if isinstance(node, YamlScalar):
        yield from _check_quoting(shape, node, key_path)
    elif isinstance(node, YamlSequence):
        if item_shape := shape.get_child_shape(None):
            for item in node.items:
                yield from check_scalar_styles(item_shape, item, f"{key_path}[]")
    else:
        for name, (key, value) in node.entries.items():
            if not (value_shape := shape.get_child_shape(name)) or (
                name in _SEPARATELY_LINTED_KEYS and isinstance(shape, Struct)
            ):
                continue
            if isinstance(shape, MapOf) and key_path.startswith("source.config."):
                yield from check_string_quoting(key)
            value_path = f"{key_path}.{'*' if isinstance(shape, MapOf) else name}"
            if not (isinstance(value, YamlScalar) and value.is_null):
                yield from check_scalar_styles(value_shape, value, value_path)
            elif re.fullmatch(_NON_NULLABLE_KEY_PATH_PATTERN, value_path, re.VERBOSE):
                yield KEY_WITHOUT_VALUE.create_diagnostic(key.inner_span, detail=f"`{name}` has no value.")


def check_string_quoting(scalar: YamlScalar) -> Iterator[Diagnostic]:
    """Warn if upstream does not read `scalar`, which must be a string, as one."""
    if not isinstance(infer_value(scalar), str | None):
        yield UNQUOTED_NUMBER_AS_STRING.create_diagnostic(
            scalar.span, Fix("Put it in quotes", (Edit(scalar.span, to_double_quoted(scalar.span.text)),))
        )


def _check_quoting(shape: Shape[object], scalar: YamlScalar, key_path: str) -> Iterator[Diagnostic]:
    if not isinstance(shape, TextShape | CodeShape | ParsedScalarShape) or scalar.has_unset_variable:
        return
    json_types = shape.json_types if isinstance(shape, ParsedScalarShape) else ("string",)
    if scalar.has_implicit_type:
        if json_types == ("string",) and _NON_STRING_PREFIX.match(scalar.text) and _has_strict_type(key_path):
            yield from check_string_quoting(scalar)
    elif "string" not in json_types and _has_strict_type(key_path):
        fixes = [Fix("Remove the quotes", (Edit(scalar.span, scalar.inner_span.text),))] * (scalar.style in ("'", '"'))
        yield QUOTED_NUMBER.create_diagnostic(scalar.inner_span, *fixes)


def _has_strict_type(key_path: str) -> bool:
    return re.fullmatch(_STRICTLY_TYPED_KEY_PATH_PATTERN, key_path, re.VERBOSE) is not None
