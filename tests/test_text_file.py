"""A large real text goes in with kcat and, after kill -9, comes out byte for byte."""

import hashlib
import itertools
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

from testbed.server import REPOSITORY
from testbed.units import GIB, MIB

TEXT_DIRECTORIES = [
    REPOSITORY / "docs",
    Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry/src",
    Path(sysconfig.get_path("stdlib")),
    Path("/usr/include"),
    Path("/usr/share"),
]
TEXT_SUFFIXES = {".c", ".h", ".html", ".md", ".pm", ".py", ".rs", ".rst", ".txt"}
# So that no line is longer than a record may be.
MAX_SOURCE_BYTES = MIB // 2


def sources():
    for directory in TEXT_DIRECTORIES:
        for path in directory.rglob("*"):
            is_text = path.suffix in TEXT_SUFFIXES and path.is_file() and os.access(path, os.R_OK)
            if is_text and path.stat().st_size <= MAX_SOURCE_BYTES:
                yield path


def gather_text(file):
    """Goes through this machine's sources and documents as often as it takes to reach 1 GiB."""
    for source in itertools.cycle(sources()):
        copy_lines(source, file)
        if file.tell() >= GIB:
            return


def copy_lines(source, file):
    """Leaves out empty lines, for which kcat sends no record."""
    with source.open("rb") as lines:
        file.writelines(line.rstrip(b"\n") + b"\n" for line in lines if line != b"\n")


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_gibibyte_of_text_survives_a_kill(node, scratch, pytestconfig):
    text = scratch / "text"
    with text.open("wb") as file:
        if given := pytestconfig.option.text_file:
            copy_lines(given, file)
        else:
            gather_text(file)
    assert text.stat().st_size >= GIB

    del node.settings["journal.bytes"]
    node.start()
    kcat = ["kcat", "-b", node.address, "-t", "text"]
    subprocess.run([*kcat, "-P", "-l", text], check=True)
    node.kill()
    node.start()

    # By default librdkafka pauses for a second whenever 100,000 records are waiting in it.
    no_pauses = ["-X", "queued.min.messages=10000000", "-X", "fetch.error.backoff.ms=10"]
    with subprocess.Popen([*kcat, "-C", "-e", "-q", *no_pauses], stdout=subprocess.PIPE) as reader:
        read_digest = hashlib.file_digest(reader.stdout, "sha256").hexdigest()
    assert reader.returncode == 0
    with text.open("rb") as file:
        assert read_digest == hashlib.file_digest(file, "sha256").hexdigest()
