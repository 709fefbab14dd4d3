"""The model file: a zip of one JSON manifest, .npy arrays and a checksum."""

import hashlib
import io
import json
import math
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import taxokern
from taxokern._memory import size_text
from taxokern.exceptions import InputError
from taxokern.files._internal import (
    DAMAGE,
    TooLargeError,
    atomic_write,
    read_array,
    read_header,
    unpacked_size,
)
from taxokern.model.format._schema import UnknownContentError
from taxokern.model.format._values import FORMAT_VERSION, decode, encode
from taxokern.taxonomy import Taxonomy

FORMAT = "taxokern-model"

_MANIFEST = "manifest.json"
_CHECKSUM = "sha256"
_ARRAY = "arrays/{}.npy"
_PROBE_BYTES, _CHUNK_BYTES, _HEADER_BYTES = 1 << 16, 1 << 20, 1 << 14
# Real models compress by a small factor. A large file that compresses this much is not one.
_LARGE_BYTES, _MOST_EXPANSION = 10**9, 200
# What zipfile, json, numpy and `decode` raise on bytes that `save` did not write.
_DAMAGE = (*DAMAGE, ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError)


def save(estimator: BaseEstimator | Taxonomy, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, without pickle.

    A file already at `path` is replaced only once the new one is complete.

    Parameters
    ----------
    estimator : estimator
        Any fitted taxokern estimator, a scikit-learn `Pipeline` of them, or a `Taxonomy`.
    path : str or path
        The file to write, by convention `*.tk`.
    """
    if not isinstance(estimator, BaseEstimator | Taxonomy):
        raise TypeError(
            f"save(estimator, path) takes a fitted estimator first, not {type(estimator).__name__}."
        )
    arrays: list[np.ndarray] = []
    content = encode(estimator, arrays)
    if isinstance(estimator, BaseEstimator):
        _check_fitted(estimator)
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": taxokern.__version__,
        "arrays": len(arrays),
        "estimator": content,
    }
    checksum = hashlib.sha256()
    with atomic_write(Path(path)) as file, ZipFile(file, "w", compresslevel=3) as archive:
        for name, parts in _members(manifest, arrays):
            _write_member(archive, name, parts)
            for part in parts:
                checksum.update(part)
        _write_member(archive, _CHECKSUM, [checksum.hexdigest().encode()])


def load(path: str | os.PathLike[str]) -> Any:
    """Read the estimator that `save` or `taxokern fit` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        A model file.

    Returns
    -------
    estimator
        Of the class that was saved: a `Model` if the file came from `taxokern fit`.

    Raises
    ------
    ValueError
        If the file is not a model file, is damaged or too large, or needs a newer taxokern.
    """
    with Path(path).open("rb") as file:
        try:
            if file.read(2) == b"PK":
                with ZipFile(file) as archive:
                    _check_size(archive, path, os.fstat(file.fileno()).st_size)
                    if (estimator := _read(archive)) is not None:
                        return estimator
        except TooLargeError:
            raise
        except UnknownContentError as error:
            message = f"{path} {error}, which taxokern {taxokern.__version__} cannot read."
            raise InputError(f"{message} Upgrade taxokern.") from None
        except _DAMAGE as error:
            raise InputError(
                f"{path} is damaged, cut short or altered ({error}). "
                "Copy the file again, or fit the model again."
            ) from error
    raise InputError(
        f"{path} is not a taxokern model file. Give a file written by `taxokern fit` or `save`."
    )


def _check_fitted(estimator: Any) -> None:
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            if isinstance(step, BaseEstimator):
                _check_fitted(step)
    else:
        check_is_fitted(estimator, msg="This %(name)s is not fitted. Call fit before save.")


def _members(manifest: dict[str, Any], arrays: list[np.ndarray]) -> Iterator[tuple[str, list[Any]]]:
    """Yield each member's name and bytes. A contiguous array is not copied."""
    yield _MANIFEST, [json.dumps(manifest, allow_nan=False).encode()]
    for position, array in enumerate(arrays):
        header, fields = io.BytesIO(), np.lib.format.header_data_from_array_1_0(array)
        np.lib.format.write_array_header_1_0(header, fields)
        values = array.ravel("F" if fields["fortran_order"] else "C")
        yield _ARRAY.format(position), [header.getvalue(), values.view(np.uint8).data]


def _write_member(archive: ZipFile, name: str, parts: list[Any]) -> None:
    # Counts and indices compress well. Dense floats do not, and would only load more slowly.
    probe = parts[-1][len(parts[-1]) // 2 :][:_PROBE_BYTES]
    compresses = len(zlib.compress(probe, 1)) < 0.8 * len(probe)
    archive.compression = ZIP_DEFLATED if compresses else ZIP_STORED
    # The member's date is fixed, so that equal models give equal files.
    with archive.open(name, "w", force_zip64=len(parts[-1]) > _LARGE_BYTES) as member:
        for part in parts:
            for start in range(0, len(part), _CHUNK_BYTES):
                member.write(part[start : start + _CHUNK_BYTES])


def _check_size(archive: ZipFile, path: str | os.PathLike[str], packed: int) -> None:
    size = unpacked_size(archive, path)
    if size > max(_LARGE_BYTES, _MOST_EXPANSION * packed):
        raise TooLargeError(
            f"{path} would unpack from {size_text(packed)} to {size_text(size)}, far more than "
            "a model does. Copy the file again, or fit the model again."
        )


def _read_member(archive: ZipFile, name: str) -> np.ndarray:
    """Read a member, but no more than its declared size, which `ZipFile.read` could exceed."""
    info = archive.getinfo(name)
    if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InputError(f"{name} is neither stored nor deflated")
    data, size = np.empty(info.file_size, np.uint8), 0
    with archive.open(info) as member:
        while chunk := member.read(min(_CHUNK_BYTES, len(data) - size)):
            data.data[size : size + len(chunk)] = chunk
            size += len(chunk)
    return data[:size]


def _as_array(data: np.ndarray) -> np.ndarray:
    """Return the .npy array in these bytes, without copying it. Pickled objects are refused."""
    start = io.BytesIO(data[:_HEADER_BYTES].tobytes())
    shape, by_column, dtype = read_header(start)
    if dtype.hasobject or math.prod(shape) * max(dtype.itemsize, 1) > len(data):
        return read_array(io.BytesIO(data.tobytes()), len(data))  # It says what is wrong.
    values = np.frombuffer(data.data, dtype, math.prod(shape), start.tell())
    return values.reshape(shape, order="F" if by_column else "C")


def _read(archive: ZipFile) -> BaseEstimator | Taxonomy | None:
    """Return what a model file holds, or None for a zip of another kind."""
    if _MANIFEST not in archive.namelist():
        return None
    text = _read_member(archive, _MANIFEST).tobytes()
    manifest = json.loads(text)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        return None
    if manifest["format_version"] > FORMAT_VERSION:
        raise UnknownContentError(f"has format version {manifest['format_version']}")
    checksum = hashlib.sha256(text)
    members = [_read_member(archive, _ARRAY.format(i)) for i in range(manifest["arrays"])]
    for data in members:
        checksum.update(data.data)
    if _read_member(archive, _CHECKSUM).tobytes() != checksum.hexdigest().encode():
        raise InputError("its checksum does not match")
    arrays = list(map(_as_array, members))
    estimator = decode(manifest["estimator"], arrays, manifest["format_version"])
    if not isinstance(estimator, BaseEstimator | Taxonomy):
        raise InputError("it holds no estimator")
    return estimator
