"""After kill -9, `corelog log dump` shows what a start would serve, and `verify` passes."""

import hashlib
import random
import shutil
import struct

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from log_tool import copy_tree, dumped, objects
from numbered import NumberedProducer
from testbed import batches, topics
from testbed.batches import CODECS
from testbed.consuming import read_all
from testbed.node import cores_for
from testbed.raw_client import RawClient
from testbed.units import KIB, MIB
from testbed.waiting import DEADLINE_SECONDS

BATCH_VALUE_BYTES = 10 * KIB


def served(address, topic, partitions):
    return sorted(
        (m.partition(), m.offset(), m.timestamp()[1], m.key(), m.value(), m.headers() or [])
        for m in read_all(address, topic, partitions)
    )


def fingerprint(directory):
    def digest(path):
        return path.is_file() and hashlib.sha256(path.read_bytes()).digest()

    return {path: (path.stat().st_mtime_ns, digest(path)) for path in directory.rglob("*")}


@pytest.mark.parametrize("kills", [4, pytest.param(40, marks=pytest.mark.long)])
def test_after_a_kill_verify_passes_and_dump_shows_what_a_start_serves(
    node, new_node, cleanup, log, kills
):
    node.settings |= {"journal.bytes": 2 * MIB, "journal.crossover.bytes": MIB // 16}
    chance, partitions = random.Random(1), 5
    twin = new_node(cleanup, node.settings)
    node.start()
    for _ in range(kills):
        topic = topics.create(node.address, "killed", partitions, {"segment.bytes": MIB})
        settings = {"linger.ms": 0, "batch.num.messages": 5, "message.timeout.ms": 0}
        settings |= {"enable.idempotence": True, "reconnect.backoff.max.ms": 100}
        producer = NumberedProducer(node.address, topic, partitions, settings)
        goal = chance.randrange(50, 600)
        producer.send_until(goal, 100, chance)
        node.kill()

        before = fingerprint(node.data_dir)
        log("verify", node.data_dir)
        shown = dumped(log, node.data_dir, "--topic", topic)
        assert fingerprint(node.data_dir) == before
        assert len(shown) >= goal
        # The producer would go on writing to the node itself, so a copy is asked.
        copy_tree(node.data_dir, twin.data_dir)
        assert shown == served(twin.start().address, topic, partitions)
        twin.kill()
        shutil.rmtree(twin.data_dir)

        node.cores = cores_for(chance.randint(1, 3))
        node.start()
        producer.flush()
        topics.delete(node.address, topic)


def test_every_codec_and_any_bytes_are_shown_as_text_without_loss(node, log):
    topic = topics.create(node.start().address, "bytes", len(CODECS))
    awkward = [None, b"", bytes(range(256)), '\x1b[2J\n\u202eé"\\\x9b'.encode(), b"plain " * 99]
    for partition, codec in enumerate(CODECS):
        settings = {"bootstrap.servers": node.address, "compression.type": codec, "linger.ms": 9000}
        producer = Producer(settings)
        producer.list_topics(topic, DEADLINE_SECONDS)
        for key, value in zip(awkward, reversed(awkward), strict=True):
            producer.produce(topic, value, key, partition=partition, headers=[("h\n", value)])
        assert producer.flush(DEADLINE_SECONDS) == 0
    expected = served(node.address, topic, len(CODECS))
    assert len(expected) == len(CODECS) * len(awkward)
    node.kill()

    assert dumped(log, node.data_dir) == expected
    shown = objects(log("dump", "--json", node.data_dir), "batch")
    assert {(batch["topic"], batch["compression"]) for batch in shown} == {
        (topic, codec) for codec in CODECS
    }
    lines = log("dump", "--records", node.data_dir).stdout.decode().split("\n")[:-1]
    assert len(lines) == len(shown) + len(expected)
    assert all(line.isprintable() for line in lines)


def test_deleted_and_compacted_records_are_not_shown(node, log):
    node.settings["log.cleaner.backoff.ms"] = 50
    address = node.start().address
    gone, trimmed = (topics.create(address, stem, 1) for stem in ("gone", "trimmed"))
    with RawClient(address) as client:
        for topic in (gone, trimmed, trimmed):
            assert not client.produce(topic, {0: batches.encode([b"a", b"b", b"c"])})[0].error
    topics.delete(address, gone)
    admin = AdminClient({"bootstrap.servers": address})
    for done in admin.delete_records([TopicPartition(trimmed, 0, 4)]).values():
        done.result()
    settings = {"cleanup.policy": "compact", "segment.bytes": MIB}
    compacted = topics.create(address, "compacted", 1, settings)
    producer = Producer({"bootstrap.servers": address})
    for number in range(150):
        producer.produce(compacted, bytes(BATCH_VALUE_BYTES), b"%d" % (number % 3))
    assert producer.flush(DEADLINE_SECONDS) == 0
    node.process.wait_for_line(f"compacted {compacted}-0")
    with RawClient(address) as client:
        stored, offset = [], 0
        while offset < 150:
            stored += client.fetch(compacted, {0: offset})[0]
            offset = stored[-1].base_offset + struct.unpack_from(">i", stored[-1].data, 23)[0] + 1
    node.kill()

    log("verify", node.data_dir)
    assert [record[1] for record in dumped(log, node.data_dir, "--topic", trimmed)] == [4, 5]
    kept = dumped(log, node.data_dir, "--topic", compacted)
    assert len(kept) == sum(batch.records for batch in stored) < 150
    assert gone in log("dump", node.data_dir, "--topic", gone, status=1).stderr.decode()


def test_a_running_node_and_other_paths_are_refused(node, scratch, log):
    node.start()
    for path, cause in [
        (node.data_dir, "locked by a running node"),
        (scratch, "neither a data directory"),
        (scratch / "absent", "No such file"),
        (node.data_dir / "identity", "Not a directory"),
    ]:
        done = log("verify", path, status=1)
        assert not done.stdout
        assert f"{path}" in done.stderr.decode()
        assert cause in done.stderr.decode()
