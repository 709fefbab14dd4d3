"""The container that carries several feature sets through scikit-learn."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, overload

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.views._blocks import (
    Block,
    as_block,
    match_columns,
    require_same_names,
    size_in_bytes,
    to_dense,
)
from taxokern.views._kernel_types import check_kernel_and_scale

# The arguments of Views that are keyed by block, and those keyed by view.
_PER_BLOCK = ("blocks", "kernels", "scales", "absent", "columns")
_PER_VIEW = ("products", "families")
_ASYMMETRY = 0.01  # of the range of a row


class Views:
    """Named blocks of features that describe the same rows.

    Each block is one view and gets one kernel, unless it is a factor of a product.
    ``X["name"]`` is a block, and ``X[rows]`` is a `Views` of those rows. If the blocks are square
    kernels, ``X[np.ix_(rows, columns)]`` cuts each of them.

    Parameters
    ----------
    blocks : dict of str to array, sparse matrix or DataFrame of shape (n_rows, n_columns)
        Rows are paired by position. Dtypes are kept, and sparse blocks become CSR.
    kernels : dict of str to str, optional
        The kernel that suits a block: "auto", "chi2", "gaussian", "laplace", "linear" or
        "intersection". An estimator's own `kernel` overrides it.
    scales : dict of str to {"auto", "none", "standard", "l1", "l2"}, optional
        The scaling that suits a block. An estimator's own `scale` overrides it.
    products : dict of str to list of str, optional
        Views whose kernel is the product of the kernels of the listed blocks.
    families : dict of str to str, optional
        The family of a view, by which reports group it.
    absent : dict of str to bool array of shape (n_rows,), optional
        The rows that lack a block. Their values in it are ignored.
    columns : dict of str to list of str, optional
        The column names of a block. A DataFrame brings its own.
    fingerprint : str, optional
        Identifies the codebooks and backbones that made the features. `ImageFeatures` sets it,
        so that rows made with other codebooks are refused instead of giving useless answers.

    Attributes
    ----------
    blocks, kernels, scales, products, families, absent, columns : dict
        The arguments, checked. Empty where none was given.
    fingerprint : str or None

    Examples
    --------
    >>> X = Views({"colour": np.ones((5, 3)), "shape": np.eye(5)}, kernels={"colour": "chi2"})
    >>> X[:2]
    Views(2 rows; colour: 3, shape: 5)
    >>> X.select(["colour"]).rename({"colour": "hue"}).kernels
    {'hue': 'chi2'}
    """

    fingerprint: str | None = None  # for Views pickled before they had one

    def __init__(
        self,
        blocks: Mapping[str, Any],
        *,
        kernels: Mapping[str, str] | None = None,
        scales: Mapping[str, str] | None = None,
        products: Mapping[str, Sequence[str]] | None = None,
        families: Mapping[str, str] | None = None,
        absent: Mapping[str, Any] | None = None,
        columns: Mapping[str, Sequence[str]] | None = None,
        fingerprint: str | None = None,
    ) -> None:
        if not isinstance(blocks, Mapping) or not all(isinstance(name, str) for name in blocks):
            raise TypeError('Views takes a dict with text keys, such as {"colour": array}.')
        if not blocks:
            raise InputError("Views needs at least one block of features.")
        self.blocks = {name: as_block(name, values) for name, values in blocks.items()}
        self.kernels = dict(kernels or {})
        self.scales = dict(scales or {})
        self.products = {view: list(factors) for view, factors in (products or {}).items()}
        self.families = dict(families or {})
        self.absent = {name: np.asarray(mask) for name, mask in (absent or {}).items()}
        frames = {name: v.columns for name, v in blocks.items() if isinstance(v, pd.DataFrame)}
        self.columns = {
            name: [str(column) for column in labels]
            for name, labels in {**frames, **(columns or {})}.items()
        }
        self.fingerprint = fingerprint
        self._check_names()
        self._check_sizes()

    @property
    def names(self) -> list[str]:
        """The names of the blocks."""
        return list(self.blocks)

    @property
    def view_names(self) -> list[str]:
        """The names of the views, one per kernel. A product takes its first block's place."""
        views: list[str] = []
        for name in self.blocks:
            views += [view for view, parts in self.products.items() if name in parts] or [name]
        return list(dict.fromkeys(views))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and the number of columns in all blocks together.

        Square kernels share their columns, so their shape is (n_rows, n_rows). scikit-learn
        needs this to cross-validate them.
        """
        are_kernels = all(map(_is_square_kernel, self.blocks.values()))
        return len(self), len(self) if are_kernels else count_columns(self)

    def __len__(self) -> int:
        return next(iter(self.blocks.values())).shape[0]

    def __contains__(self, name: object) -> bool:
        return name in self.blocks

    def __repr__(self) -> str:
        widths = ", ".join(f"{name}: {block.shape[1]}" for name, block in self.blocks.items())
        return f"Views({len(self)} rows; {widths})"

    @overload
    def __getitem__(self, key: str) -> Block: ...
    @overload
    def __getitem__(self, key: slice | np.ndarray | list | range | tuple) -> "Views": ...
    def __getitem__(self, key: Any) -> "Block | Views":
        if isinstance(key, str):
            if key not in self.blocks:
                raise KeyError(f"There is no block {key!r}. The blocks are {listed(self.names)}.")
            return self.blocks[key]
        if isinstance(key, tuple) and [np.ndim(part) for part in key] == [2, 2]:
            return self._crossed(*key)
        rows = self._rows(key)
        return self._replace(
            blocks={name: block[rows] for name, block in self.blocks.items()},
            absent={name: mask[rows] for name, mask in self.absent.items()},
        )

    def select(self, names: Sequence[str], *, columns: Mapping[str, Any] | None = None) -> "Views":
        """Return the named views or blocks, in that order and with their hints.

        A product brings its blocks, and a block without its product becomes a view of its own.
        `columns` maps a block's name to the positions or the mask of the columns to keep.
        """
        names = [names] if isinstance(names, str) else list(names)
        require_known("select", names, list(dict.fromkeys([*self.view_names, *self.names])))
        blocks = [block for name in names for block in self.products.get(name, [name])]
        kept = {}
        for argument in _PER_BLOCK + _PER_VIEW:
            values, keys = getattr(self, argument), blocks if argument in _PER_BLOCK else names
            kept[argument] = {key: values[key] for key in keys if key in values}
        require_known("columns", columns or {}, blocks)
        for name, key in (columns or {}).items():
            try:
                positions = np.arange(self[name].shape[1])[key]
            except IndexError as error:
                message = f"columns[{name!r}] must be positions or a mask of its columns: {error}."
                raise InputError(message, view=name) from error
            kept["blocks"][name] = self[name][:, positions]
            if name in self.columns:
                kept["columns"][name] = [self.columns[name][at] for at in positions]
        return self._replace(**kept)

    def rename(self, names: Mapping[str, str]) -> "Views":
        """Return the same data and hints, with views or blocks renamed by ``{old: new}``."""
        known = list(dict.fromkeys([*self.view_names, *self.names]))
        require_known("rename", names, known)
        new = {name: names.get(name, name) for name in known}
        _require_distinct(list(new.values()))
        renamed = {
            argument: {new[name]: value for name, value in getattr(self, argument).items()}
            for argument in _PER_BLOCK + _PER_VIEW
        }
        products = {view: [new[b] for b in parts] for view, parts in renamed["products"].items()}
        return self._replace(**renamed | {"products": products})

    def to_table(self) -> np.ndarray:
        """Return all blocks side by side as a new dense array, with NaN where a row lacks one."""
        parts = []
        for name, block in self.blocks.items():
            part = to_dense(block)
            if name in self.absent and self.absent[name].any():
                part = np.where(self.absent[name][:, None], np.nan, part)
            parts.append(part)
        return np.hstack(parts)

    @staticmethod
    def join(parts: Sequence["Views"]) -> "Views":
        """Return the views of all `parts`, which describe the same rows, with their hints.

        The blocks are not copied. Different fingerprints are combined into one.
        """
        _require_distinct([name for X in parts for name in {**X.blocks, **X.products}])
        merged: dict[str, Any] = {
            argument: {name: value for X in parts for name, value in getattr(X, argument).items()}
            for argument in _PER_BLOCK + _PER_VIEW
        }
        fingerprints = {one for X in parts if X.fingerprint for one in X.fingerprint.split("+")}
        return Views(**merged, fingerprint="+".join(sorted(fingerprints)) or None)

    @staticmethod
    def concatenate(parts: Sequence["Views"]) -> "Views":
        """Return the rows of all `parts`, with the first one's hints. Columns match by name."""
        if not parts:
            raise InputError("There is nothing to concatenate: give at least one Views.")
        first = parts[0]
        for part in parts:
            require_same_names("views", part.names, first.names)
        # Two runs of k-means number their words differently, under the same names and shapes.
        fingerprints = {part.fingerprint for part in parts} - {None}
        if len(fingerprints) > 1:
            raise InputError(
                "These image features were made with different codebooks, so their rows cannot be "
                "mixed. Extract them all with one fitted ImageFeatures, or with `taxokern features "
                "--model FILE`, where FILE is the .codebooks.tk written beside the first features."
            )
        blocks, absent = {}, {}
        for name in first.names:
            pieces = [
                match_columns(name, part[name], part.columns.get(name), first.columns.get(name))
                for part in parts
            ]
            widths = sorted({piece.shape[1] for piece in pieces})
            if len(widths) > 1:
                message = f"View {name!r} must have one number of columns, not {widths}."
                raise InputError(message, view=name)
            if any(sparse.issparse(piece) for piece in pieces):
                blocks[name] = sparse.vstack([sparse.csr_array(p) for p in pieces], format="csr")
            else:
                blocks[name] = np.concatenate(pieces)
            if any(name in part.absent for part in parts):
                masks = [part.absent.get(name, np.zeros(len(part), bool)) for part in parts]
                absent[name] = np.concatenate(masks)
        return first._replace(
            blocks=blocks, absent=absent, fingerprint=next(iter(fingerprints), None)
        )

    def _replace(self, **changes: Any) -> "Views":
        arguments = {name: getattr(self, name) for name in (*_PER_BLOCK, *_PER_VIEW, "fingerprint")}
        return Views(**arguments | changes)

    def _crossed(self, rows: np.ndarray, columns: np.ndarray) -> "Views":
        """Return ``self[np.ix_(rows, columns)]``, as scikit-learn cuts kernels into folds."""
        if self.shape[0] != self.shape[1] or (np.shape(rows)[1], len(columns)) != (1, 1):
            raise TypeError("Views is indexed by rows only, or by numpy.ix_ if it holds kernels.")
        kept = dict.fromkeys(self.names, columns[0])
        return self[np.ravel(rows)].select(self.view_names, columns=kept)

    def _rows(self, key: Any) -> slice | np.ndarray:
        if isinstance(key, tuple):
            columns = key[1] if len(key) == 2 else ...
            is_whole = columns is ... or (isinstance(columns, slice) and columns == slice(None))
            if len(key) not in (1, 2) or not is_whole:
                raise TypeError('Views is indexed by rows only. For columns, use X["name"][:, j].')
            key = key[0]
        if isinstance(key, slice):
            return key
        rows = np.asarray(key)
        # Refusing a bare integer also stops NumPy from unpacking a Views as a nested list.
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "biu"):
            raise TypeError(
                "Views is not an array and cannot be iterated. Index it with a block's name, "
                "a slice, a mask or a list of rows: X[[0]] is the first row."
            )
        return np.arange(len(self))[rows] if rows.size else np.empty(0, np.intp)

    def _check_names(self) -> None:
        for argument in ("kernels", "scales", "absent", "columns"):
            require_known(argument, getattr(self, argument), self.names)
        for name in self.blocks:
            kernel, scale = self.kernels.get(name, "auto"), self.scales.get(name, "auto")
            check_kernel_and_scale(name, kernel, scale)
        for view, factors in self.products.items():
            require_known(f"Product {view!r}", factors, self.names)
            if not factors:
                raise InputError(
                    f"Product {view!r} is empty. List the blocks it multiplies.", view=view
                )
            if view in self.blocks and view not in factors:
                raise InputError(
                    f"Product {view!r} has the name of another block. Rename it.", view=view
                )
        require_known("families", self.families, self.view_names)

    def _check_sizes(self) -> None:
        counts = [block.shape[0] for block in self.blocks.values()]
        usual = max(counts, key=counts.count)
        for name, (n_rows, n_columns) in ((name, b.shape) for name, b in self.blocks.items()):
            if n_rows != usual:
                raise InputError(
                    f"View {name!r} has {n_rows} rows, but view "
                    f"{self.names[counts.index(usual)]!r} has {usual}. Give every view the same "
                    "rows in the same order, and fill a row that lacks a view with NaN.",
                    view=name,
                )
            if name in self.columns and (n_names := len(self.columns[name])) != n_columns:
                message = f"View {name!r} has {n_columns} columns, but {n_names} names."
                raise InputError(message, view=name)
        for name, mask in self.absent.items():
            if mask.dtype != bool or mask.shape != (usual,):
                raise InputError(
                    f"absent[{name!r}] must be a boolean mask of shape ({usual},), "
                    f"not {mask.dtype} of shape {mask.shape}.",
                    view=name,
                )


