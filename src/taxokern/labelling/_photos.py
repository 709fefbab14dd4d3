"""The photos below one folder: their names, and their pixels for a browser."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from taxokern._messages import count, listed
from taxokern.datasets._internal import find_images
from taxokern.exceptions import InputError
from taxokern.features._internal import read_file, read_pixels, with_pixel_range

THUMBNAIL_SIDE, LARGE_SIDE = 256, 2048


class Photos:
    """The photos that `fit` finds below `folder`, without those that a link leads out of it to.

    A photo is addressed by its row, and named by its path below the folder.
    """

    def __init__(self, folder: Path, ignore: Sequence[str] = ()) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")
        self.folder, self._real_folder = folder, folder.resolve()
        self.pixel_range: tuple[float, float] | None = None
        [found] = find_images([folder], ignore, must_match=True)
        self.files = [file for file in found if self._is_inside(file.path)]
        self.paths = [file.path for file in self.files]
        self.names = ["/".join(file.parts) for file in self.files]
        self._rows = {name: row for row, name in enumerate(self.names)}
        self.notices = []
        if outside := sorted({"/".join(file.parts) for file in found} - self._rows.keys()):
            self.notices.append(
                f"Left out {count(len(outside), 'photo')} behind links that lead out of {folder}: "
                f"{listed(outside, 3)}. Copy them in, or give the folder where they are."
            )
        if not self.files:
            raise InputError(self.notices[0])

    def __len__(self) -> int:
        return len(self.names)

    def row_of(self, name: object) -> int:
        """Return the row of the photo with exactly this name."""
        if not isinstance(name, str) or name not in self._rows:
            raise FileNotFoundError(f"{name!r} is not one of the photos.")
        return self._rows[name]

    def jpeg(self, row: int, longest_side: int) -> bytes:
        """Return the upright photo as a JPEG, shrunk to `longest_side` if it is larger."""
        path = self.paths[row]
        if not self._is_inside(path):  # it may have been replaced by a link since the start
            raise FileNotFoundError(f"{self.names[row]!r} is not one of the photos.")
        source = with_pixel_range(path, self.pixel_range)
        image = Image.fromarray(read_pixels(source, row))
        if longest_side > max(image.size):
            sides = sorted(read_file(path, lambda opened, _: opened.size))
            short, long = (max(1, round(s * min(1, longest_side / sides[1]))) for s in sides)
            size = (long, short) if image.width > image.height else (short, long)
            image = Image.fromarray(read_pixels(source, row, size))
        image.thumbnail((longest_side, longest_side))
        image.save(stream := io.BytesIO(), "JPEG", quality=88)
        return stream.getvalue()

    def _is_inside(self, path: Path) -> bool:
        try:
            return path.resolve().is_relative_to(self._real_folder)
        except (OSError, RuntimeError):  # a loop of links
            return False
