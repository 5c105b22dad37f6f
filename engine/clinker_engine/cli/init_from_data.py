"""Generates a pipeline and its first test from a data file, for `clinker init --from`."""

import json
import shlex
import textwrap
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.compatibility import NOT_PORTABLE
from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.base.text_format import escape_to_single_line
from clinker_engine.base.workspace import Workspace
from clinker_engine.base.yaml.edits import FlowMapping, YamlValue
from clinker_engine.cli.init_encoding import (
    create_encoding_error,
    detect_bom_encoding,
    iter_decoded_blocks,
    read_xml_encoding,
)
from clinker_engine.cli.init_errors import InitError, check_paths_do_not_exist
from clinker_engine.cli.init_nodes import (
    OUTPUT_DIRECTORY,
    RecordSetNodes,
    assign_node_names,
    create_node_name,
    format_pipeline,
    format_source,
    format_test_file,
)
from clinker_engine.pipeline.endpoints.encodings import UTF_8, find_encoding
from clinker_engine.pipeline.endpoints.file_types import describe_unsupported_file_type, is_gzip_path
from clinker_engine.pipeline.endpoints.inferred_column_names import escape_substitutions
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.formats.detection import detect_format, detect_format_name, read_head
from clinker_engine.runtime.formats.file_structure import HEAD_BYTES, FileStructure, ReadOptions, ValuePath
from clinker_engine.runtime.formats.inference import FileProfile
from clinker_engine.runtime.formats.inspection import inspect_first_file
from clinker_engine.runtime.formats.json.structure_detection import convert_objects_to_arrays
from clinker_engine.runtime.formats.reading.data_file import DataError, DataFile, EncodingError

_NO_HEADER_NOTICE = (
    "The first row has numbers, a date or a repeated value, so it is read as data. "
    "If it is a header, give each column a unique name that is not a number or a date, "
    "and create the pipeline again."
)
_REJECT_RAGGED_ROWS_OPTIONS: ReadOptions = {"ragged_rows": "reject"}


class GeneratedProject(NamedTuple):
    text_by_path: dict[Path, str]
    """The pipeline, then its test file. The paths are relative to the project's directory."""
    notices: list[str]
    """The assumptions that the user should confirm, and what upstream would do differently."""


def generate_project(data_path: Path, directory: Path, encoding: str | None) -> GeneratedProject:
    """`data_path` and `directory` are absolute. `encoding` overrides an XML declaration, but no byte order mark."""
    if not data_path.is_relative_to(directory):
        raise InitError(f"{data_path} is outside {directory}. Pass a DIRECTORY that contains the file.")
    if message := describe_unsupported_file_type(data_path.name):
        raise InitError(message)
    check_paths_do_not_exist([directory / path for path in _get_project_paths(data_path)])
    try:
        with DataFile(data_path, data_path.relative_to(directory).as_posix()) as file:
            xml_encoding = read_xml_encoding(file)
            encoding = detect_bom_encoding(file) or encoding or xml_encoding or UTF_8
            canonical_encoding = find_encoding(encoding)
            if xml_encoding is None:
                is_encoding_supported = canonical_encoding == UTF_8 or (
                    canonical_encoding and detect_format_name(file) == "csv"
                )
            else:
                is_encoding_supported = canonical_encoding and canonical_encoding == find_encoding(xml_encoding)
            if not (canonical_encoding and is_encoding_supported):
                return _generate_from_utf8_copy(file, directory, encoding)
            deque(iter_decoded_blocks(file, canonical_encoding), maxlen=0)  # It validates the encoding.
        return _generate_from_file(data_path, directory, canonical_encoding)
    except EncodingError as error:
        raise create_encoding_error(error.message_without_hint) from None
    except RunError as error:
        raise InitError(error.message_without_hint if isinstance(error, DataError) else error.message) from None


def _get_project_paths(data_path: Path) -> tuple[Path, Path]:
    """The relative paths of the pipeline and of its test file."""
    pipeline_name = create_node_name(data_path.name.partition(".")[0], "data")
    return Path(f"{pipeline_name}.yaml"), Path(f"{pipeline_name}.test.yaml")


