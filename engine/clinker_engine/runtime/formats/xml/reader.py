"""Reads each XML element at `record_path` as a row, with its descendants and attributes as dotted fields."""

import re
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from xml.parsers import expat

import polars as pl

from clinker_engine.base.limits import MAX_RECORD_BYTES
from clinker_engine.pipeline.endpoints.data_differences import (
    MALFORMED_FILES,
    WRONG_RECORD_PATH,
    XML_WHITESPACE,
    diagnose_unmatched_record_path,
)
from clinker_engine.pipeline.endpoints.read_options import XmlReadOptions
from clinker_engine.runtime import values
from clinker_engine.runtime.diagnostics import report_difference, report_warning
from clinker_engine.runtime.formats.reading import flattening
from clinker_engine.runtime.formats.reading.data_file import (
    DataFile,
    LineNumberGetter,
    RawBlock,
    count_line_ends,
    normalize_line_ends,
    quote_excerpt,
)
from clinker_engine.runtime.formats.reading.small_files import MergedFiles
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.reading.value_differences import CrossFileFieldNameCheck
from clinker_engine.runtime.formats.xml.prolog import skip_prolog
from clinker_engine.runtime.formats.xml.record_parser import XmlRecordParser
from clinker_engine.runtime.formats.xml.template_reader import XmlTemplateReader
from clinker_engine.runtime.formats.xml.templates import TemplateRows, XmlTemplateCache

