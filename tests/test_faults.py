"""A short run of `scripts/faults`: one fault of each kind."""

import subprocess

from faulting.faults import KINDS
from faulting.run import COPIERS
from testbed.server import REPOSITORY


def test_a_cluster_keeps_its_promises_under_each_kind_of_fault(pytestconfig):
    command = [REPOSITORY / "scripts/faults", "--scratch", pytestconfig.option.scratch]
    ended = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    print(ended.stdout)
    assert ended.returncode == 0
    assert [kind for kind in KINDS if f" {kind}: node " not in ended.stdout] == []
    assert [name for name in COPIERS if f" killed {name}-copier" not in ended.stdout] == []
