"""Runs a node through two lives under real clients, kills it, and packs its data directory.

The node's clock is a century ahead. To whichever release opens the sample, no offset, producer or
transaction in it is then old enough to expire.
"""

import argparse
import shlex
import subprocess
from pathlib import Path

from sampling import groups, logs, rights
from sampling.contents import ARCHIVE, Contents, is_only_in_a_journal
from sampling.writer import Transactor, Writer
from testbed.node import DEFAULT_SCRATCH, Node, copy_binary, scratch_directory
from testbed.server import HOST
from testbed.units import MIB

SETTINGS = {
    "journal.bytes": MIB,
    # A node with a peer port also keeps a roster.
    "peer.listen": f"{HOST}:0",
    "broker.session.timeout.ms": 5000,
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.backoff.ms": 50,
}


def a_century_ahead(binary: Path) -> Path:
    """A program that becomes the node. `faketime` itself would stay as its parent."""
    ask = ["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"]
    library = subprocess.check_output(ask, text=True).strip()
    variables = [f"LD_PRELOAD={library}", "FAKETIME=+36500d", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
    program = binary.with_name("a-century-ahead")
    program.write_text(f'#!/bin/sh\nexec env {shlex.join([*variables, str(binary)])} "$@"\n')
    program.chmod(0o755)
    return program


def write(node: Node) -> Contents:
    """A stop puts the first life's records into checkpoints. The second's stay in the journals."""
    writer = Writer(node.start().address)
    logs.write_codecs(writer)
    logs.write_segments(writer)
    logs.write_compacted(writer, node.process)
    writer.create("idempotent", 1, {})
    writer.send_as_new_producer("idempotent", 0)
    groups.commit_alone(writer, "idle-group")
    writer.create("transactions", 2, {})
    committing, aborting, unfinished = (
        Transactor(writer, name, "transactions") for name in ("commits", "aborts", "stays-open")
    )
    committing.write("before the stop")
    groups.commit_in_transaction(writer, committing, "transactional-group", 1, "offsets")
    aborting.write("before the stop")
    groups.commit_in_transaction(writer, aborting, "transactional-group", 2, None)
    committing.commit()
    aborting.abort()
    unfinished.write("before the stop")
    rights.add_user(writer, "katherine", "SCRAM-SHA-256")
    rights.add_acl(writer, "TOPIC", "cod", "PREFIXED", "User:*", "*", "READ", "ALLOW")
    rights.add_quota(writer, node, user="ada", produce=50_000_000)
    rights.force_a_snapshot(writer, node)
    node.stop()

    node.start()
    rights.add_user(writer, "ada", "SCRAM-SHA-512")
    rights.add_acl(writer, "GROUP", "billing", "LITERAL", "User:ada", "10.0.0.7", "ALL", "DENY")
    rights.add_quota(writer, node, user="*", client_id="reports", produce=1000, fetch=2000)
    writer.send_as_new_producer("idempotent", 0)
    aborting.write("after the stop")
    aborting.abort()
    unfinished.write("after the stop")
    groups.commit_in_transaction(writer, unfinished, "transactional-group", 3, "pending_offsets")
    committing.write("after the stop")
    committing.commit()
    members = [groups.join(writer, protocol) for protocol in ("classic", "consumer")]
    logs.write_after_the_checkpoints(writer)
    node.kill()
    del members
    # libfaketime removes these only when its process exits.
    for leftover in Path("/dev/shm").glob(f"*faketime_*_{node.process.pid}"):
        leftover.unlink()
    if not is_only_in_a_journal(node.data_dir, writer.contents.only_in_a_journal):
        raise RuntimeError("the node made a checkpoint before it was killed; run this again")
    return writer.contents


def main() -> None:
    parser = argparse.ArgumentParser("scripts/sample-data", description=__doc__)
    parser.add_argument("directory", type=Path, help="such as tests/samples/format-1")
    directory: Path = parser.parse_args().directory
    archive = directory / ARCHIVE
    if archive.exists():
        parser.error(f"{archive} exists, and the sample of a released format must never change")
    with scratch_directory(DEFAULT_SCRATCH) as scratch:
        with Node(a_century_ahead(copy_binary(scratch)), scratch, SETTINGS) as node:
            contents = write(node)
        directory.mkdir(parents=True, exist_ok=True)
        contents.save(directory)
        options = ["--sparse", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"]
        subprocess.run(["tar", "-czf", archive, *options, "-C", node.data_dir, "."], check=True)
    print(f"{archive}: {archive.stat().st_size} bytes, {len(contents.records)} records")


if __name__ == "__main__":
    main()
