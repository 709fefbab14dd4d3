"""The error that bad input raises, and the categories of taxokern's warnings."""

__all__ = ["FallbackWarning", "InputError", "InputWarning", "ReliabilityWarning"]


class InputError(ValueError):
    """The data, a file or an option cannot be used. The message gives the cause and the fix.

    Parameters
    ----------
    message : str
        If `row` is given, it completes the words ``row {row}`` in this text.
    row : int, optional
        The position of the row at fault, counted from 0.
    view : str, optional
        The name of the view at fault.
    option : str, optional
        The parameter or command-line option at fault.

    Examples
    --------
    >>> error = InputError("View 'rna' has NaN in row {row}.", row=3, view="rna")
    >>> error.row += 100
    >>> print(error)
    View 'rna' has NaN in row 103.
    """

    def __init__(
        self,
        message: str,
        *,
        row: int | None = None,
        view: str | None = None,
        option: str | None = None,
    ) -> None:
        super().__init__(message)
        self.row = None if row is None else int(row)
        self.view = view
        self.option = option

    def __str__(self) -> str:
        message = str(self.args[0])
        return message if self.row is None else message.replace("row {row}", f"row {self.row}")


class InputWarning(UserWarning):
    """Part of the input was left out, filled in, or read by a guess."""


class ReliabilityWarning(UserWarning):
    """A model or a score may be less reliable than it looks, as with few or repeated rows."""


class FallbackWarning(UserWarning):
    """The job was done another way than asked, such as on approximate kernels or with no cache."""
