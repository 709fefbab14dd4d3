"""What other packages may import beside the public names. It can change in any release."""

from taxokern.files._archive import (
    DAMAGE,
    TooLargeError,
    checked_csr,
    read_array,
    read_header,
    unpacked_size,
)
from taxokern.files._copies import copy_into, folder_names, prepare_folder
from taxokern.files._names import path_from_text, path_text
from taxokern.files._output import (
    TABLE_SUFFIXES,
    atomic_write,
    escape_formula,
    unescape_formula,
    write_csv,
    write_parts,
)
from taxokern.files._precision import float_type
from taxokern.files._text import (
    composed,
    expand_home,
    is_number,
    parse_json,
    read_names,
    read_text,
    read_xml,
    warn_of_twins,
)
from taxokern.files.tables._delimited import find_format
from taxokern.files.tables._footprint import memory_to_read
from taxokern.files.tables._header import Hints
from taxokern.files.tables._long import read_long_table
from taxokern.files.tables._parquet import is_parquet_folder
from taxokern.files.tables._read import (
    BINARY_SUFFIXES,
    format_of,
    read_table,
    read_table_batches,
    table_name,
)
from taxokern.files.tables._remarks import is_named_as_remarks, is_remarks
from taxokern.files.tables._table import DecimalMarks, Table
from taxokern.files.tables._values import is_word
