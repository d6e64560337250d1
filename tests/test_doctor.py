"""`corelog doctor` checks and measures without a trace, and what it applies can be undone.

Only fake hosts are ever changed.
"""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fake_hosts import BOOT_ID, CPUS, HUGE_PAGES, LIMITS, two_socket_server, virtual_machine
from testbed import mounts
from testbed.node import as_node_user, scratch_directory
from testbed.waiting import DEADLINE_SECONDS

UNTUNED = 3
FIGURES = ["sync_p50_us", "sync_p99_us", "write_megabytes_per_second", "read_megabytes_per_second"]
SCHEDULER = "sys/block/nvme0n1/queue/scheduler"
SWAPPINESS = "proc/sys/vm/swappiness"


class Doctor:
    def __init__(self, binary):
        self.binary = binary

    def run(self, *arguments, codes, wrapper=()):
        assert "--root" in arguments or not {"--apply", "--undo"} & set(arguments)
        command = [*wrapper, *as_node_user(), self.binary, "doctor", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        assert done.returncode in codes, (done.stdout, done.stderr)
        return done

    def on(self, host, *flags, code=0, wrapper=()):
        where = ["--root", host.root, "--data-dir", host.mount_point / "not/yet"]
        return self.run(*where, *flags, codes=[code], wrapper=wrapper)

    def check(self, host, *flags, code=UNTUNED):
        return json.loads(self.on(host, "--measure", "never", "--json", *flags, code=code).stdout)

    def results(self, host, *flags, code=0):
        knobs = json.loads(self.on(host, "--json", *flags, code=code).stdout)["knobs"]
        return {knob["knob"].lstrip("/"): knob["status"] for knob in knobs}

    def here(self, data_dir, *flags, codes=(0, UNTUNED)):
        return json.loads(self.run("--data-dir", data_dir, "--json", *flags, codes=codes).stdout)


@pytest.fixture(scope="module")
def doctor(corelog_binary):
    return Doctor(corelog_binary)


@pytest.fixture
def root():
    """In memory, where hundreds of small files are quick to make and remove."""
    with scratch_directory(Path("/dev/shm")) as directory:
        yield directory


@pytest.fixture
def server(root, scratch):
    return two_socket_server(root, scratch)


@pytest.fixture
def machine(root, scratch):
    return virtual_machine(root, scratch)


def items(report, status):
    return {finding["item"] for finding in report["findings"] if finding["status"] == status}


def column(report, item, name):
    return [finding[name] for finding in report["findings"] if finding["item"] == item]


def test_a_check_of_a_server_names_what_to_change_and_changes_nothing(doctor, server):
    before = server.values()
    report = doctor.check(server)
    assert (report["cores"], report["mount"]) == ("0-15", str(server.mount_point))
    assert report["disks"] == ["nvme0n1", "nvme1n1"]
    assert items(report, "change") == {
        *("pipe-pages", "governor", "huge-pages", "swappiness", "numa-balancing"),
        *("disk-scheduler", "disk-completions", "network-interrupts"),
        *("send-queues", "receive-buffers", "send-buffers", "slow-start"),
    }
    assert items(report, "advice") == {
        *("io-uring-users", "locked-memory", "discard", "access-times", "xfs-log-buffers"),
        "irqbalance",
    }
    assert items(report, "unknown") == {"direct-io", "sync-time", "sync-honesty"}
    assert column(report, "disk-scheduler", "found") == ["mq-deadline", "none"]
    assert column(report, "write-cache", "found") == ["write back with FUA"] * 2
    assert column(report, "pipe-pages", "wanted") == [str(17 * 4096)]

    text = doctor.on(server, "--measure", "never", code=UNTUNED).stdout
    assert re.search(r"^governor +change +performance +powersave \(16 of 16\)$", text, re.M)
    assert "\ngovernor (effect not measured)\n" in text
    assert "and 12 more" in text
    assert f"echo none > {server.root / SCHEDULER}\n" in text
    assert "fstrim" in text
    assert server.values() == before
    assert not list(server.mount_point.iterdir())
    assert not (server.root / "var").exists()


@pytest.mark.parametrize(
    ("profile", "cores", "status"),
    [
        ("throughput", "0-7", "advice"),
        ("throughput", "6-9", "ok"),
        ("latency", "6-9", "advice"),
        ("latency", "8-9", "ok"),
    ],
)
def test_shards_are_wanted_near_the_disk(doctor, server, profile, cores, status):
    report = doctor.check(server, "--profile", profile, "--cores", cores)
    assert column(report, "numa-cores", "status") == [status]


def test_apply_sets_the_nodes_own_knobs_and_undo_puts_all_back(doctor, server, scratch):
    before = server.values()
    config = scratch / "server.properties"
    config.write_bytes(b"\xef\xbb\xbfcores=10-13\r\n")
    flags = ["--profile", "latency", "--config", config]
    assert set(doctor.results(server, "--apply", *flags).values()) == {"set"}

    for cpu in range(16):
        is_shard = 10 <= cpu <= 13
        governor = server.value(f"{CPUS}/cpu{cpu}/cpufreq/scaling_governor")
        assert governor == ("performance" if is_shard else "powersave")
        states = [server.value(f"{CPUS}/cpu{cpu}/cpuidle/state{n}/disable") for n in range(3)]
        assert states == ["0", "0", str(int(is_shard))]
    interrupts = [server.value(f"proc/irq/{n}/smp_affinity_list") for n in (98, 99, 100, 101, 108)]
    assert interrupts == ["8", "9", "14", "15", "0-15"]
    assert server.value("sys/class/net/ens1f0/queues/tx-1/xps_cpus") == "00000800"
    assert server.value("proc/sys/net/ipv4/tcp_wmem") == "4096 16384 16777216"
    assert server.value(SCHEDULER) == "none"
    assert server.value("sys/block/nvme2n1/queue/scheduler") == "bfq"
    assert server.value("proc/sys/kernel/io_uring_disabled") == "1"
    after = doctor.check(server, *flags)
    assert not items(after, "change")
    assert "nvme-sleep" in items(after, "advice")
    assert not doctor.results(server, "--apply", *flags)

    assert set(doctor.results(server, "--undo").values()) == {"set"}
    assert server.values() == before
    assert not list(server.undo_file.parent.iterdir())
    assert "there is no" in doctor.on(server, "--undo").stderr


def test_a_second_apply_keeps_the_first_values(doctor, server):
    before = server.values()
    first = doctor.results(server, "--apply", "--cores", "8-11")
    second = doctor.results(server, "--apply", "--cores", "2-11", "--profile", "latency")
    assert "proc/irq/98/smp_affinity_list" in first.keys() & second.keys()
    doctor.on(server, "--undo")
    assert server.values() == before


def test_applies_at_the_same_time_lose_no_value(doctor, server):
    before = server.values()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda cpu: doctor.on(server, "--apply", "--cores", f"{cpu}"), range(8, 11)))
    doctor.on(server, "--undo")
    assert server.values() == before