def _generate_from_utf8_copy(file: DataFile, directory: Path, encoding: str) -> GeneratedProject:
    """Neither engine reads `encoding`."""
    copy_path = _get_copy_path(file.path, "utf8")
    notice = (
        f"The pipeline reads `{copy_path.name}`, a UTF-8 copy of `{file.path.name}` ({encoding}), since no source can "
        "read the original. The copy does not follow changes: save each new version of the data as UTF-8."
    )
    return _generate_from_copy(copy_path, iter_decoded_blocks(file, encoding), directory, notice)


def _generate_from_array_copy(data_path: Path, directory: Path, object_paths: Sequence[ValuePath]) -> GeneratedProject:
    """Neither engine reads the members of a JSON object as rows. Raises a `DecodeError` if the JSON is invalid."""
    with DataFile(data_path, data_path.name) as file:
        text = convert_objects_to_arrays(read_head(file), object_paths).decode()
    copy_path = _get_copy_path(data_path, "rows")
    notice = (
        f"The pipeline reads `{copy_path.name}`, a copy of `{data_path.name}` with one array item for each id, since "
        "no source reads an object as rows. The copy does not follow changes: convert each new version with "
        f"`{_format_jq_command(object_paths, data_path.relative_to(directory).as_posix())}`."
    )
    return _generate_from_copy(copy_path, [text], directory, notice)


def _get_copy_path(data_path: Path, infix: str) -> Path:
    uncompressed_path = data_path.with_suffix("") if is_gzip_path(data_path.name) else data_path
    return uncompressed_path.with_suffix(f".{infix}{uncompressed_path.suffix}")


def _generate_from_copy(copy_path: Path, text_blocks: Iterable[str], directory: Path, notice: str) -> GeneratedProject:
    """A failure removes the copy. `notice` also becomes the pipeline's first comment."""
    check_paths_do_not_exist([copy_path])
    with ExitStack() as cleanup:
        with copy_path.open("x", encoding=UTF_8, newline="") as copy_file:
            cleanup.callback(copy_path.unlink)
            copy_file.writelines(text_blocks)
        project = _generate_from_file(copy_path, directory, UTF_8)
        cleanup.pop_all()
    pipeline_path = next(iter(project.text_by_path))
    comment = "".join(f"# {line}\n" for line in textwrap.wrap(escape_substitutions(escape_to_single_line(notice)), 100))
    project.text_by_path[pipeline_path] = comment + project.text_by_path[pipeline_path]
    return project._replace(notices=[notice, *project.notices])


def _generate_from_file(data_path: Path, directory: Path, encoding: str) -> GeneratedProject:
    """The whole file is read, so every value fits the schema."""
    pipeline_path, test_path = _get_project_paths(data_path)
    pipeline_name, relative_path = pipeline_path.stem, data_path.relative_to(directory).as_posix()
    record_sets, notices = [], list[str]()
    format_name, structure = detect_format(data_path, encoding)
    if structure.has_many_ids:
        with suppress(msgspec.DecodeError):  # The reader reports it, with its line.
            return _generate_from_array_copy(data_path, directory, structure.keyed_object_paths)
    record_set_options = structure.record_set_options
    # An output that is named after a file in the output directory would replace that file.
    output_stem = f"{pipeline_name}_result" if data_path.parent == directory / OUTPUT_DIRECTORY else pipeline_name
    for node_names, options in zip(assign_node_names(output_stem, record_set_options), record_set_options, strict=True):
        config: dict[str, YamlValue] = {"name": node_names.source, "type": format_name}
        config["path"] = escape_substitutions(relative_path)
        profile, diagnostics = _profile_allowing_ragged_rows(directory / pipeline_path, config, options)
        notices += (diagnostic.message for diagnostic in diagnostics)
        if profile.rejected_row_count:
            options |= _REJECT_RAGGED_ROWS_OPTIONS
            notices.append(
                f"The number of cells is wrong in {profile.rejected_row_count:,} of {profile.row_count:,} rows. "
                "A run writes those to the dead-letter file, and exits 2."
            )
        if options:
            config["options"] = FlowMapping(options)
        if profile.get_schema():
            record_sets.append(RecordSetNodes(node_names, config, profile))
    if not record_sets:
        raise InitError(f"No records can be read from {relative_path} as {format_name.upper()}.")
    if structure.header_sections:
        max(record_sets, key=lambda record_set: record_set.row_count).add_header(structure.header_sections)
    node_texts = [node_text for record_set in record_sets for node_text in record_set.format_nodes()]
    text_by_path = {
        pipeline_path: format_pipeline(pipeline_name, node_texts),
        test_path: format_test_file(pipeline_path, record_sets),
    }
    notices += _describe_portability_warnings(directory / pipeline_path, text_by_path[pipeline_path])
    return GeneratedProject(text_by_path, [*notices, *_describe_assumptions(structure, format_name, relative_path)])


