"""What may be replaced is decided when the files take their names."""

import errno
import os

import pytest

from vble_rt.base.atomic import atomic_path, atomic_paths, remove_leftovers


def write_all(paths, replace, meanwhile):
    with atomic_paths(paths, replace) as staged:
        for file in staged.values():
            file.write_text("ours")
        meanwhile()


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_meanwhile_is_kept_and_nothing_else_changes(
    tmp_path, monkeypatch, has_links
):
    def no_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    old, new, contested = paths = [tmp_path / name for name in ("old", "new", "contested")]
    old.write_text("old")
    with pytest.raises(FileExistsError, match="contested"):
        write_all(paths, [old], lambda: contested.write_text("theirs"))
    assert {path: path.read_text() for path in tmp_path.iterdir()} == {
        old: "old",
        contested: "theirs",
    }
    write_all([old, new], [old], lambda: None)
    assert old.read_text() == new.read_text() == "ours"


def test_a_detour_through_a_new_folder_replaces_nothing(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(FileExistsError):
        write_all([tmp_path / "new/../a"], [], lambda: None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    (path := tmp_path / "a").touch()
    path.chmod(mode)
    with atomic_path(path) as file:
        file.write_text("new")
        assert file.parent.stat().st_mode & 0o077 == 0
    assert (path.stat().st_mode & 0o777, path.read_text()) == (mode, "new")


def test_a_running_write_is_no_leftover(tmp_path):
    write_all([tmp_path / "a"], [], lambda: remove_leftovers([tmp_path / "a"]))
    assert (tmp_path / "a").read_text() == "ours"
