"""Keep a block of features in a temporary file, and read any of its rows back."""

from array import array
from typing import IO

import numpy as np
from scipy import sparse

from taxokern.views._internal import Block

_SPARSE_VALUE = np.dtype([("column", np.int32), ("value", np.float64)])


class SpilledBlock:
    """A block, dense or sparse like `empty`, to which rows are appended before any is read."""

    def __init__(self, empty: Block, file: IO[bytes]) -> None:
        self._file, self._width = file, empty.shape[1]
        self._is_sparse = sparse.issparse(empty)
        self._type = _SPARSE_VALUE if self._is_sparse else np.dtype(np.float64)
        self._starts = array("q", [0])  # of the rows in the file, in bytes

    def __len__(self) -> int:
        return len(self._starts) - 1

    def append(self, block: Block) -> None:
        if isinstance(block, np.ndarray):
            values: np.ndarray = np.ascontiguousarray(block, self._type)
            ends: np.ndarray = self._width * np.arange(1, len(block) + 1)
        else:
            values, ends = np.empty(block.nnz, self._type), block.indptr[1:].astype(np.int64)
            values["column"], values["value"] = block.indices, block.data
        self._file.write(values.data)
        self._starts.extend(self._starts[-1] + self._type.itemsize * ends)

    def take(self, rows: np.ndarray) -> Block:
        """Return the rows at these positions."""
        data, ends = bytearray(), [0]
        for row in rows.tolist():
            self._file.seek(self._starts[row])
            data += self._file.read(self._starts[row + 1] - self._starts[row])
            ends.append(len(data) // self._type.itemsize)
        values: np.ndarray = np.frombuffer(data, self._type)
        shape = len(rows), self._width
        if self._is_sparse:
            return sparse.csr_array((values["value"].copy(), values["column"].copy(), ends), shape)
        return values.reshape(shape)