def _describe_portability_warnings(pipeline_path: Path, text: str) -> list[str]:
    """The `not-portable` warnings that the pipeline's text shows, each once."""
    workspace = Workspace()
    workspace.set_buffer(pipeline_path, text)
    messages = (
        f"The pipeline is not portable. {diagnostic.message}"
        for diagnostic in analyze(workspace, pipeline_path).diagnostics
        if diagnostic.rule is NOT_PORTABLE
    )
    return list(dict.fromkeys(messages))


def _profile_allowing_ragged_rows(
    pipeline_path: Path, config: dict[str, YamlValue], options: ReadOptions
) -> tuple[FileProfile, list[Diagnostic]]:
    """If half of the rows or more are ragged, the header is probably wrong, so the first of them raises its error."""
    if config["type"] == "csv":
        profile, diagnostics = _profile_source(pipeline_path, config, options | _REJECT_RAGGED_ROWS_OPTIONS)
        if 2 * profile.rejected_row_count < max(profile.row_count, 1):
            return profile, diagnostics
    return _profile_source(pipeline_path, config, options)


def _profile_source(
    pipeline_path: Path, config: dict[str, YamlValue], options: ReadOptions
) -> tuple[FileProfile, list[Diagnostic]]:
    """Reads the file through a source with a placeholder schema. The diagnostics are those of its header."""
    workspace = Workspace()
    placeholder_entry = FlowMapping(name="col_0", type="any", default="")
    source_text = format_source(config | {"options": FlowMapping(options)}, [placeholder_entry])
    workspace.set_buffer(pipeline_path, format_pipeline("draft", [source_text]))
    analysis = analyze(workspace, pipeline_path)
    source = analysis.graph.checked_node_by_name.get(str(config["name"])) if analysis.graph else None
    if source is None or (inspection := inspect_first_file(source, None)) is None:
        error_messages = (diagnostic.message for diagnostic in analysis.diagnostics if diagnostic.is_error)
        raise InitError(next(error_messages, f"No records can be read from {config['path']}."))
    return inspection.profile, inspection.diagnostics


def _describe_assumptions(structure: FileStructure, format_name: str, data_path: str) -> Iterator[str]:
    if any(options.get("has_header") is False for options in structure.record_set_options):
        yield _NO_HEADER_NOTICE
    if paths := [str(options["record_path"]) for options in structure.record_set_options if "record_path" in options]:
        yield f"The records are at {format_names(paths)}."
    if unread_paths := [("/" if format_name == "xml" else ".").join(path) for path in structure.unread_paths]:
        yield f"These values outside the records are not read: {format_names(unread_paths)}."
    if structure.has_unexamined_values:
        yield f"Values outside the records that follow the first {HEAD_BYTES >> 20} MB are not read."
    if structure.keyed_object_paths:
        yield (
            "An object holds records under their ids, which no source reads as rows. For one row per id, "
            f"create the pipeline from the output of `{_format_jq_command(structure.keyed_object_paths, data_path)}`."
        )


def _format_jq_command(object_paths: Sequence[ValuePath], data_path: str) -> str:
    """The command that does what `convert_objects_to_arrays` does."""
    selectors = (".".join(json.dumps(key, ensure_ascii=False) for key in path) for path in object_paths)
    return shlex.join(["jq", " | ".join(f".{selector} |= to_entries" for selector in selectors), data_path])
