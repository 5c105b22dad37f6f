"""Checks the formats with which a source parses datetimes."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.patterns.strftime import find_fraction_specifier_error
from clinker_engine.cxl.rules import BAD_DATE_FORMAT
from clinker_engine.shapes import SpannedString


def check_fraction_specifier(date_format: SpannedString) -> Iterator[Diagnostic]:
    if error := find_fraction_specifier_error(date_format):
        is_verbatim = date_format.span.text == date_format
        fixes = (
            [Fix(f"Change to `{error.corrected_format}`", (date_format.create_replacement(error.corrected_format),))]
            if error.corrected_format and is_verbatim
            else []
        )
        yield BAD_DATE_FORMAT.create_diagnostic(date_format.span, error.message, *fixes)