def test_a_virtual_machine_lacks_much_and_can_be_tuned_to_a_clean_exit(doctor, machine):
    machine.put("proc/sys/fs/pipe-user-pages-soft", 0)
    machine.put("proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t33554432")
    report = doctor.check(machine, "--profile", "latency")
    assert report["disks"] == ["vda"]
    assert items(report, "absent") == {
        *("io-uring-users", "governor", "idle-states", "swappiness", "nvme-sleep", "send-queues"),
        *("numa-balancing", "numa-reclaim", "numa-cores", "xfs-log-buffers"),
    }
    assert set(doctor.results(machine, "--apply", "--profile", "latency")) == {
        *(f"sys/block/vda/queue/{name}" for name in ("scheduler", "rq_affinity")),
        *(f"proc/irq/{irq}/smp_affinity_list" for irq in (38, 39)),
        *("proc/sys/net/ipv4/tcp_wmem", "proc/sys/net/ipv4/tcp_slow_start_after_idle"),
        f"{HUGE_PAGES}/defrag",
    }
    doctor.check(machine, "--profile", "latency", code=0)

    machine.put("proc/self/limits", LIMITS.format(files=4096, locked="unlimited"))
    assert items(doctor.check(machine), "advice") == {"open-files"}
    machine.mount("4001:1", "rw,noatime", "ext4 /dev/vda1 rw,nobarrier")
    assert items(doctor.check(machine, code=1), "fail") == {"barriers"}


