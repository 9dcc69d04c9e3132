"""Tables of numbers, as spreadsheets and `numpy.savetxt` save them."""

import json
import re
from pathlib import Path

import numpy as np

from vble_rt.base.arrays import Array

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


def read_table(path: Path) -> Array:
    data = path.read_bytes()
    decoded = data.decode(json.detect_encoding(data))  # UTF-8, or Excel's UTF-16
    # "# " starts numpy.savetxt's header; "#DIV/0!" is a spoilt cell and must fail.
    lines = {
        number: re.sub(r"(?i)\btrue\b", "1", re.sub(r"(?i)\bfalse\b", "0", text))
        for number, line in enumerate(decoded.splitlines(), 1)
        if (text := line.rstrip(",; \t")) and not text.startswith(("# ", "sep="))
    }
    if not lines:
        raise ValueError("it is empty")
    text = "\n".join(lines.values())
    delimiter = next((mark for mark in ";\t," if mark in text), None)
    # Spreadsheets that write decimal commas separate cells with something else.
    if delimiter != "," and (marked := re.findall(r"\d*,[\d,]*", text)):
        if all(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", cell) for cell in marked):
            raise ValueError(f"the comma in {marked[0]} may mark thousands; save it without")
        lines = {number: line.replace(",", ".") for number, line in lines.items()}
    rows = {number: _row(number, line, delimiter) for number, line in lines.items()}
    width = len(next(iter(rows.values())))
    for number, row in rows.items():
        if len(row) != width:
            raise ValueError(f"line {number} has {len(row)} numbers, but the first has {width}")
    table = np.array(list(rows.values()))
    if _counts_up(table[0], table[1:]):
        raise ValueError("its first row numbers the columns; save it without a header")
    if _counts_up(table[:, 0], table[:, 1:]):
        raise ValueError("its first column numbers the rows; save it without an index")
    return table


def _row(number: int, line: str, delimiter: str | None) -> Array:
    cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
    try:
        return np.array(cells, float)
    except ValueError as error:
        cell = str(error).rpartition(": ")[2]
        raise ValueError(f"line {number} has {cell} where a number should be") from None


def _counts_up(edge: Array, rest: Array) -> bool:
    """Whether a table's first row or column is 0, 1, 2 and so on, and unlikely to be data."""
    if not rest.size or edge[0] not in (0, 1) or (np.diff(edge) != 1).any():
        return False
    return len(edge) > 4 or (len(edge) > 2 and bool(rest.max() <= 1))
