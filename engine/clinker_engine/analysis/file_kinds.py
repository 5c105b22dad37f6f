"""Detects the kind of a file. YAML is detected by content, since other tools also use names such as `pipeline.yaml`."""

import re
from enum import Enum
from pathlib import Path

from clinker_engine.base.diagnostics import find_closest_name
from clinker_engine.pipeline.node import DESCRIPTION_BY_NODE_TYPE
lazy from clinker_engine.jobs.connectors import INPUT_SHAPE
lazy from clinker_engine.jobs.file import ACTION_SHAPE, JobFile

YAML_SUFFIXES = (".yaml", ".yml")


class FileKind(Enum):
    PIPELINE = "pipeline"
    COMPOSITION = "composition"
    SCHEMA = "schema"
    CHANNEL = "channel"
    MANIFEST = "channel manifest"
    GROUP = "group"
    JOB = "job"
    TEST = "test"
    CXL = "CXL"
    SETTINGS = "workspace settings"


_KIND_BY_STEM_SUFFIX = {
    ".comp": FileKind.COMPOSITION,
    ".schema": FileKind.SCHEMA,
    ".channel": FileKind.CHANNEL,
    "channel.cfg": FileKind.MANIFEST,
    ".group": FileKind.GROUP,
    ".test": FileKind.TEST,
}
_JOB_KEY_PATTERN = "(?:actions|input|output)"
_WHITESPACE_OR_COMMENT = r"(?:\s|#.*)*+"


def _build_top_level_key_pattern(key_pattern: str) -> str:
    """Matches `key_pattern` as a top-level key, in block or flow style."""
    flow_prefix = r"\{?(?:(?<=\{)[\s\S]{0,2000}?\W)??"
    document_start = rf"\A{_WHITESPACE_OR_COMMENT}(?:---{_WHITESPACE_OR_COMMENT})?"
    return rf"""(?:^|{document_start}{flow_prefix})["']?{key_pattern}["']?[ \t]*:"""


def _build_nested_key_pattern(parent_key: str, child_key_pattern: str) -> str:
    """Matches the top-level key `parent_key` with a match of `child_key_pattern` nested under it."""
    return rf"{_build_top_level_key_pattern(parent_key)}(?:.*\n(?=[\s#]))*?.*\b(?:{child_key_pattern})[\"']?:"


_SOURCE_NODE_PATTERNS = (r"type:\s*source\b", r"\bconfig:", r"\b(?:cxl|schema):")
# A file has a kind if all patterns of any one of its lists match.
_PATTERN_LISTS_BY_KIND = {
    FileKind.TEST: [
        [
            rf"""{_build_top_level_key_pattern("target")}\s*["']?[^\n]*?\.ya?ml\b""",
            rf"{_build_top_level_key_pattern('tests')}(?:{_WHITESPACE_OR_COMMENT}[-\[\]\s]*\Z|[\s\S]*?\b(?:given|expect|name):)",
        ],
        [_build_top_level_key_pattern("target"), _build_nested_key_pattern("tests", "given"), r"\bexpect:"],
    ],
    FileKind.COMPOSITION: [[_build_top_level_key_pattern("_compose")]],
    FileKind.PIPELINE: [
        [
            _build_top_level_key_pattern("pipeline"),
            _build_top_level_key_pattern("nodes"),
            rf"""type["']?:\s*["']?(?:{"|".join(DESCRIPTION_BY_NODE_TYPE)})\b""",
        ],
        [
            _build_nested_key_pattern("pipeline", "name"),
            rf"{_build_top_level_key_pattern('nodes')}{_WHITESPACE_OR_COMMENT}(?:\[\s*\]|-\s*\w*)?{_WHITESPACE_OR_COMMENT}\Z",
        ],
        [_build_top_level_key_pattern("nodes"), *_SOURCE_NODE_PATTERNS],
        [
            _build_nested_key_pattern("pipeline", "name"),
            *_SOURCE_NODE_PATTERNS,
        ],  # `nodes` may be misspelt or indented.
    ],
    FileKind.MANIFEST: [
        [_build_nested_key_pattern("channel", "targets"), _build_nested_key_pattern("channel", "name")]
    ],
    FileKind.CHANNEL: [[_build_nested_key_pattern("channel", "target")]],
    FileKind.GROUP: [[_build_nested_key_pattern("group", "targets"), r"\b(?:pipelines|compositions):"]],
}
_REQUIRED_WORD_BY_KIND = {FileKind.TEST: "tests", FileKind.COMPOSITION: "_compose"}
"""A pipeline is tested for these kinds first, and a pattern that does not match is slow on a long file."""
_FIRST_ACTION_PATTERN = (
    rf"{_WHITESPACE_OR_COMMENT}[-\[]{_WHITESPACE_OR_COMMENT}\{{?\s*([\w-]+):[ \t]*(?:(?:#.*)?$|[{{\[])"
)
_COLUMN_LIST_PATTERN = (
    rf"\A{_WHITESPACE_OR_COMMENT}(?:---{_WHITESPACE_OR_COMMENT})?[-\[](?=[\s\S]*?\bname\W)[\s\S]*?\btype\W"
)
_SCHEMA_FILE_PATTERN = rf"{_COLUMN_LIST_PATTERN}|^(?:discriminator|generated):|^records:(?=[\s\S]*?\bcolumns:)"


