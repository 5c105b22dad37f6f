"""Converts between paths and offsets and the protocol's URIs, versions and positions."""

from pathlib import Path
from urllib.parse import quote

from lsprotocol import types as lsp
from pygls.uris import to_fs_path

from clinker_engine.base.cancellation import check_cancelled
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.workspace import to_absolute_path

_CODEC_AND_UNIT_SIZE_BY_ENCODING: dict[str, tuple[str, int]] = {
    lsp.PositionEncodingKind.Utf8: ("utf-8", 1),
    lsp.PositionEncodingKind.Utf16: ("utf-16-le", 2),
    lsp.PositionEncodingKind.Utf32: ("utf-32-le", 4),
}


class DocumentRegistry:
    """Equivalent URIs map to one path. An open document is always reported under the client's own URI."""

    def __init__(self) -> None:
        self.open_documents: dict[Path, lsp.VersionedTextDocumentIdentifier] = {}
        self._path_by_uri: dict[str, Path] = {}
        self.configure(lsp.PositionEncodingKind.Utf16, Path.cwd())

    def configure(self, encoding: str, untitled_directory: Path) -> None:
        """Documents that are not files, such as untitled ones, get a path in `untitled_directory`."""
        self._codec, self._code_unit_bytes = _CODEC_AND_UNIT_SIZE_BY_ENCODING[encoding]
        self._untitled_directory = untitled_directory

    def get_path(self, uri: str) -> Path:
        if uri not in self._path_by_uri:
            self._path_by_uri[uri] = to_absolute_path(to_fs_path(uri) or self._untitled_directory / quote(uri, safe=""))
        return self._path_by_uri[uri]

    def get_uri(self, path: Path) -> str:
        return self.open_documents[path].uri if path in self.open_documents else path.as_uri()

    def get_version(self, path: Path) -> int | None:
        return self.open_documents[path].version if path in self.open_documents else None

    def to_offset(self, file: SourceFile, position: lsp.Position) -> int:
        column = position.character
        if not file.text.isascii() and position.line < len(file.line_starts):
            encoded_line = file.get_line(position.line).encode(self._codec, "replace")
            column = len(encoded_line[: column * self._code_unit_bytes].decode(self._codec, "ignore"))
        return file.get_offset(position.line, column)

    def to_span(self, file: SourceFile, lsp_range: lsp.Range) -> Span:
        return Span.from_offsets(
            file, *sorted((self.to_offset(file, lsp_range.start), self.to_offset(file, lsp_range.end)))
        )

    def to_line_and_column(self, file: SourceFile, offset: int) -> tuple[int, int]:
        check_cancelled()  # Every long response converts many positions.
        line, column = file.get_position(offset)
        if not file.text.isascii():
            column = len(file.text[offset - column : offset].encode(self._codec, "replace")) // self._code_unit_bytes
        return line, column

    def to_position(self, file: SourceFile, offset: int) -> lsp.Position:
        return lsp.Position(*self.to_line_and_column(file, offset))

    def to_range(self, span: Span) -> lsp.Range:
        return lsp.Range(self.to_position(span.file, span.start), self.to_position(span.file, span.end))

    def to_location(self, span: Span) -> lsp.Location:
        return lsp.Location(self.get_uri(span.path), self.to_range(span))

    def to_text_edit(self, edit: Edit) -> lsp.TextEdit:
        return lsp.TextEdit(self.to_range(edit.span), edit.text)