def test_other_storage_is_found_or_said_to_be_missing(doctor, machine):
    machine.disk("sys/devices/pci0000:00/ata1/block/sda", "4005:0", rotational=1, scheduler="[bfq]")
    machine.mount("0:4000", "rw", "btrfs /dev/sda rw")
    report = doctor.check(machine)
    assert report["disks"] == ["sda"]
    assert "disk-scheduler" in items(report, "absent")
    machine.mount("0:4000", "rw", "nfs4 filer:/logs rw")
    report = doctor.check(machine)
    assert report["disks"] == []
    assert "file-system" in items(report, "advice")
    assert column(report, "disk-scheduler", "found") == ["there is no disk under this nfs4"]


def test_what_cannot_be_read_is_named_and_left_alone(doctor, server):
    (server.root / SCHEDULER).chmod(0o200)
    server.put(SWAPPINESS, "much")
    (server.root / "proc/1/comm").unlink()
    report = doctor.check(server)
    assert {"disk-scheduler", "swappiness", "irqbalance"} <= items(report, "unknown")
    assert f"cannot read /{SCHEDULER}: Permission" in column(report, "disk-scheduler", "found")[0]
    assert not {SCHEDULER, SWAPPINESS} & doctor.results(server, "--apply").keys()


def test_a_knob_that_fails_stops_no_other_in_either_direction(doctor, server):
    before = server.values()
    (server.root / SWAPPINESS).chmod(0o444)
    results = doctor.results(server, "--apply", code=1)
    assert results.pop(SWAPPINESS) == "failed"
    assert set(results.values()) == {"set"}
    assert SWAPPINESS not in server.undo_file.read_text()

    (server.root / SCHEDULER).chmod(0o444)
    shutil.rmtree(server.root / "proc/irq/99")
    del before[server.root / "proc/irq/99/smp_affinity_list"]
    results = doctor.results(server, "--undo", code=1)
    assert (results[SCHEDULER], results["proc/irq/99/smp_affinity_list"]) == ("failed", "gone")
    (server.root / SCHEDULER).chmod(0o644)
    assert doctor.results(server, "--undo") == {SCHEDULER: "set"}
    assert server.values() == before


def test_the_undo_file_is_synced_before_any_knob_and_covers_a_kill(doctor, server, scratch):
    before = server.values()
    trace = scratch / "trace"
    strace = ["strace", "-y", "-o", trace, "-e", "trace=write,fsync,/^rename"]
    doctor.on(server, "--apply", code=-9, wrapper=[*strace, "-e", "inject=write:signal=9:when=6"])
    calls = re.findall(r"^(write|fsync|rename).*?[<\"]/[^>\"]*/(.*?)[>\"]", trace.read_text(), re.M)
    first_knob = calls.index(("write", "pipe-user-pages-soft"))
    assert [call for call, _ in calls[first_knob - 4 : first_knob]] == [
        *("write", "fsync", "rename", "fsync")
    ]
    assert calls[first_knob - 3][1] == "undo.json.new"
    assert calls[first_knob - 1][1] == "corelog-doctor"
    assert server.values() != before
    assert server.value(SWAPPINESS) == "60"
    doctor.on(server, "--undo")
    assert server.values() == before


def test_without_an_undo_file_nothing_is_applied(doctor, server, scratch):
    before = server.values()
    (scratch / "closed").mkdir(0o555)
    done = doctor.on(server, "--apply", "--undo-file", scratch / "closed/undo.json", code=1)
    assert "cannot use the undo file" in done.stderr
    assert server.values() == before


@pytest.mark.parametrize("action", ["--undo", "--apply"])
def test_values_from_before_a_reboot_are_never_written(doctor, server, action):
    doctor.on(server, "--apply")
    server.put(BOOT_ID, "another")
    server.put(SWAPPINESS, 30)
    rebooted = server.values()
    assert "before a reboot" in doctor.on(server, action).stderr
    doctor.on(server, "--undo")
    assert server.values() == rebooted
    assert not server.undo_file.exists()


