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
    lines = [line.rstrip(",; \t") for line in decoded.splitlines()]
    text = "\n".join(line for line in lines if line and not line.startswith(("# ", "sep=")))
    if not text:
        raise ValueError("it is empty")
    text = re.sub(r"(?i)\btrue\b", "1", re.sub(r"(?i)\bfalse\b", "0", text))
    delimiter = next((mark for mark in ";\t," if mark in text), None)
    # Spreadsheets that write decimal commas separate cells with something else.
    rows = (text if delimiter == "," else text.replace(",", ".")).splitlines()
    table = np.loadtxt(rows, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
    is_numbered = table.shape[1] > 2 and np.array_equal(table[0], np.arange(table.shape[1]))
    if is_numbered and len(table) > 1 and table[1:].max() <= 1:
        raise ValueError("its first row numbers the columns; save it without a header")
    return table
