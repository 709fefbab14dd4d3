"""Tell a column of remarks from the columns of values beside it."""

import re

from taxokern.files.tables._table import Table
from taxokern.files.tables._values import is_word

_REMARKS = re.compile(r"(.*[\W_])?(note|remark|comment|description)s?([\W_].*)?", re.IGNORECASE)


def is_named_as_remarks(table: Table, column: int) -> bool:
    """Return whether the column has a name such as "notes"."""
    return bool(_REMARKS.fullmatch(table.columns[column]))


def is_remarks(table: Table, column: int) -> bool:
    """Return whether the column holds free text, rather than values with a typo, or categories."""
    cells = table.text(column)
    filled = [cell for cell in cells if cell]
    # "x" and "y" tick a cell.
    words = [c for c in filled if len(c) > 1 and is_word(c) and c.lower() not in ("yes", "no")]
    if is_named_as_remarks(table, column):
        return bool(words) or not filled
    is_free = 2 * len(set(words)) > len(filled) or 2 * len(filled) < len(cells)
    return 2 * len(words) > len(filled) and is_free
