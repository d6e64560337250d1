"""`scripts/package` makes a .deb whose unit runs a node, and `cargo install` gives one too.

Nothing is installed on this machine. No systemd runs the unit: the tests run its command, and hold
what the node does against what the unit allows.
"""

import gzip
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from commands import CommandLine, numbers
from testbed.node import USER, Node, as_node_user, scratch_directory
from testbed.ports import lasting_ports
from testbed.server import HOST, REPOSITORY, Server
from testbed.waiting import DEADLINE_SECONDS, wait_for

UNIT = "usr/lib/systemd/system/corelog.service"
SETTINGS = "etc/corelog/server.properties"
BUILD_SECONDS = 3600


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def package(session_scratch):
    with scratch_directory(session_scratch) as directory:
        script = REPOSITORY / "scripts/package"
        yield Path(output(script, "--output", directory, "--compression", "none").strip())


@pytest.fixture(scope="module")
def root(package):
    """The package's files, owned by the node's user."""
    output(*as_node_user(), "dpkg-deb", "--extract", package, package.parent / "root")
    return package.parent / "root"


def unit_values(root, key):
    return re.findall(rf"^{key}=(.*)$", (root / UNIT).read_text(), re.MULTILINE)


def unit_command(root):
    [command] = unit_values(root, "ExecStart")
    return [f"{root}{word}" if word.startswith("/") else word for word in shlex.split(command)]


def allowed_calls(root):
    groups = {}
    for line in output("systemd-analyze", "syscall-filter").splitlines():
        if line.startswith("@"):
            members = groups[line] = []
        elif re.fullmatch(r" +@?[\w-]+", line):
            members.append(line.strip())

    def expand(names):
        return set().union(*(expand(groups[it]) if it[0] == "@" else {it} for it in names))

    allowed = set()
    for value in unit_values(root, "SystemCallFilter"):
        calls = expand(value.removeprefix("~").split())
        allowed = allowed - calls if value.startswith("~") else allowed | calls
    return allowed


class Service:
    """The unit's command with the packaged settings, but for its ports and its directory."""

    def __init__(self, stack, root, directory):
        self.clients, self.admin, self.peers = (f"{HOST}:{it}" for it in lasting_ports(stack, 3))
        self.notices = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.notices.bind(str(directory / "notify"))
        self.notices.settimeout(DEADLINE_SECONDS)
        (directory / "notify").chmod(0o666)
        self._stack, self._root, self._directory = stack, root, directory

    def start(self, *flags, wrapper=()):
        command = [
            *(*as_node_user(), "env", f"NOTIFY_SOCKET={self._directory / 'notify'}", *wrapper),
            *unit_command(self._root),
            *("--data-dir", str(self._directory / "data"), "--set", "journal.bytes=1048576"),
            # With a login, so that its threads run too.
            *("--listen", f"PLAINTEXT://{self.clients},SASL_PLAINTEXT://{HOST}:0"),
            *("--admin-listen", self.admin, "--peer-listen", self.peers, *flags),
        ]
        server = self._stack.enter_context(Server(command, self._directory / "node.log"))
        self._stack.callback(lambda: print(server.log()))
        return server

    def probe(self, name):
        url = f"http://{self.admin}/health/{name}"
        with build_opener(ProxyHandler({})).open(url, timeout=DEADLINE_SECONDS) as response:
            return response.status


def test_the_package_has_both_programs_and_their_help(package, root):
    assert "libc6 (>= " in output("dpkg-deb", "--field", package, "Depends")
    version = output("dpkg-deb", "--field", package, "Version").replace("~", "-")
    for program in ["corelog", "corelog-bench"]:
        assert output(root / "usr/bin" / program, "--version") == f"{program} {version}"

    share = root / "usr/share"
    for page, words in [
        ("corelog", "corelog-serve(1)"),
        ("corelog-serve", "--voters"),
        ("corelog-topic-create", "--command-config"),
        ("corelog-bench", "--rate"),
    ]:
        shown = subprocess.run(
            ["man", "--warnings", "--local-file", share / f"man/man1/{page}.1.gz"],
            env={"PATH": os.environ["PATH"], "MANWIDTH": "1000"},
            capture_output=True,
            text=True,
        )
        assert (words in shown.stdout, shown.stderr) == (True, ""), page
    completions = (share / "bash-completion/completions/corelog").read_text()
    assert ("decommission" in completions, "manual" in completions) == (True, False)
    for name in ["docs/install.md", "docs/settings.md", "tuning/latency.toml"]:
        assert (share / "doc/corelog" / name).read_bytes() == (REPOSITORY / name).read_bytes()
    licenses = gzip.decompress((share / "doc/corelog/crate-licenses.gz").read_bytes()).decode()
    crates = set(re.findall(r"^===== (\S+) \S+: \S", licenses, re.MULTILINE))
    assert crates >= {"glommio-ng", "aws-lc-sys", "zstd-sys"}
    assert not crates & {"corelog-wire", "proptest", "cc", "serde_derive"}
    assert "----- zstd/LICENSE\n\nBSD License" in licenses


def test_systemd_accepts_the_unit_and_the_settings_use_its_directory(root, scratch):
    unit = scratch / "corelog.service"
    unit.write_text((root / UNIT).read_text().replace("ExecStart=", f"ExecStart={root}"))
    said = output("systemd-analyze", "verify", "--man=no", unit, stderr=subprocess.STDOUT)
    # It only warns of a wrong line, and it may also find fault with this machine's units.
    assert "corelog" not in said
    [state] = unit_values(root, "StateDirectory")
    assert f"\nlog.dirs=/var/lib/{state}\n" in (root / SETTINGS).read_text()


