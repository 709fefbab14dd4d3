"""The model file: a zip of one JSON manifest, .npy arrays and a checksum."""

import hashlib
import io
import json
import os
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import taxokern
from taxokern._memory import size_text
from taxokern.exceptions import InputError
from taxokern.files._internal import DAMAGE, TooLargeError, atomic_write, read_array, unpacked_size
from taxokern.model.format._schema import UnknownContentError
from taxokern.model.format._values import FORMAT_VERSION, decode, encode
from taxokern.taxonomy import Taxonomy

FORMAT = "taxokern-model"

_MANIFEST = "manifest.json"
_CHECKSUM = "sha256"
_ARRAY = "arrays/{}.npy"
_PROBE_BYTES = 1 << 16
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
    with atomic_write(Path(path)) as file, ZipFile(file, "w") as archive:
        for name, data in _members(manifest, arrays):
            checksum.update(data)
            _write_member(archive, name, data)
        _write_member(archive, _CHECKSUM, checksum.hexdigest().encode())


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


def _members(manifest: dict[str, Any], arrays: list[np.ndarray]) -> Iterator[tuple[str, bytes]]:
    yield _MANIFEST, json.dumps(manifest, allow_nan=False).encode()
    for position, array in enumerate(arrays):
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        yield _ARRAY.format(position), buffer.getvalue()


def _write_member(archive: ZipFile, name: str, data: bytes) -> None:
    # Counts and indices compress well. Dense floats do not, and would only load more slowly.
    probe = memoryview(data)[len(data) // 2 :][:_PROBE_BYTES]
    compresses = len(zlib.compress(probe, 1)) < 0.8 * len(probe)
    # ZipInfo's date is fixed, so that equal models give equal files.
    method = ZIP_DEFLATED if compresses else ZIP_STORED
    archive.writestr(ZipInfo(name), data, method, compresslevel=3)


def _check_size(archive: ZipFile, path: str | os.PathLike[str], packed: int) -> None:
    size = unpacked_size(archive, path)
    if size > max(_LARGE_BYTES, _MOST_EXPANSION * packed):
        raise TooLargeError(
            f"{path} would unpack from {size_text(packed)} to {size_text(size)}, far more than "
            "a model does. Copy the file again, or fit the model again."
        )


def _read_member(archive: ZipFile, name: str) -> bytes:
    """Read a member, but no more than its declared size, which `ZipFile.read` could exceed."""
    info = archive.getinfo(name)
    if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InputError(f"{name} is neither stored nor deflated")
    with archive.open(info) as member:
        return member.read(info.file_size)


def _read(archive: ZipFile) -> BaseEstimator | Taxonomy | None:
    """Return what a model file holds, or None for a zip of another kind."""
    if _MANIFEST not in archive.namelist():
        return None
    text = _read_member(archive, _MANIFEST)
    manifest = json.loads(text)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        return None
    if manifest["format_version"] > FORMAT_VERSION:
        raise UnknownContentError(f"has format version {manifest['format_version']}")
    checksum = hashlib.sha256(text)
    members = deque(_read_member(archive, _ARRAY.format(i)) for i in range(manifest["arrays"]))
    for data in members:
        checksum.update(data)
    if _read_member(archive, _CHECKSUM) != checksum.hexdigest().encode():
        raise InputError("its checksum does not match")
    arrays = []
    while members:  # frees each member's bytes as its array appears
        data = members.popleft()
        arrays.append(read_array(io.BytesIO(data), len(data)))
    estimator = decode(manifest["estimator"], arrays, manifest["format_version"])
    if not isinstance(estimator, BaseEstimator | Taxonomy):
        raise InputError("it holds no estimator")
    return estimator
