"""Finds the outputs that a source's `glob` or `regex` would select as input in a later run."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Fix, Note
from clinker_engine.base.limits import MAX_DIRECTORY_ENTRIES_PER_CHECK
from clinker_engine.base.paths import resolve_real_path
from clinker_engine.base.patterns.glob import GlobError, compile_glob, get_base_directory
from clinker_engine.base.workspace import Workspace
from clinker_engine.base.yaml.quick_fix_edits import prepend_items
from clinker_engine.base.yaml.tree import to_double_quoted
from clinker_engine.pipeline.endpoints import rules, sink_rules
from clinker_engine.pipeline.endpoints.exclusion import is_excluded
from clinker_engine.pipeline.endpoints.path_templates import (
    MAX_SEQUENCE_WIDTH,
    PathTemplateError,
    get_stem_and_extension,
    render_split_file_name,
)
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.shapes import SpannedString

_MAX_QUANTIFIER_COUNT = 4
_SEQUENCE_TOKEN = "{seq:}"
_TOKEN_PATTERN = re.compile(r"\{(\w+):[^{}]*\}")
"""A token in `Endpoint.declared_paths`."""
_GLOB_BY_TOKEN = {"timestamp": "????-??-??T??-??-??Z", "execution_id": "????????-????-????-????-????????????", "n": ""}


class OutputPattern(NamedTuple):
    """The files that one output writes, over all runs."""

    path_with_tokens: str
    """A real path, in which tokens stand for the parts that vary."""
    declared_path_text: SpannedString
    sequence_width: int = 1
    """The digits of `_SEQUENCE_TOKEN`, the number of a split file or a unique suffix."""

    @property
    def example_path(self) -> str:
        example_by_token = {name: token_glob.replace("?", "0") for name, token_glob in _GLOB_BY_TOKEN.items()}
        example_by_token["seq"] = "1".zfill(self.sequence_width)
        return _TOKEN_PATTERN.sub(
            lambda token_match: example_by_token.get(token_match[1], token_match[1]), self.path_with_tokens
        )

    def to_glob(self, trailing_path_part: str) -> str:
        """`trailing_path_part` is a suffix of `self.path_with_tokens`."""
        glob_by_token = _GLOB_BY_TOKEN | {"seq": "[0-9]" * self.sequence_width + "*"}
        return re.sub(
            r"\*+",
            "*",
            _TOKEN_PATTERN.sub(
                lambda token_match: glob_by_token.get(token_match[1], "*"), glob.escape(trailing_path_part)
            ),
        )


def get_output_patterns(config: SinkConfig, path: str) -> Iterator[OutputPattern]:
    """`path` is the sink's entry in `Endpoint.declared_paths`."""
    directory, file_name = os.path.split(path)
    stem, extension = os.path.splitext(file_name)
    if config.split:
        with suppress(PathTemplateError):
            sentinel_number = 10**MAX_SEQUENCE_WIDTH
            file_name = render_split_file_name(
                config.split.naming, *get_stem_and_extension(file_name), sentinel_number
            ).replace(str(sentinel_number), _SEQUENCE_TOKEN)
            sequence_width = int(re.findall(r"\{seq:(\d+)\}", config.split.naming)[0])
            yield OutputPattern(os.path.join(directory, file_name), config.path, sequence_width)
        return
    yield OutputPattern(path, config.path)
    if config.if_exists == "unique_suffix":
        suffixed_path = os.path.join(directory, f"{stem}-{_SEQUENCE_TOKEN}{extension}")
        yield OutputPattern(suffixed_path, config.path, min(max(config.unique_suffix_width, 1), MAX_SEQUENCE_WIDTH))


