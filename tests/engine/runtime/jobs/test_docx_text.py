import io

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from clinker_engine.runtime.jobs.docx_text import extract_docx_text


def build_text_run_xml(text, properties_xml=""):
    return f"<w:r><w:rPr>{properties_xml}</w:rPr><w:t xml:space='preserve'>{text}</w:t></w:r>"


def test_all_visible_text_is_extracted():
    document = docx.Document()
    document.sections[0].header.add_paragraph("Confidential")
    document.sections[0].footer.add_paragraph("Page footer")
    inline_elements = (
        "<w:pPr><w:tabs><w:tab w:val='left' w:pos='1'/></w:tabs></w:pPr>",
        build_text_run_xml("shall "),
        f"<w:ins>{build_text_run_xml('not ')}</w:ins><w:del><w:r><w:tab/><w:delText>always </w:delText></w:r></w:del>",
        f"<w:moveFrom>{build_text_run_xml('moved ')}</w:moveFrom>{build_text_run_xml('hidden ', '<w:vanish/>')}",
        f"<w:sdt><w:sdtContent>{build_text_run_xml('pay ')}</w:sdtContent></w:sdt>",
        f"<w:r><w:instrText>REF total</w:instrText></w:r><w:fldSimple>{build_text_run_xml('100')}</w:fldSimple>",
        f"<w:r><w:pict><w:txbxContent><w:p>{build_text_run_xml('box')}</w:p></w:txbxContent></w:pict></w:r>",
    )
    cell_xml = f"<w:tc><w:p>{build_text_run_xml('cell')}</w:p></w:tc>"
    table_xml = f"<w:tbl><w:tr>{cell_xml}<w:sdt><w:sdtContent>{cell_xml}</w:sdtContent></w:sdt></w:tr></w:tbl>"
    content_xml = f"<w:sdtContent><w:p>{''.join(inline_elements)}</w:p>{table_xml}</w:sdtContent>"
    document.element.body.insert(0, parse_xml(f"<w:sdt {nsdecls('w')}>{content_xml}</w:sdt>"))
    document.save(file := io.BytesIO())
    lines = extract_docx_text(file).splitlines()
    assert lines == ["Confidential", "shall not pay 100", "box", "", "cell\tcell", "Page footer"]
