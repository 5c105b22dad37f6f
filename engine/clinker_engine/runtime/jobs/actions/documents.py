"""`pdf-text` and `docx-to-text`."""

import base64
import io
import logging
import zipfile
from abc import abstractmethod

lazy from pypdf import PdfReader

from clinker_engine.jobs.actions.documents import TextExtractionAction
from clinker_engine.runtime.jobs.actions.parsing import ParsingHandler
from clinker_engine.runtime.jobs.events import Event, EventError
from clinker_engine.runtime.jobs.fields import FieldAccessor
lazy from clinker_engine.runtime.jobs.docx_text import extract_docx_text

MAX_UNCOMPRESSED_BYTES = 512 * 1024**2


class _DocumentHandler(ParsingHandler[TextExtractionAction]):
    format_description: str

    @abstractmethod
    def extract_text(self, file: io.BytesIO) -> str: ...

    def handle(self, event: Event) -> None:
        base64_text = self.source_field.get_text(event)
        try:
            text = self.extract_text(io.BytesIO(base64.b64decode(base64_text)))
        except Exception as error:  # A corrupt document can make these libraries raise any exception.
            raise EventError(
                f"`{self.source_field.name}` is not {self.format_description} that can be read: {error}."
            ) from None
        if not text.strip():
            raise EventError("The document contains no text. If it is a scan, run OCR on it first.")
        self.merge_fields(event, {})
        FieldAccessor(self.action.output_field).set(event, text.encode(errors="replace").decode())


class PdfTextHandler(_DocumentHandler):
    format_description = "a PDF"

    def start(self) -> None:
        super().start()
        logging.getLogger("pypdf").setLevel(logging.CRITICAL)

    def extract_text(self, file: io.BytesIO) -> str:
        return "\n\n".join(page.extract_text().strip() for page in PdfReader(file).pages)


class DocxToTextHandler(_DocumentHandler):
    format_description = "a Word document"

    def extract_text(self, file: io.BytesIO) -> str:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNCOMPRESSED_BYTES // 1024**2} MB")
        return extract_docx_text(file)
