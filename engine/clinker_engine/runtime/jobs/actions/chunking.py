"""`chunk` and `tokenize`."""

from collections.abc import Callable, Iterator
from functools import partial

lazy import regex
lazy from sentencex import segment
lazy from tokenizers import Tokenizer

from clinker_engine.jobs.actions.documents import ChunkAction, TokenizeAction
from clinker_engine.runtime.errors import InputOutputError
from clinker_engine.runtime.jobs.events import Event, EventError
from clinker_engine.runtime.jobs.fields import FieldAccessor, deep_copy
from clinker_engine.runtime.jobs.handler import ActionHandler, ActionResult
from clinker_engine.runtime.jobs.session import JobSession

type TextRangeFinder = Callable[[str], list[tuple[int, int]]]
"""Returns the start and end offsets of each word or sentence."""


class ChunkHandler(ActionHandler[ChunkAction]):
    def start(self) -> None:
        action = self.action
        self._source_field, self._target_field = FieldAccessor(action.input_field), FieldAccessor(action.output_field)
        self._metadata_field = FieldAccessor(action.metadata_field) if action.metadata_field else None
        self._find_word_or_sentence_ranges: TextRangeFinder | None = None
        if action.mode != "characters":
            self._find_word_or_sentence_ranges = (
                _create_word_range_finder(action) if action.mode == "tokens" else _create_sentence_range_finder(action)
            )

    def handle(self, event: Event) -> ActionResult:
        texts = _get_texts(self._source_field, event)
        chunk_ranges = [
            (text_index, *bounds) for text_index, text in enumerate(texts) for bounds in self._get_chunk_ranges(text)
        ]
        chunks = [texts[text_index][start:end] for text_index, start, end in chunk_ranges]
        chunk_metadata = [
            {"index": index, "start": start, "end": end} | ({"item": text_index} if len(texts) > 1 else {})
            for index, (text_index, start, end) in enumerate(chunk_ranges)
        ]
        if self.action.output == "array":
            self._set_chunk(event, chunks, chunk_metadata)
            return None
        if not chunks:
            raise EventError(f"`{self._source_field.name}` is empty, so there are no chunks.")
        self._source_field.pop(event)
        return [self._set_chunk(deep_copy(event), *chunk) for chunk in zip(chunks, chunk_metadata, strict=True)]

    def _get_chunk_ranges(self, text: str) -> Iterator[tuple[int, int]]:
        unit_ranges = self._find_word_or_sentence_ranges(text) if self._find_word_or_sentence_ranges else None
        unit_count = len(text if unit_ranges is None else unit_ranges)
        chunk_size = self.action.chunk_size
        overlap = self.action.overlap
        for start_index in range(0, max(unit_count - overlap, bool(unit_count)), chunk_size - overlap):
            end_index = min(start_index + chunk_size, unit_count)
            yield (
                (start_index, end_index)
                if unit_ranges is None
                else (unit_ranges[start_index][0], unit_ranges[end_index - 1][1])
            )

    def _set_chunk(self, event: Event, text: object, metadata: object) -> Event:
        self._target_field.set(event, text)
        if self._metadata_field:
            self._metadata_field.set(event, metadata)
        return event


class TokenizeHandler(ActionHandler[TokenizeAction]):
    def start(self) -> None:
        action = self.action
        self._source_field, self._target_field = FieldAccessor(action.input_field), FieldAccessor(action.output_field)
        self._token_count_field = FieldAccessor(action.count_field) if action.count_field else None
        self._tokenize = _create_tokenizer(action, self.session)

    def handle(self, event: Event) -> None:
        token_lists = list(map(self._tokenize, _get_texts(self._source_field, event)))
        is_array = type(self._source_field.get(event)) is list
        self._target_field.set(event, token_lists if is_array else token_lists[0])
        if self._token_count_field:
            self._token_count_field.set(event, sum(map(len, token_lists)))


def _get_texts(field: FieldAccessor, event: Event) -> list[str]:
    value = field.get_required(event)
    texts = value if type(value) is list else [value]
    if not all(type(text) is str for text in texts):
        raise EventError(f"`{field.name}` is neither a string nor an array of strings.")
    return texts


def _create_word_range_finder(action: ChunkAction | TokenizeAction) -> TextRangeFinder:
    # With `(?w)`, `\b` is a Unicode word boundary, so `don't` and `3.14` are single words.
    word_pattern = regex.compile(r"(?w)\S+?(?:\b|(?=\s))")
    return lambda text: [match.span() for match in word_pattern.finditer(text)]


def _create_tokenizer(action: TokenizeAction, session: JobSession) -> Callable[[str], list[str]]:
    if not (file_name := action.tokenizer_file):
        find_word_ranges = _create_word_range_finder(action)
        return lambda text: [text[start:end] for start, end in find_word_ranges(text)]
    try:
        tokenizer = Tokenizer.from_file(session.register_input_file(file_name))
        tokenizer.truncation = tokenizer.padding = None
        return partial(tokenizer.compile().tokenize, add_special_tokens=False)
    except (OSError, ValueError) as error:
        raise InputOutputError(f"Cannot read `{file_name}` as a tokenizer: {error}.", file_name.span) from None


def _create_sentence_range_finder(action: ChunkAction) -> TextRangeFinder:
    language = action.locale.replace("_", "-").partition("-")[0].lower()

    def find_sentence_ranges(text: str) -> list[tuple[int, int]]:
        ranges, end = [], 0
        for sentence in filter(None, map(str.strip, segment(language, text))):
            start = text.index(sentence, end)
            ranges.append((start, end := start + len(sentence)))
        return ranges

    return find_sentence_ranges
