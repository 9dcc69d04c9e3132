"""Folder runs that are repeated, stopped, killed or out of space."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from vble_rt.cli.main import main

LINE = "restore in -o out --noise 5 --steps 1"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture(autouse=True)
def _beside_a_folder_of_three(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for index, name in enumerate("abc"):
        Image.fromarray(photo[index : index + 40, :40]).save(f"in/{name}.png")


def run(extra=""):
    return main(f"{LINE} {extra}".split())


def stamps():
    return {path.name: path.stat().st_mtime_ns for path in Path("out").glob("[!.]*")}


def started(extra="", before=""):
    script = f"from vble_rt.cli.main import main\n{before}\nexit(main())"
    command = [sys.executable, "-c", script, *f"{LINE} {extra}".split()]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_a_rerun_does_only_what_is_left(capsys):
    assert run("--std out/std.npy") == 0
    first = stamps()
    Path("out/b-std.npy").unlink()
    assert run("--std out/std.npy") == 0
    assert {name for name in first if stamps()[name] != first[name]} == {"b.png", "b-std.npy"}
    assert "Skipped 2 of 3" in capsys.readouterr().out
    assert run("--force") == 0
    assert stamps()["a.png"] != first["a.png"]


@pytest.mark.parametrize("change", ["setting", "kernel", "input", "output"])
def test_a_stale_or_edited_output_is_neither_skipped_nor_replaced(capsys, change):
    np.save("psf.npy", np.eye(3))
    assert run("--blur psf.npy") == 0
    if change == "kernel":
        np.save("psf.npy", np.ones((3, 3)))
    elif change != "setting":
        Image.new("RGB", (9, 9)).save("in/b.png" if change == "input" else "out/b.png")
    before = stamps()
    assert run("--blur psf.npy" + " --seed 1" * (change == "setting")) == 1
    assert "b.png: it exists" in capsys.readouterr().err
    assert stamps() == before


def test_two_inputs_never_share_an_output(capsys):
    Image.open("in/a.png").save("in/a.bmp")
    assert run("--report report.json") == 0
    assert {"a.png-report.json", "a.bmp-report.json", "b-report.json"} <= stamps().keys()
    Path("more").mkdir()
    Image.open("in/a.png").save("more/b.png")
    assert main(["restore", "in", "more", "-o", "both"]) == 1
    assert "b.png: two outputs would share" in capsys.readouterr().err
    assert not Path("both").exists()


@posix_only
@pytest.mark.parametrize("moment", ["record", "link"])
def test_a_killed_run_is_finished_by_the_next(moment):
    # Killed while the second input's files are still hidden, or when one has its name.
    owner, calls = ("Ledger", 1) if moment == "record" else ("os", 3)
    killer = f"""
import itertools, os
from vble_rt.cli.ledger import Ledger
real, count = {owner}.{moment}, itertools.count(-{calls})
{owner}.{moment} = lambda *given: real(*given) if next(count) else os.kill(os.getpid(), 9)
"""
    with started("--std out/std.npy", killer) as process:
        assert process.wait() == -signal.SIGKILL
    first = stamps()
    assert list(Path("out").glob(".partial*"))
    assert run("--std out/std.npy") == 0
    assert stamps()["a.png"] == first["a.png"]
    assert len(stamps()) == 6
    assert not list(Path("out").glob(".partial*"))


@posix_only
def test_a_second_ctrl_c_does_not_break_off_the_cleaning_up():
    twice = """
import os, signal, time
from vble_rt.cli import restore
signal.signal(2, signal.default_int_handler)
def run(options):
    try:
        os.kill(os.getpid(), 2), time.sleep(5)
    finally:
        os.kill(os.getpid(), 2), time.sleep(0.05), open("cleaned", "w").close()
restore.run = run
"""
    with started("", twice) as process:
        assert (process.wait(), process.stderr.read()) == (130, "")
    assert Path("cleaned").exists()


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_leaves_no_partial_file(stop):
    with started(
        "--samples 1000", "import signal; signal.signal(2, signal.default_int_handler)"
    ) as process:
        while process.poll() is None and not list(Path("out").glob(".partial*")):
            time.sleep(0.01)
        process.send_signal(stop)
        assert (process.wait(), process.stderr.read()) == (130, "")
    assert not list(Path("out").iterdir())


@posix_only
@pytest.mark.parametrize("std", ["std.npy", "std.tif"])
def test_a_full_disk_names_the_file_and_keeps_the_old_ones(std):
    assert run() == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))"
    with started(f"--force --seed 1 --std out/{std}", limit) as process:
        messages = process.stderr.read().splitlines()
        assert process.wait() == 1
    assert messages[0].startswith(f"vble-rt: out/a-{std}: ")
    assert messages[3:] == ["vble-rt: 3 of 3 files failed"]
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_folder_run_takes_all_it_can_read_and_counts_the_rest(capsys):
    for name, format in ("d.jfif", "JPEG"), ("e.ppm", "PPM"), ("a.tga", "TGA"):
        Image.open("in/a.png").save(f"in/{name}", format)
    Image.open("in/a.png").save("in/f.webp", save_all=True, append_images=[Image.open("in/b.png")])
    Path("in/old.png").mkdir()
    Path("in/clip.mp4").touch()
    np.save("in/psf.npy", np.ones((1, 1)))
    assert run("--blur in/psf.npy") == 0
    assert stamps().keys() == {"a.png", "a.tga.png", "b.png", "c.png", "d.jfif", "e.png", "f.tif"}
    assert "Passed over 1 of no supported format: clip.mp4" in capsys.readouterr().out


@pytest.mark.parametrize(("source", "output"), [("in/a.png", "s1.5/"), ("in", "s1.5")])
def test_a_folder_may_have_a_dot_in_its_name(source, output):
    assert main(["restore", source, "-o", output, "--noise", "5", "--steps", "1"]) == 0
    assert Path("s1.5/a.png").is_file()


@posix_only
@pytest.mark.parametrize("output", ["new/../in", "link", "link/../in/"])
def test_no_spelling_of_the_inputs_folder_is_an_output(capsys, output):
    Path("link").symlink_to("in")
    assert run(f"--force -o {output}") == 1
    assert "never overwritten" in capsys.readouterr().err


def test_a_damaged_ledger_is_an_empty_one():
    Path("out").mkdir()
    Path("out/.vble-rt.jsonl").write_bytes(b"[" * 100000 + b"\n\xff\n7\n[[]]")
    assert run() == 0
