"""Extracts the visible text of a Word document."""

import io
from collections.abc import Iterator
from xml.etree import ElementTree

import docx
from docx.opc.constants import RELATIONSHIP_TYPE

_WORD_NAMESPACE = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_PARAGRAPH_TAG, _ROW_TAG, _CELL_TAG, _RUN_TAG, _SYMBOL_TAG = (
    _WORD_NAMESPACE + name for name in ("p", "tr", "tc", "r", "sym")
)
_TEXT_TAGS = {_WORD_NAMESPACE + "t", "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"}
_CHARACTER_BY_TAG = {
    _WORD_NAMESPACE + name: character
    for name, character in {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}.items()
}
_SKIPPED_TAGS = {
    *(_WORD_NAMESPACE + name for name in ("del", "moveFrom", "pPr", "rPr", "sdtPr")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",  # A copy of its sibling, for old readers.
}


def extract_docx_text(file: io.BytesIO) -> str:
    """The headers, body, footnotes, endnotes and footers, as they read with all tracked changes accepted."""
    document_part = docx.Document(file).part

    def extract_related_parts(*relationship_types: str) -> Iterator[str]:
        texts = (
            _extract_part_text(relationship.target_part.blob).strip()
            for relationship_type in relationship_types
            for relationship in document_part.rels.values()
            if relationship.reltype == relationship_type and not relationship.is_external
        )
        return filter(None, dict.fromkeys(texts))

    headers = extract_related_parts(RELATIONSHIP_TYPE.HEADER)
    notes_and_footers = extract_related_parts(
        RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES, RELATIONSHIP_TYPE.FOOTER
    )
    return "\n".join((*headers, _extract_part_text(document_part.blob), *notes_and_footers))


def _extract_part_text(part_xml: bytes) -> str:
    return "\n".join(_extract_lines(ElementTree.fromstring(part_xml)))


def _extract_lines(container: ElementTree.Element) -> Iterator[str]:
    """One line for each paragraph and each table row under `container`."""
    for element in filter(_is_visible, container):
        if element.tag == _PARAGRAPH_TAG:
            yield "".join(_extract_inline_text(element))
        elif element.tag == _ROW_TAG:
            yield "\t".join(" ".join(_extract_lines(cell)) for cell in _find_cells(element))
        else:
            yield from _extract_lines(element)


def _find_cells(container: ElementTree.Element) -> Iterator[ElementTree.Element]:
    for element in filter(_is_visible, container):
        yield from [element] if element.tag == _CELL_TAG else _find_cells(element)


def _extract_inline_text(container: ElementTree.Element) -> Iterator[str]:
    for element in filter(_is_visible, container):
        if element.tag in _TEXT_TAGS:
            yield element.text or ""
        elif element.tag in _CHARACTER_BY_TAG:
            yield _CHARACTER_BY_TAG[element.tag]
        elif element.tag == _SYMBOL_TAG:
            yield chr(int(element.get(_WORD_NAMESPACE + "char", "FFFD"), 16))
        elif element.tag == _WORD_NAMESPACE + "txbxContent":
            yield "\n" + "\n".join(_extract_lines(element)) + "\n"
        else:
            yield from _extract_inline_text(element)


def _is_visible(element: ElementTree.Element) -> bool:
    if element.tag == _RUN_TAG:
        vanish_element = element.find(f"{_WORD_NAMESPACE}rPr/{_WORD_NAMESPACE}vanish")
        return vanish_element is None or vanish_element.get(_WORD_NAMESPACE + "val") in ("0", "false", "off")
    if element.tag == _ROW_TAG:
        return element.find(f"{_WORD_NAMESPACE}trPr/{_WORD_NAMESPACE}del") is None
    return element.tag not in _SKIPPED_TAGS