def test_a_doubtful_undo_file_is_refused_whole(doctor, server):
    before = server.values()
    doctor.on(server, "--apply")
    applied, good = server.values(), server.undo_file.read_text()
    for text, cause in [
        (good.replace(SWAPPINESS, "proc/sys/kernel/io_uring_disabled"), "not a knob"),
        (good.replace("block/nvme0n1", "block/.."), "not a knob"),
        (good.replace('"60"', r'"60\n1"'), "not one that a knob has"),
        (good.replace('"format": 1', '"format": 2'), "format 2"),
        (good[:-20], "not what --apply writes"),
        ("", "not what --apply writes"),
    ]:
        server.undo_file.write_text(text)
        for action in ("--undo", "--apply"):
            assert cause in doctor.on(server, action, code=1).stderr
        assert server.undo_file.read_text() == text
    server.undo_file.write_text("\ufeff" + good, newline="\r\n")
    server.undo_file.chmod(0o666)
    assert "another user may write" in doctor.on(server, "--undo", code=1).stderr
    assert server.values() == applied
    server.undo_file.chmod(0o644)
    doctor.on(server, "--undo")
    assert server.values() == before


def test_a_link_out_of_the_root_is_not_written_through(doctor, server, scratch):
    outside = scratch / "outside"
    outside.write_text("60\n")
    outside.chmod(0o666)
    (server.root / SWAPPINESS).unlink()
    (server.root / SWAPPINESS).symlink_to(outside)
    assert doctor.results(server, "--apply", code=1)[SWAPPINESS] == "failed"
    assert outside.read_text() == "60\n"


def test_bad_arguments_are_named(doctor, machine, scratch):
    assert "the host has 0-1" in doctor.on(machine, "--cores", "1-2", code=1).stderr
    assert "cannot be used with" in doctor.on(machine, "--apply", "--undo", code=2).stderr
    assert "latency" in doctor.on(machine, "--profile", "fast", code=2).stderr
    assert "`proc` and `sys`" in doctor.run("--root", scratch, codes=[1]).stderr
    assert "not a directory" in doctor.run("--data-dir", doctor.binary, codes=[1]).stderr


def test_the_disk_of_a_running_node_is_measured_only_on_request(doctor, machine, node):
    node.data_dir = machine.mount_point
    node.start()
    report = doctor.here(node.data_dir)
    assert "a node is running" in report["disk_not_measured"]
    assert [report[name] for name in FIGURES] == [None] * 4
    assert column(report, "file-system", "found") == [mounts.describe(node.data_dir)]
    assert column(report, "open-files", "found") == ["1024"]

    node_files = sorted(node.data_dir.iterdir())
    flags = ["--root", machine.root, "--measure", "always"]
    report = doctor.here(node.data_dir, *flags)
    assert all(report[name] > 0 for name in FIGURES)
    assert report["sync_p50_us"] <= report["sync_p99_us"]
    assert {"io-uring", "direct-io"} <= items(report, "ok")
    is_slow, is_too_fast = report["sync_p99_us"] > 10_000, report["sync_p50_us"] < 100
    assert column(report, "sync-time", "status") == ["advice" if is_slow else "ok"]
    assert column(report, "sync-honesty", "status") == ["advice" if is_too_fast else "ok"]
    assert sorted(node.data_dir.iterdir()) == node_files


def test_a_disk_that_is_full_closed_or_without_direct_io_is_not_measured(doctor, scratch):
    reserve = f"disk.reserve.bytes={shutil.disk_usage(scratch).total}"
    assert "MiB free" in doctor.here(scratch, "--set", reserve)["disk_not_measured"]
    (scratch / "closed").mkdir(0o555)
    assert "Permission denied" in doctor.here(scratch / "closed")["disk_not_measured"]
    with mounts.ramfs(scratch) as point:
        assert items(doctor.here(point, codes=[1]), "fail") == {"direct-io"}
