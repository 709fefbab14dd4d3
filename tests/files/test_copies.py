import errno
import os
import shutil
import unicodedata
from pathlib import PureWindowsPath

import pytest

from taxokern.files._copies import copy_into, folder_names


def test_odd_names_get_folders_of_their_own_on_any_system(tmp_path):
    names = ["..", ".", "", " ", "/", "/etc", "../up", "..\\up", "C:\\a", "a/b", "a\\b", "a_b"]
    names += ["CON", "con", "nul.txt", "COM1", "Cat", "cat", "cat.", "cat ", "é", "e\u0301", "a\0"]
    names += ["é" * 300 + "1", "é" * 300 + "2", "a" * 99 + " b", "_unknown", "caf\udce9", "plain"]
    folders = folder_names(names, taken=["_unknown"])
    assert folders == folder_names(names[::-1], taken=["_unknown"])
    assert (folders["plain"], folders["a_b"]) == ("plain", "a_b")
    keys = {unicodedata.normalize("NFC", folder).lower() for folder in folders.values()}
    assert len(keys - {"_unknown"}) == len(names)
    for folder in folders.values():
        (tmp_path / folder).mkdir()
        assert PureWindowsPath(folder).parts == (folder,)
        assert folder == folder.strip(". ")
        assert folder.split(".")[0].upper() not in ("CON", "NUL", "COM1")
    assert len(list(tmp_path.iterdir())) == len(names)


@pytest.mark.parametrize("has_links", [True, False])
def test_equal_names_and_edited_copies_are_never_replaced(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    first, second, out = (tmp_path / name for name in "abc")
    for folder in first, second, out:
        folder.mkdir()
    sources = [folder / ("x" * 251 + ".jpg") for folder in (first, second)]
    for source in sources:
        source.write_text(source.parent.name)
        os.utime(source, (1e9, 1e9))
    copies = [copy_into(source, out)[0] for source in sources]
    assert [(c.read_text(), c.stat().st_mtime) for c in copies] == [("a", 1e9), ("b", 1e9)]
    assert [copy_into(source, out) for source in sources] == [(copy, False) for copy in copies]
    copies[1].write_text("edited")
    assert copy_into(sources[1], out)[1]
    assert sorted(path.read_text() for path in out.iterdir()) == ["a", "b", "edited"]
    assert sources[1].read_text() == "b"


def test_a_full_disk_leaves_no_half_copy(tmp_path, monkeypatch):
    def fill(_, draft):
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fill)
    with pytest.raises(OSError, match=r"No space.*a\.jpg"):
        copy_into(tmp_path / "in" / "a.jpg", tmp_path)
    assert not list(tmp_path.iterdir())