_FIRST_WINDOW_BYTES = 16 * 1024
_MAX_ERROR_EXCERPT_BYTES = 4096
_MAX_CONSECUTIVE_TEMPLATE_MISSES = 3
"""After this many consecutive windows that no template matches, the parser reads the rest of the file."""
_CR_IN_TEXT_PATTERN = re.compile(rb"\r(?!\s*<[^!])|[^>\s][ \t]*\r")
_CLOSING_TAG_PATTERN = re.compile(rb"</[^>]*>")
_HINT_BY_EXPAT_ERROR = {
    expat.errors.XML_ERROR_UNDEFINED_ENTITY: " Only `&amp;`, `&lt;`, `&gt;`, `&quot;` and `&apos;` exist.",
    expat.errors.XML_ERROR_INVALID_TOKEN: " In text, `&` is written `&amp;` and `<` is written `&lt;`.",
    expat.errors.XML_ERROR_TAG_MISMATCH: " Correct this name, or close the element that is still open before it.",
    expat.errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT: " A file has one root element. Enclose all of its content in one.",
}
_LATIN_1_HINT = """If the file is from Windows, declare `encoding="windows-1252"` in it."""
_CONTROL_CHARACTER_PATTERN = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_ERRORS_IGNORED_UPSTREAM = (expat.errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT, expat.errors.XML_ERROR_BAD_CHAR_REF)
_TRUNCATION_ERROR_CODES = {
    expat.errors.codes[error]
    for error in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


class XmlReader:
    def __init__(self, options: XmlReadOptions, declaration: SourceDeclaration) -> None:
        self._options = options
        self._declaration = declaration
        self._first_record_check = CrossFileFieldNameCheck(declaration.config)
        element_names = _split_record_path(options)
        template_cache = XmlTemplateCache(
            lambda: XmlRecordParser(options, declaration, element_names and element_names[-1:])
        )
        self._template_reader = XmlTemplateReader(declaration, template_cache)

    def read(self, file: DataFile) -> Iterator[RawBlock]:
        file_reader = self._create_file_reader(file)
        for block in file_reader.read_blocks() if file_reader else ():
            self._check_first_row(file, file_reader)
            yield block
        self._check_first_row(file, file_reader)

    def read_small_files(self, files: Sequence[DataFile]) -> MergedFiles | None:
        return self._merge_with_templates(files) or self._merge_with_parser(files)

    def _merge_with_templates(self, files: Sequence[DataFile]) -> MergedFiles | None:
        records_texts = []
        for file in files:
            file_reader = self._create_file_reader(file)
            if (text := file_reader.extract_records_text() if file_reader else b"") is None:
                return None
            self._check_first_row(file, file_reader)
            records_texts.append(text)
        return self._template_reader.read_files(records_texts)

    def _merge_with_parser(self, files: Sequence[DataFile]) -> MergedFiles:
        rows: list[flattening.Fields] = []
        row_counts = []
        for file in files:
            file_reader = self._create_file_reader(file)
            rows += (file_rows := file_reader.read_all_rows() if file_reader else [])
            row_counts.append(len(file_rows))
            self._check_first_row(file, file_reader)
        return MergedFiles(list(flattening.convert_rows_to_blocks(rows, self._declaration, 0, list)), row_counts)

    def _check_first_row(self, file: DataFile, file_reader: _XmlFileReader | None) -> None:
        self._first_record_check.add_file(file, file_reader.first_row_field_names if file_reader else [])

    def _create_file_reader(self, file: DataFile) -> _XmlFileReader | None:
        prolog = skip_prolog(file)
        return prolog and _XmlFileReader(file, self._options, self._declaration, self._template_reader, *prolog)


class _XmlFileReader:
    """Reads one file. The parser skips what templates read, so its offsets and line numbers need an adjustment."""

    def __init__(
        self,
        file: DataFile,
        options: XmlReadOptions,
        declaration: SourceDeclaration,
        template_reader: XmlTemplateReader,
        encoding: str,
        prolog_line_count: int,
    ) -> None:
        self._file = file
        self._declaration = declaration
        self._encoding = encoding
        self._record_path = options.record_path
        element_names = _split_record_path(options)
        self._record_parser = XmlRecordParser(options, declaration, element_names, encoding)
        self._template_reader = template_reader
        record_name_pattern = re.escape(element_names[-1] if element_names else "").encode(encoding, "ignore")
        self._through_last_record_pattern = re.compile(rb".*(</(?:[^\s:<>]+:)?%b>)" % record_name_pattern, re.DOTALL)
        self._record_opening_tag_pattern = re.compile(rb"<((?:[^\s:<>/!?]+:)?%b)[\s/>]" % record_name_pattern)
        self._is_root_record = element_names is None or len(element_names) == 1
        """Templates would read a second root element as a record, which the parser rejects."""
        self._record_terminator: bytes | None = None
        """The bytes that ended the last record. None if more has been fed to the parser since."""
        self._missing_record_path_hint = (
            "" if element_names else " With no `record_path`, the whole document is one record."
        )
        self._consecutive_template_misses = 0
        self._skipped_line_count = prolog_line_count

    @property
    def first_row_field_names(self) -> list[str]:
        return self._record_parser.first_row_field_names or []

    def extract_records_text(self) -> bytes | None:
        """The text from the first record of a small file to the last, for templates. None if it needs the parser.

        The parser reads the file with only the first record, which verifies all that is outside the result.
        """
        file, parser = self._file, self._record_parser
        data = file.read(file.offset, MAX_RECORD_BYTES)
        if not (opening_tag := self._record_opening_tag_pattern.search(data)):
            return None if self.read_all_rows() else b""
        closing_tag = b"</%b>" % opening_tag[1]
        start = opening_tag.start()
        first_closing_tag_offset = data.find(closing_tag)
        end = data.rfind(closing_tag) + len(closing_tag)
        if self._is_root_record and end > first_closing_tag_offset + len(closing_tag):
            return None
        if first_closing_tag_offset < start or (b"\r" in data and _CR_IN_TEXT_PATTERN.search(data)):
            return None
        file.reject_latin_1_controls(data, file.offset, self._encoding, _LATIN_1_HINT)
        try:
            parser.feed(data[: first_closing_tag_offset + len(closing_tag)] + data[end:], is_eof=True)
        except expat.ExpatError, flattening.FlatteningError:
            return None
        parsed_offsets = parser.first_record_offset, parser.last_record_end_tag_offset
        is_verified = parsed_offsets == (start, first_closing_tag_offset) and parser.rows
        return _convert_to_utf_8(data[start:end], self._encoding) if is_verified else None

    def read_all_rows(self) -> list[flattening.Fields]:
        """Reads a small file with the parser alone."""
        file = self._file
        data = file.read(file.offset, MAX_RECORD_BYTES)
        file.reject_latin_1_controls(data, file.offset, self._encoding, _LATIN_1_HINT)
        self._feed_parser(data, is_eof=True)
        self._check_record_path(is_finished=True)
        if b"\r" in data and _CR_IN_TEXT_PATTERN.search(data) and file.is_difference_reportable(XML_WHITESPACE):
            for block in flattening.convert_rows_to_blocks(self._record_parser.rows, self._declaration, 0, list):
                self._report_line_end_differences(block, data)
        return self._record_parser.rows

    def read_blocks(self) -> Iterator[RawBlock]:
        file = self._file
        first_window = file.read(file.offset, _FIRST_WINDOW_BYTES)
        file.reject_latin_1_controls(first_window, file.offset, self._encoding, _LATIN_1_HINT)
        yield from self._read_with_parser(self._truncate_to_complete_tags(first_window))
        for window, is_eof in file.iter_windows():
            file.reject_latin_1_controls(window, file.offset, self._encoding, _LATIN_1_HINT)
            if blocks := self._read_with_templates(window):
                yield from blocks
            else:
                yield from self._read_with_parser(window if is_eof else self._truncate_to_complete_tags(window))
        yield from self._read_with_parser(b"", is_eof=True)
        self._check_record_path(is_finished=True)

    def _check_record_path(self, *, is_finished: bool) -> None:
        record_path, parser, file = self._record_path, self._record_parser, self._file
        if record_path is None or parser.first_record_offset is not None or parser.root_name is None:
            return
        if parser.root_name != record_path.partition("/")[0]:
            message = f"The root element is {quote_excerpt(parser.root_name)}, but `record_path` is `{record_path}`."
        elif not is_finished:
            return
        elif parser.case_mismatched_path:
            message = (
                f"`record_path` is case-sensitive, and the file has "
                f"`{parser.case_mismatched_path}`, not `{record_path}`."
            )
        else:
            report_warning(diagnose_unmatched_record_path(file.display_path, record_path.span))
            return
        report_difference(WRONG_RECORD_PATH, record_path.span)
        raise file.create_error(message, span=record_path.span)

    def _truncate_to_complete_tags(self, window: bytes) -> bytes:
        """Truncates `window` at a probable record end, so that templates can continue from there."""
        if match := self._through_last_record_pattern.match(window):
            return match[0]
        return window[: window.rfind(b"/>") + 2] if b"/>" in window else window[: window.rfind(b">") + 1]

    def _read_with_templates(self, window: bytes) -> Iterator[RawBlock] | None:
        if (
            self._is_root_record
            or not self._record_terminator
            or self._record_parser.first_row_field_names is None
            or self._consecutive_template_misses >= _MAX_CONSECUTIVE_TEMPLATE_MISSES
            or (terminator_offset := window.rfind(self._record_terminator)) < 0
        ):
            return None
        data = window[: terminator_offset + len(self._record_terminator)]
        text = _convert_to_utf_8(data, self._encoding)
        terminator = _convert_to_utf_8(self._record_terminator, self._encoding)
        if not (text and terminator and (template_rows := self._template_reader.read(text, terminator))):
            self._consecutive_template_misses += 1
            return None
        self._consecutive_template_misses = 0
        get_line_numbers = self._create_line_number_getter(len(data), terminator)
        self._skipped_line_count += count_line_ends(text)
        self._file.offset += len(data)
        return self._create_template_blocks(template_rows, get_line_numbers, data)

    def _create_line_number_getter(self, byte_count: int, terminator: bytes) -> LineNumberGetter:
        """It rereads `byte_count` bytes at the current offset. It outlives the parser, so it must not hold `self`."""
        file, encoding, template_reader = self._file, self._encoding, self._template_reader
        start_offset, first_line_number = file.offset, self._get_line_number()

        def get_line_numbers() -> list[int]:
            text = _convert_to_utf_8(file.read(start_offset, byte_count), encoding) or b""
            return [first_line_number + offset for offset in template_reader.find_line_offsets(text, terminator)]

        return get_line_numbers

    def _create_template_blocks(
        self, template_rows: TemplateRows, get_line_numbers: LineNumberGetter, data: bytes
    ) -> Iterator[RawBlock]:
        first_row_index = 0
        for fields, row_count, key_orders in template_rows.blocks:
            get_block_line_numbers = partial(
                flattening.slice_line_numbers, get_line_numbers, first_row_index, first_row_index + row_count
            )
            yield self._report_line_end_differences(
                RawBlock(fields, row_count, self._file.offset, get_block_line_numbers, key_orders), data
            )
            first_row_index += row_count

    def _report_line_end_differences(self, block: RawBlock, data: bytes) -> RawBlock:
        """The parser normalizes each line end in text to LF, and upstream does not."""
        if b"\r" in data and self._file.is_difference_reportable(XML_WHITESPACE):
            for name, field in block.fields.items():
                is_retained = (
                    name in self._declaration.column_by_field or self._declaration.config.unmapped_mode != "drop"
                )
                if is_retained and values.to_text(field).str.contains("\n", literal=True).any():
                    self._file.report_difference(XML_WHITESPACE, f"has a CR in {quote_excerpt(name)}")
        return block

    def _get_line_number(self) -> int:
        return self._record_parser.expat_parser.CurrentLineNumber + self._skipped_line_count

    def _read_with_parser(self, data: bytes, is_eof: bool = False) -> Iterator[RawBlock]:
        self._feed_parser(data, is_eof)
        parser = self._record_parser
        rows, line_numbers = parser.rows, pl.Series(parser.line_numbers, dtype=pl.Int64)
        parser.rows, parser.line_numbers = [], []
        get_line_numbers = _compress_line_numbers(line_numbers, self._skipped_line_count)
        for block in flattening.convert_rows_to_blocks(rows, self._declaration, self._file.offset, get_line_numbers):
            yield self._report_line_end_differences(block, data)

    def _feed_parser(self, data: bytes, is_eof: bool) -> None:
        file, parser = self._file, self._record_parser
        skipped_byte_count = file.offset - parser.fed_byte_count
        try:
            parser.feed(data, is_eof)
        except flattening.FlatteningError as error:
            raise file.create_error(f"{error}{self._missing_record_path_hint}", self._get_line_number()) from None
        except expat.ExpatError as error:
            if self._encoding == "utf-8":
                file.decode(data, file.offset)
            raise self._create_syntax_error(error, parser.expat_parser.ErrorByteIndex + skipped_byte_count) from None
        self._record_terminator = _find_terminator(
            data, parser.last_record_end_tag_offset + skipped_byte_count - file.offset
        )
        file.offset += len(data)
        self._check_record_path(is_finished=False)
        if (
            parser.open_record_offset is not None
            and parser.fed_byte_count - parser.open_record_offset > MAX_RECORD_BYTES
        ):
            raise file.create_record_size_error(parser.open_record_offset + skipped_byte_count)

    def _create_syntax_error(self, error: expat.ExpatError, offset: int) -> Exception:
        if error.code in _TRUNCATION_ERROR_CODES:
            return self._file.create_error_at(
                offset, "The file ends before its elements are closed. It may be truncated."
            )
        excerpt = self._file.read(offset, _MAX_ERROR_EXCERPT_BYTES).partition(b"\n")[0].decode(errors="replace").strip()
        hint = _HINT_BY_EXPAT_ERROR.get(cause := expat.ErrorString(error.code), "")
        if cause in _ERRORS_IGNORED_UPSTREAM or _CONTROL_CHARACTER_PATTERN.match(self._file.read(offset, 1)):
            self._file.report_difference(MALFORMED_FILES, "is not well-formed XML")
        return self._file.create_error_at(
            offset, f"Invalid XML{f' at {quote_excerpt(excerpt)}' if excerpt else ''}: {cause}.{hint}"
        )


def _convert_to_utf_8(data: bytes, encoding: str) -> bytes | None:
    """With LF line ends. None if `data` is not in `encoding`."""
    try:
        return normalize_line_ends(data if encoding == "utf-8" else data.decode(encoding).encode())
    except UnicodeDecodeError:
        return None


def _split_record_path(options: XmlReadOptions) -> list[str] | None:
    return options.record_path.split("/") if options.record_path else None


def _find_terminator(data: bytes, record_end_offset: int) -> bytes | None:
    """Expat reports a record's end at the start of its closing tag, or after a self-closing tag."""
    if record_end_offset == len(data) and data.endswith(b"/>"):
        return b"/>"
    return (
        data[record_end_offset:]
        if record_end_offset >= 0 and _CLOSING_TAG_PATTERN.fullmatch(data, record_end_offset)
        else None
    )


def _compress_line_numbers(line_numbers: pl.Series, line_offset: int) -> Callable[[], list[int]]:
    """Line numbers are retained until the run ends. Their deltas are repetitive, so they compress to almost nothing."""
    compressed_deltas = zlib.compress(
        array("q", line_numbers.diff().fill_null(line_numbers.head(1) + line_offset).to_list()), 1
    )
    return lambda: list(accumulate(array("q", zlib.decompress(compressed_deltas))))
