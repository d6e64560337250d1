"""The sample's topics: every codec, headers, several segments, a moved start, and compaction."""

from confluent_kafka import TopicPartition

from sampling.writer import Writer
from testbed.batches import CODECS
from testbed.server import Server
from testbed.units import KIB, MIB

_NEVER = 2**63 - 1


def write_codecs(writer: Writer) -> None:
    writer.create("codecs", 1, {"max.message.bytes": 500_000})
    writer.grow("codecs", len(CODECS))
    writer.contents.codecs = list(CODECS)
    headers = [("trace", b"abc"), ("empty", b""), ("null", None), ("trace", b"\xff\x00")]
    for partition, codec in enumerate(CODECS):
        producer = writer.producer({"compression.type": codec, "linger.ms": 50})
        # librdkafka does not compress what would grow by it.
        pairs = [(b"key %d" % number, codec.encode() * 100) for number in range(3)]
        writer.send(producer, ("codecs", partition), pairs, headers)


def write_segments(writer: Writer) -> None:
    """Four segments, of which DeleteRecords takes the first and a part of a batch."""
    writer.create("segments", 1, {"segment.bytes": MIB})
    producer, place, start = writer.producer({"linger.ms": 50}), ("segments", 0), 25
    for first in range(0, 72, 2):
        values = [(b"%04d" % number) * 12 * KIB for number in (first, first + 1)]
        writer.send(producer, place, [(None, value) for value in values])
    for trimmed in writer.admin.delete_records([TopicPartition(*place, start)]).values():
        trimmed.result()
    writer.contents.topics["segments"]["starts"] = [start]
    writer.forget([record for record in writer.records_of("segments") if record.offset < start])


def write_compacted(writer: Writer, node: Server) -> None:
    # No share is above a ratio of 1, so only the lag makes it due.
    settings = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 1}
    writer.create("compacted", 1, {**settings, "delete.retention.ms": _NEVER})
    producer, place, keys = writer.producer(), ("compacted", 0), [b"a", b"b", b"c", b"d"]
    for version in range(3):
        writer.send(producer, place, [(key, b"version %d" % version) for key in keys[version:]])
    end = writer.send(producer, place, [(b"b", None), (b"e", None)])[-1].offset + 1
    writer.alter("compacted", {"max.compaction.lag.ms": 1})
    node.wait_for_line(rf"compacted compacted-0 .* below offset {end}:")
    writer.alter("compacted", {"max.compaction.lag.ms": _NEVER})
    records = writer.records_of("compacted")
    latest = {record.key: record for record in records}
    writer.forget([record for record in records if latest[record.key] is not record])
    writer.send(producer, place, [(b"a", b"after the compaction"), (b"a", None)])


def write_after_the_checkpoints(writer: Writer) -> None:
    producer = writer.producer()
    writer.create("deleted", 1, {})
    writer.send(producer, ("deleted", 0), [(None, b"gone with its topic")])
    writer.delete("deleted")
    writer.create("late", 2, {"compression.type": "zstd"})
    writer.send(producer, ("late", 1), [(None, None), (b"", b"")])
    writer.contents.only_in_a_journal = "acknowledged just before the kill"
    writer.send(producer, ("segments", 0), [(None, writer.contents.only_in_a_journal.encode())])
