"""Tracks the kind of an open file. A supported file keeps its kind while it is temporarily invalid."""

import re

from clinker_engine.analysis.file_kinds import FileKind, detect_file_kind
from clinker_engine.base.source import SourceFile

TOP_LEVEL_KEY_PATTERN = re.compile(r"(?m)^([\w-]+):")


class FileKindTracker:
    def __init__(self) -> None:
        self._kind: FileKind | None = None
        self._top_level_keys: set[str] = set()
        self._text_at_last_detection: str | None = None

    def invalidate(self) -> None:
        """Records that a top-level key may have changed. No other edit can change the kind of a supported file."""
        self._text_at_last_detection = None

    def get_kind(self, file: SourceFile) -> FileKind | None:
        if self._text_at_last_detection is None or (
            self._kind is None and self._text_at_last_detection is not file.text
        ):
            self._text_at_last_detection = file.text
            top_level_keys = set(TOP_LEVEL_KEY_PATTERN.findall(file.text))
            if kind := detect_file_kind(file.path, file.text):
                self._kind, self._top_level_keys = kind, top_level_keys
            elif len(top_level_keys) > 1 and top_level_keys.isdisjoint(self._top_level_keys):
                self._kind = None  # The content was replaced by an unrelated document.
        return self._kind