def count_columns(X: Views) -> int:
    """Return the number of columns in all blocks together."""
    return sum(block.shape[1] for block in X.blocks.values())


def has_no_rows(X: Any) -> bool:
    """Return whether `X` is an empty list, or a table or `Views` without a row."""
    return not X if isinstance(X, list | tuple) else getattr(X, "shape", ())[:1] == (0,)


def views_in_bytes(X: Views) -> int:
    """Return the memory of all blocks together."""
    return sum(map(size_in_bytes, X.blocks.values()))


def _is_square_kernel(block: Block) -> bool:
    """Tell a kernel from features that happen to be square: its first row is its first column."""
    if not isinstance(block, np.ndarray) or block.shape[0] != block.shape[1]:
        return False
    row, column = block[0].astype(float), block[:, 0].astype(float)
    return np.allclose(row, column, atol=_ASYMMETRY * np.nan_to_num(np.ptp(row)), equal_nan=True)


def _require_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"Two views would be named {name!r}. Leave one out, or rename it.", view=name
            )


def require_known(what: str, names: Collection[str], known: Sequence[str]) -> None:
    """Check that every one of `names` is among the `known` views."""
    unknown = [name for name in names if name not in known]
    if unknown:
        raise InputError(f"{what} names {listed(unknown)}, but the views are {listed(known)}.")