def check_outputs_selected_as_input(
    workspace: Workspace, config: SourceConfig, source_base_directory: Path, outputs: Sequence[OutputPattern]
) -> Iterator[Diagnostic]:
    """A warning for each output that the source would select, or an error if such a file exists."""
    selector_pattern = config.glob or config.regex
    if (
        not selector_pattern
        or not selector_pattern.has_explicit_value
        or not (is_selected := _compile_path_selector(config))
    ):
        return
    directory_prefix = resolve_real_path(source_base_directory) + os.sep
    outputs_by_declaration: dict[SpannedString, list[OutputPattern]] = {}
    for output in outputs:
        if output.path_with_tokens.startswith(directory_prefix) and is_selected(
            _get_relative_path(output.example_path, directory_prefix)
        ):
            outputs_by_declaration.setdefault(output.declared_path_text, []).append(output)
    for declaration, output_patterns in outputs_by_declaration.items():
        fixes = _build_exclude_fixes(
            config,
            [
                pattern.to_glob(_get_relative_path(pattern.path_with_tokens, directory_prefix))
                for pattern in output_patterns
            ],
        )
        notes = (Note(selector_pattern.span, "This pattern matches the output."),)
        existing_paths = (
            _get_relative_path(path, directory_prefix)
            for pattern in output_patterns
            for path in _find_existing_outputs(workspace, pattern)
        )
        if existing_path := next(filter(is_selected, existing_paths), None):
            message = f"`{config.name}` would read `{existing_path}`, which is an output of this pipeline, as input."
            yield rules.OUTPUT_IS_INPUT.create_diagnostic(declaration.span, message, *fixes, notes=notes)
        else:
            message = f"The pattern of `{config.name}` matches this output, so the next run would read it as input."
            yield sink_rules.OUTPUT_MATCHES_SOURCE.create_diagnostic(declaration.span, message, *fixes, notes=notes)


def _get_relative_path(path: str, directory_prefix: str) -> str:
    return path.removeprefix(directory_prefix).replace(os.sep, "/")


def _compile_path_selector(config: SourceConfig) -> Callable[[str], bool] | None:
    """A predicate on a relative path. None if a pattern is invalid, or is a regex that cannot be evaluated here."""
    try:
        for pattern in config.exclude:
            compile_glob(pattern)
        if config.glob:
            match_path = compile_glob(config.glob.removeprefix("./")).fullmatch
        elif _can_match_with_python_re(str(config.regex)):
            match_path = re.compile(str(config.regex)).search
        else:
            return None
    except GlobError, re.PatternError:
        return None
    is_recursive = config.glob or config.files.recursive
    return lambda path: (
        bool((is_recursive or "/" not in path) and match_path(path)) and not is_excluded(config.exclude, path)
    )


def _can_match_with_python_re(pattern: str) -> bool:
    """Whether Python's backtracking matcher is fast on `pattern`, and reads its character classes as Rust's does."""
    unescaped_pattern = re.sub(r"\\.", "_", pattern)
    has_repeated_group = re.search(r"\)[*+{]", unescaped_pattern)
    has_class_operation = re.search(r"\[[^\]]*(?:\[|&&|--|~~|\|\|)", unescaped_pattern)
    quantifier_count = len(re.findall(r"[*+{]", unescaped_pattern)) + unescaped_pattern.count("?") // 4
    return not has_repeated_group and not has_class_operation and quantifier_count <= _MAX_QUANTIFIER_COUNT


def _find_existing_outputs(workspace: Workspace, output: OutputPattern) -> Iterator[str]:
    """The existing files that are certainly this output's. A token that can be any text gives no such certainty."""
    directory, file_name = os.path.split(output.path_with_tokens)
    token_names = set(_TOKEN_PATTERN.findall(output.path_with_tokens))
    if not token_names:
        yield from [output.path_with_tokens] if workspace.exists(Path(output.path_with_tokens)) else []
    elif token_names <= {"seq", *_GLOB_BY_TOKEN} and workspace.exists(Path(directory)):
        pattern = compile_glob(output.to_glob(file_name))
        with suppress(OSError), os.scandir(directory) as entries:
            for _, entry in zip(range(MAX_DIRECTORY_ENTRIES_PER_CHECK), entries, strict=False):
                if pattern.fullmatch(entry.name):
                    yield entry.path


def _build_exclude_fixes(config: SourceConfig, globs: list[str]) -> list[Fix]:
    """There is no fix if the outputs' names are so general that it would exclude the inputs too."""
    input_directory = get_base_directory((config.glob or "").removeprefix("./"))
    if any(posixpath.splitext(output_glob)[0] in ("*", f"{input_directory}/*") for output_glob in globs):
        return []
    # Upstream matches the path from its working directory, which `**/` allows for.
    quoted_globs = [
        to_double_quoted(f"**/{output_glob}" if "/" in output_glob else output_glob) for output_glob in globs
    ]
    edit = prepend_items(config.yaml, "exclude", quoted_globs, "schema") if "schema" in config.yaml.entries else None
    return [Fix(f"Exclude the output from `{config.name}`", (edit,))] if edit else []
