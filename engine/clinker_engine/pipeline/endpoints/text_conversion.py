"""The CXL that converts a text column whose cells no declared type can read, such as `1,234.50` and `n/a`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from clinker_engine.cxl.types import Kind


class TextConversion(NamedTuple):
    """Every field is JSON data, so that the editor's worker can send it."""

    type_name: str
    date_format: str | None
    null_markers: Sequence[str]
    needs_trim: bool
    replacements: Mapping[str, str]
    """Applied in order."""
    example: str
    """A cell that the type alone cannot read."""
    converted_example: str | None

    def format_statement(self, column_name: str) -> str:
        text_expression = column_name + ".trim()" * self.needs_trim
        replace_calls = "".join(
            f'.replace("{old_text}", "{new_text}")' for old_text, new_text in self.replacements.items()
        )
        method = "to_datetime" if self.type_name == Kind.DATE_TIME.value else f"to_{self.type_name}"
        argument = f'"{self.date_format}"' if self.date_format else ""
        value_expression = f"{text_expression}{replace_calls}.{method}({argument})"
        if condition := " or ".join(f'{text_expression} == "{marker}"' for marker in self.null_markers):
            value_expression = f"if {condition} then null else {value_expression}"
        return f"emit {column_name} = {value_expression}"
