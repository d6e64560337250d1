"""Directories that look like the /proc and /sys of a host, for `corelog doctor --root`."""

import os
import re

from testbed.node import USER

CPUS = "sys/devices/system/cpu"
HUGE_PAGES = "sys/kernel/mm/transparent_hugepage"
BOOT_ID = "proc/sys/kernel/random/boot_id"
LIMITS = """\
Limit                     Soft Limit           Hard Limit           Units
Max open files            1024                 {files:<20} files
Max locked memory         8388608              {locked:<20} bytes
"""
SWAPS = "Filename\tType\tSize\tUsed\tPriority\n"


class FakeHost:
    """What every host has, at the defaults of a distribution. Its data goes in `mount_point`."""

    def __init__(self, root, directory, cpus):
        self.root = root
        self.mount_point = directory / "my data"
        self.mount_point.mkdir()
        self.undo_file = self.root / "var/lib/corelog-doctor/undo.json"
        self.put(f"{CPUS}/online", f"0-{cpus - 1}")
        self.put("sys/devices/system/node/online", 0)
        self.put(f"{HUGE_PAGES}/enabled", "always [madvise] never")
        self.put(f"{HUGE_PAGES}/defrag", "always defer defer+madvise [madvise] never")
        self.put("sys/class/net/lo/operstate", "unknown")
        self.put(BOOT_ID, "6f1c2a52-8a0e-4c0b-9d55-0b7c5f3e2a10")
        self.put("proc/1/comm", "systemd")
        self.put("proc/swaps", SWAPS.strip())
        self.put("proc/self/limits", LIMITS.format(files=524288, locked=8388608))
        self.fill("proc/sys/fs", {"pipe-max-size": 1048576, "pipe-user-pages-soft": 16384})
        self.fill("proc/sys/vm", {"swappiness": 60, "zone_reclaim_mode": 0})
        self.put("proc/sys/net/core/somaxconn", 4096)
        self.put("proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t6291456")
        self.put("proc/sys/net/ipv4/tcp_wmem", "4096\t16384\t4194304")
        self.put("proc/sys/net/ipv4/tcp_slow_start_after_idle", 1)

    def put(self, path, value):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{value}\n")

    def fill(self, directory, values):
        for name, value in values.items():
            self.put(f"{directory}/{name}", value)

    def link(self, path, target):
        link = self.root / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(self.root / target, link.parent))

    def value(self, path):
        """As the kernel would hold it: of a list of choices, the chosen one."""
        text = (self.root / path).read_text()
        chosen = re.search(r"\[(.*)\]", text)
        return " ".join((chosen[1] if chosen else text).split())

    def values(self):
        files = (path for top in ("proc", "sys") for path in (self.root / top).rglob("*"))
        return {file: self.value(file) for file in files if file.is_file()}

    def mount(self, number, options, file_system):
        point = str(self.mount_point).replace(" ", r"\040")
        self.put(
            "proc/self/mountinfo",
            "25 1 4000:1 / / rw,relatime shared:1 - ext4 /dev/root rw\n"
            f"61 25 {number} / {point} {options} shared:30 - {file_system}\n"
            f"62 25 0:50 / {point[:-1]} rw - tmpfs tmpfs rw",
        )

    def disk(self, directory, number, members=(), **queue):
        defaults = {"rotational": 0, "write_cache": "write back", "fua": 1}
        self.fill(f"{directory}/queue", defaults | queue)
        name = directory.rsplit("/", 1)[1]
        for link in (f"block/{name}", f"class/block/{name}", f"dev/block/{number}"):
            self.link(f"sys/{link}", directory)
        (self.root / directory / "slaves").mkdir()
        for member in members:
            self.link(f"{directory}/slaves/{member.rsplit('/', 1)[1]}", member)
        return directory

    def partition(self, disk, name, number):
        self.put(f"{disk}/{name}/partition", 1)
        self.link(f"sys/dev/block/{number}", f"{disk}/{name}")
        return f"{disk}/{name}"

    def card(self, device, name, state, queues):
        directory = f"{device}/net/{name}"
        self.put(f"{directory}/operstate", state)
        self.link(f"{directory}/device", device)
        self.link(f"sys/class/net/{name}", directory)
        for queue in range(queues):
            self.put(f"{directory}/queues/rx-{queue}/rps_cpus", "0000")
            self.put(f"{directory}/queues/tx-{queue}/xps_cpus", "0000")

    def interrupts(self, device, numbers, cpus):
        for irq in numbers:
            self.put(f"{device}/msi_irqs/{irq}", "msix")
            self.put(f"proc/irq/{irq}/smp_affinity_list", cpus)

    def hand_over(self):
        """To the node's user, who runs the doctor and could not write to the real /proc or /sys."""
        for path in [self.mount_point, self.root, *self.root.rglob("*")]:
            os.chown(path, USER.pw_uid, USER.pw_gid, follow_symlinks=False)
        return self


