"""Read arrays from zip archives, checking their sizes and indices first."""

import math
import zlib
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from scipy import sparse

from taxokern._memory import size_text, total_memory
from taxokern.exceptions import InputError

# What reading an array from a damaged archive raises. A flipped flag gives the RuntimeError.
DAMAGE = (BadZipFile, EOFError, RuntimeError, zlib.error)


class TooLargeError(InputError):
    """An archive is too large to unpack into memory."""


def unpacked_size(archive: ZipFile, path: object) -> int:
    """Return the total size of the members, after checking that it fits in memory."""
    size, memory = sum(info.file_size for info in archive.infolist()), total_memory()
    if size > memory:
        raise TooLargeError(
            f"{path} unpacks to {size_text(size)}, and this machine has {size_text(memory)} of "
            "memory. Use a larger machine, or a smaller file."
        )
    return size


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the next .npy array's shape, whether it is stored by column, and its dtype."""
    npy = np.lib.format
    old = npy.read_magic(stream) == (1, 0)
    try:
        return (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    except (SyntaxError, TokenError) as error:
        raise BadZipFile("an array's header cannot be read") from error


def read_array(stream: IO[bytes], size: int) -> np.ndarray:
    """Read an .npy array, after checking that its shape fits in the stream's `size` bytes."""
    shape, _, dtype = read_header(stream)
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise BadZipFile(f"an array of shape {shape} has only {size:,} bytes")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def checked_csr(data: Any, indices: Any, indptr: Any, shape: Any) -> sparse.csr_array:
    """Build a CSR matrix and check its indices, which compiled loops use unchecked."""
    matrix = sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy skips this if there are no values
        raise InputError("the rows of a sparse matrix are out of order")
    return matrix
