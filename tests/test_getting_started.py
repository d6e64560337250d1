"""The commands of docs/getting-started.md work in one shell, and print what the page shows."""

import os
import re
import signal
from contextlib import suppress

from testbed.node import as_node_user, copy_binary, cores_for
from testbed.ports import lasting_ports
from testbed.server import HOST, REPOSITORY, Server

PAGE = REPOSITORY / "docs/getting-started.md"
# A block of commands, and the block of their output if one follows directly.
STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
PORTS = [*range(9092, 9096), *range(9193, 9196), *range(9644, 9648)]
PAGE_SECONDS = 120

# Stands in for `corelog`, to move its default ports. The page's own flags beat these.
STAND_IN = """#!/bin/sh
case " $* " in
  " serve "*) exec {binary} "$@" --set listeners=PLAINTEXT://{clients} --set admin.listen={admin} \\
    --set cores={core} --set journal.bytes=1048576 --set group.initial.rebalance.delay.ms=0 ;;
  *" -b "*) exec {binary} "$@" ;;
  *) exec {binary} "$@" -b {clients} ;;
esac
"""


def test_every_command_works_and_prints_what_the_page_shows(scratch, cleanup):
    moved = dict(zip(map(str, PORTS), map(str, lasting_ports(cleanup, len(PORTS))), strict=True))
    page = PAGE.read_text()
    steps = STEP.findall(re.sub(r"\b9\d{3}\b", lambda port: moved[port[0]], page))
    assert len(steps) == page.count("```sh")
    assert sum(bool(shown) for _, shown in steps) == page.count("```text") > 0

    stand_in = scratch / "bin/corelog"
    stand_in.parent.mkdir()
    addresses = {"clients": f"{HOST}:{moved['9092']}", "admin": f"{HOST}:{moved['9644']}"}
    binary = copy_binary(scratch)
    stand_in.write_text(STAND_IN.format(binary=binary, core=cores_for(1)[0], **addresses))
    stand_in.chmod(0o755)

    script = "".join(f"{{\n{commands}}} >step-{n}\n" for n, (commands, _) in enumerate(steps))
    environment = ["env", f"PATH={stand_in.parent}:{os.environ['PATH']}", "no_proxy=*"]
    command = ["setsid", *as_node_user(), *environment, "bash", "-exc", script]
    with Server(command, scratch / "shell.log") as shell:
        try:
            assert shell.wait(PAGE_SECONDS) == 0
        finally:
            for log in sorted(scratch.glob("*.log")):
                print(log.name, log.read_text(), sep="\n")
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    for n, (commands, shown) in enumerate(steps):
        if shown:
            assert (scratch / f"step-{n}").read_text() == shown, commands