def two_socket_server(root, directory):
    """CPUs 0-7 and 8-15. LVM on a RAID of two NVMe partitions, and the card, are at the second."""
    host = FakeHost(root, directory, cpus=16)
    host.fill(
        "sys/devices/system/node",
        {"online": "0-1", "node0/cpulist": "0-7", "node1/cpulist": "8-15"},
    )
    for cpu in range(16):
        # Two CPUs share each policy.
        policy = f"{CPUS}/cpufreq/policy{cpu // 2 * 2}"
        host.put(f"{policy}/scaling_governor", "powersave")
        host.link(f"{CPUS}/cpu{cpu}/cpufreq", policy)
        for state, exit_us in enumerate([0, 1, 170]):
            host.fill(f"{CPUS}/cpu{cpu}/cpuidle/state{state}", {"latency": exit_us, "disable": 0})
    host.put(f"{HUGE_PAGES}/enabled", "always madvise [never]")
    host.fill("proc/sys/kernel", {"numa_balancing": 1, "io_uring_disabled": 1})
    host.put("proc/swaps", SWAPS + "/swap.img\tfile\t8388604\t0\t-2")
    host.put("proc/812/comm", "irqbalance")
    host.put("sys/module/nvme_core/parameters/default_ps_max_latency_us", 100000)

    partitions = []
    for n, scheduler in enumerate(["none [mq-deadline] kyber", "[none] mq-deadline", "none [bfq]"]):
        device = f"sys/devices/pci0000:80/0000:8{n}:00.0"
        host.put(f"{device}/numa_node", 1)
        place = f"{device}/nvme/nvme{n}/nvme{n}n1"
        disk = host.disk(place, f"4001:{2 * n}", scheduler=scheduler, rq_affinity=1)
        partitions.append(host.partition(disk, f"nvme{n}n1p1", f"4001:{2 * n + 1}"))
    array = host.disk("sys/devices/virtual/block/md0", "4002:0", partitions[:2])
    host.disk("sys/devices/virtual/block/dm-0", "4003:0", [array])
    host.mount("4003:0", "rw,relatime", "xfs /dev/mapper/vg-log rw,logbufs=8,logbsize=32k,discard")

    for port, state in enumerate(["up", "down"]):
        device = f"sys/devices/pci0000:80/0000:98:00.{port}"
        host.put(f"{device}/numa_node", 1)
        host.card(device, f"ens1f{port}", state, queues=4)
        host.interrupts(device, range(98 + 10 * port, 102 + 10 * port), "0-15")
    host.put("sys/class/net/bonding_masters", "")
    return host.hand_over()


def virtual_machine(root, directory):
    """Two CPUs with no governor or idle state, and ext4 on a partition of a virtio disk."""
    host = FakeHost(root, directory, cpus=2)
    place = "sys/devices/pci0000:00/0000:00:02.0/virtio1/block/vda"
    disk = host.disk(
        place, "4001:0", scheduler="none [mq-deadline]", rq_affinity=1, rotational=1, fua=0
    )
    host.partition(disk, "vda1", "4001:1")
    host.mount("4001:1", "rw,noatime", "ext4 /dev/vda1 rw")
    device = "sys/devices/pci0000:00/0000:00:03.0"
    host.put(f"{device}/numa_node", -1)
    host.card(f"{device}/virtio2", "eth0", "up", queues=1)
    host.interrupts(device, [37, 38, 39], "0-1")
    # The kernel places this one itself.
    (host.root / "proc/irq/37/smp_affinity_list").chmod(0o444)
    return host.hand_over()
