"""The table of kernels. It is here, below the package `kernels`, because `Views` checks names."""

from dataclasses import dataclass

from taxokern._messages import listed
from taxokern.exceptions import InputError


@dataclass(frozen=True, kw_only=True)
class KernelType:
    """How a kernel is computed from a distance or a product between two rows.

    Attributes
    ----------
    histograms : bool
        Whether rows are non-negative and compared bin by bin, by the chi2 distance or their
        intersection. Otherwise they are compared by squared Euclidean distance or inner product.
    distance : bool
        Whether the kernel is ``exp(-distance / width)``. Otherwise it is the product itself.
    root : bool
        Whether it takes the square root of the distance first, as the Laplace kernel does.
    width : float
        The default width, as a multiple of the mean distance between training rows.
    automatic : bool
        Whether ``kernel="auto"`` tries it. On a tie, the one earlier in the table wins.
    """

    histograms: bool
    distance: bool
    root: bool = False
    width: float = 1
    automatic: bool = False


KERNEL_TYPES = {
    "gaussian": KernelType(histograms=False, distance=True, automatic=True),
    "chi2": KernelType(histograms=True, distance=True, automatic=True),
    "linear": KernelType(histograms=False, distance=False),
    "laplace": KernelType(histograms=False, distance=True, root=True, width=2),
    "intersection": KernelType(histograms=True, distance=False),
}
KERNELS = ("auto", *KERNEL_TYPES)
SCALES = ("auto", "none", "standard", "l1", "l2")


def needs_histograms(kernel: str) -> bool:
    """Return whether `kernel`, which may be "auto", takes non-negative rows only."""
    return kernel != "auto" and KERNEL_TYPES[kernel].histograms


def check_kernel_and_scale(view: str, kernel: str, scale: str) -> None:
    """Check that both names are known."""
    for option, value, choices in ("kernel", kernel, KERNELS), ("scale", scale, SCALES):
        if not isinstance(value, str) or value not in choices:
            rule = f"The {option} of view {view!r} must be one of {listed(choices, len(choices))}"
            raise InputError(f"{rule}; got {value!r}.", view=view, option=option)
