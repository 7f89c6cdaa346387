"""Formulas that a program wrote and no spreadsheet has calculated, which calamine cannot see."""

import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

_FORMULA = re.compile(
    rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"([^>]*)>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[\w:]+>)'
    rb"\s*(?:<(?:\w+:)?v>([^<]+))?"
)


def uncalculated_cells(path: Path, sheet: str, rows_above: int) -> dict[int, str]:
    """The first such cell of each column of an .xlsx sheet, by the column's position."""
    with ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == sheet)
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        part = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        formulas = _FORMULA.findall(archive.read(part[1:] if part[0] == "/" else f"xl/{part}"))
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate on opening.
    pending = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    calculated = {letters for letters, *_, value in formulas if value not in (b"", b"0")}
    cells = {}
    for letters, row, attributes, value in reversed(formulas):
        absent = not value and b't="str"' not in attributes  # an empty text is a value
        if int(row) > rows_above and (absent or (pending and letters not in calculated)):
            number = sum(26**at * (letter - 64) for at, letter in enumerate(reversed(letters)))
            cells[number - 1] = (letters + row).decode()
    return cells