def has_supported_name(path: Path) -> bool:
    return path.suffix in (*YAML_SUFFIXES, ".cxl") or path.name == "clinker.toml"


def detect_file_kind(path: Path, text: str) -> FileKind | None:
    """The kind that the file's name and content indicate, or None for an unsupported file."""
    if path.suffix == ".cxl":
        return None if text.lstrip().startswith("<") else FileKind.CXL  # Concept maps are XML with this suffix.
    if path.name == "clinker.toml":
        return FileKind.SETTINGS
    text = _normalize_text(text)
    if path.stem == "channel.cfg" and re.search(_build_top_level_key_pattern("channel"), text, re.MULTILINE):
        return FileKind.MANIFEST
    for kind, alternatives in _PATTERN_LISTS_BY_KIND.items():
        if _REQUIRED_WORD_BY_KIND.get(kind, "") in text and any(
            all(re.search(pattern, text, re.MULTILINE) for pattern in patterns) for patterns in alternatives
        ):
            return kind
    if _is_job(text):
        return FileKind.JOB
    return (
        FileKind.SCHEMA
        if path.stem.endswith(".schema") and re.search(_SCHEMA_FILE_PATTERN, text, re.MULTILINE)
        else None
    )


def _normalize_text(text: str) -> str:
    """Removes a BOM, normalizes line endings, and dedents an indented top-level mapping."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    indentation_match = re.search(r"(?m)^(?!---)( *)[^\s#%]", text)
    return re.sub(f"(?m)^{indentation_match[1]}", "", text) if indentation_match and indentation_match[1] else text


def _is_job(text: str) -> bool:
    """Detects a known input or first action. A misspelt action counts if the file has only top-level keys of a job."""
    actions_key_match = re.search(_build_top_level_key_pattern("actions"), text, re.MULTILINE)
    input_match = re.search(
        rf"{_build_top_level_key_pattern('input')}{_WHITESPACE_OR_COMMENT}\{{?\s*([\w-]+):", text, re.MULTILINE
    )
    if not actions_key_match and not (
        input_match and re.search(_build_top_level_key_pattern("output"), text, re.MULTILINE)
    ):
        return False

    if input_match and input_match[1] in INPUT_SHAPE.shape_by_kind:
        return True
    action_match = actions_key_match and re.compile(_FIRST_ACTION_PATTERN, re.MULTILINE).match(
        text, actions_key_match.end()
    )
    if not action_match:
        return False
    has_only_job_keys = set(re.findall(r"(?m)^([\w-]+):", text)) <= JobFile.keys.keys()
    return action_match[1] in ACTION_SHAPE.shape_by_kind or (
        has_only_job_keys and find_closest_name(action_match[1], ACTION_SHAPE.shape_by_kind) is not None
    )


def infer_file_kind(path: Path, text: str) -> FileKind:
    """The most likely kind of a file that the user named explicitly, even if detection fails."""
    kind_from_suffix = next((kind for suffix, kind in _KIND_BY_STEM_SUFFIX.items() if path.stem.endswith(suffix)), None)
    if path.suffix == ".cxl":
        return FileKind.CXL
    if kind := detect_file_kind(path, text) or kind_from_suffix:
        return kind
    has_job_keys, has_nodes = (
        re.search(_build_top_level_key_pattern(key_pattern), _normalize_text(text), re.MULTILINE)
        for key_pattern in (_JOB_KEY_PATTERN, "nodes")
    )
    return FileKind.JOB if has_job_keys and not has_nodes else FileKind.PIPELINE