def test_the_units_command_says_when_it_serves_and_makes_only_allowed_calls(root, scratch, cleanup):
    service, trace = Service(cleanup, root, scratch), scratch / "trace"
    server = service.start(wrapper=["strace", "-D", "-f", f"--output={trace}"])
    assert service.notices.recv(100) == b"READY=1\n"
    assert f"listener PLAINTEXT is at {service.clients}" in server.log()
    corelog = CommandLine(root / "usr/bin/corelog", service.clients)
    topic = corelog.new_topic(lines=10)
    assert corelog("consume", topic, "-e") == numbers(0, 10)
    corelog("topic", "delete", topic)
    assert service.probe("live") == 200
    server.send(signal.SIGTERM)
    assert service.notices.recv(100) == b"STOPPING=1\n"
    assert server.wait() == 0

    last_line = re.compile(rf"^{server.pid} +\+\+\+ exited", re.MULTILINE)
    text = wait_for("strace to finish", lambda: last_line.search(trace.read_text())).string
    calls = set(re.findall(r"^\d+ +(\w+)\(", text, re.MULTILINE))
    assert calls >= {"io_uring_enter", "sched_setaffinity", "setpriority"}
    assert calls - allowed_calls(root) == set()
    [families] = unit_values(root, "RestrictAddressFamilies")
    assert set(re.findall(r" socket\((\w+)", text)) <= set(families.split())


def test_a_node_without_a_quorum_is_not_ready_and_is_given_time(root, scratch, cleanup):
    service, [absent] = Service(cleanup, root, scratch), lasting_ports(cleanup, 1)
    with socket.create_server((HOST, absent)) as other:
        server = service.start("--voters", f"1@{service.peers},2@{HOST}:{absent}")
        other.settimeout(DEADLINE_SECONDS)
        other.accept()[0].close()
    server.send(signal.SIGTERM)
    assert server.wait() == 0
    service.notices.sendto(b"the end", service.notices.getsockname())
    assert service.notices.recv(100) in (b"STOPPING=1\n", b"the end")
    assert unit_values(root, "TimeoutStartSec") == ["infinity"]


LIFE_OF_THE_PACKAGE = """
mkdir -p etc var/lib/dpkg
dpkg="dpkg --root=$PWD --log=log --force-script-chrootless --force-depends --force-unsafe-io"
settings=etc/corelog/server.properties

$dpkg --install "$0"
grep ^corelog: etc/passwd
gid=$(grep ^corelog: etc/group | cut -d: -f3)
test "$(stat --format='%a %u %g' $settings)" = "640 0 $gid"
test ! -e etc/systemd/system/multi-user.target.wants

echo broker.rack=mine >>$settings
mkdir var/lib/corelog
touch var/lib/corelog/identity
$dpkg --install "$0"
$dpkg --remove corelog
test ! -e usr/bin/corelog
grep mine $settings
test "$(stat --format='%a %u %g' $settings)" = "640 0 $gid"

$dpkg --purge corelog
test ! -e $settings
test -e var/lib/corelog/identity
grep ^corelog: etc/passwd
"""


def test_settings_are_private_and_outlast_an_upgrade_and_data_outlasts_a_purge(package, scratch):
    command = [*as_node_user(), "fakeroot", "sh", "-exc", LIFE_OF_THE_PACKAGE, package]
    subprocess.run(command, cwd=scratch, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, check=True)


@pytest.mark.long
@pytest.mark.timeout(BUILD_SECONDS)
def test_cargo_installs_both_programs_from_the_last_commit(scratch):
    origin, home = scratch / "origin.git", scratch / "cargo"
    output("git", "clone", "--quiet", "--bare", "--no-hardlinks", REPOSITORY, origin)
    output("chown", "-R", str(USER.pw_uid), origin)
    rust = Path(output("rustc", "--print", "sysroot").strip())
    if subprocess.call([*as_node_user(), "test", "-x", rust / "bin/cargo"]) != 0:
        # It is in root's home.
        rust = shutil.copytree(rust, scratch / "rust", ignore=shutil.ignore_patterns("doc"))
    environment = {
        **{name: value for name, value in os.environ.items() if name != "CARGO_TARGET_DIR"},
        "HOME": str(scratch),
        "CARGO_HOME": str(home),
        "PATH": f"{rust / 'bin'}:/usr/local/bin:/usr/bin:/bin",
    }
    page = (REPOSITORY / "docs/install.md").read_text()
    [command] = re.findall(r"^cargo install .*", page, re.MULTILINE)
    words = [origin.as_uri() if word == "URL" else word for word in command.split()]
    output(*as_node_user(), *words, cwd=scratch, env=environment)

    with Node(home / "bin/corelog", scratch, {}) as node:
        corelog = CommandLine(node.binary, node.start().address)
        assert corelog("consume", corelog.new_topic(lines=10), "-e") == numbers(0, 10)
        load = ["run", "-b", node.address, "--rate", "1000", "--warm-up", "1s", "--duration", "1s"]
        output(*as_node_user(), home / "bin/corelog-bench", *load, cwd=scratch)
