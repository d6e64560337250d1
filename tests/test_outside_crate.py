"""A new crate that depends on the SDK by git URL runs the README's example.

Cargo fetches the last commit, so changes that are not committed are not tested here.
"""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from testbed.server import REPOSITORY

BUILD_SECONDS = 900


@pytest.mark.timeout(BUILD_SECONDS)
def test_the_readme_example_runs_with_no_c_compiler(node, scratch):
    section = (REPOSITORY / "README.md").read_text().split("## From Rust")[1]
    commands, program = re.findall(r"```(?:sh|rust)\n(.*?)```", section, re.DOTALL)[:2]
    address = node.start().address
    crate = scratch / "outside"
    environment = {
        **os.environ,
        # Build scripts compile C with these. The linker is not chosen by them.
        "CC": "false",
        "CXX": "false",
        "CARGO_TARGET_DIR": str(REPOSITORY / "target/outside"),
        "CARGO_PROFILE_DEV_DEBUG": "false",
    }

    def run(command, directory=crate):
        return subprocess.check_output(
            command, cwd=directory, env=environment, text=True, timeout=BUILD_SECONDS
        )

    run(["cargo", "new", "--vcs", "none", crate.name], scratch)
    # The versions that the project is tested with, in place of whatever is newest today.
    shutil.copy(REPOSITORY / "Cargo.lock", crate)
    for command in commands.splitlines():
        run([REPOSITORY.as_uri() if word == "URL" else word for word in shlex.split(command)])
    assert "127.0.0.1:9092" in program
    (crate / "src/main.rs").write_text(program.replace("127.0.0.1:9092", address))

    # The second run goes on from the first one's commit.
    for offset in range(2):
        assert run(["cargo", "run"]) == f"stored in partition 0\noffset {offset}: 3 apples\n"
