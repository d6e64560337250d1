"""`corelog produce` and `corelog consume`: bytes stay as they are, and nothing is lost unsaid."""

import base64
import json
import random
import signal
import subprocess
from pathlib import Path

import pytest

from commands import CommandLine, ends_quietly, numbers, unique
from testbed.units import MIB
from testbed.waiting import DEADLINE_SECONDS, wait_for

any_broker = pytest.mark.any_broker
EVERY_BYTE = bytes(range(256))


def kcat(corelog, topic, *arguments, stdin=b""):
    command = ["kcat", "-b", corelog.address, "-t", topic, "-q", *arguments]
    return subprocess.check_output(command, input=stdin, timeout=DEADLINE_SECONDS)


@any_broker
@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_any_bytes_come_back_unchanged(corelog, codec):
    topic = corelog.new_topic()
    data = b"\xef\xbb\xbfbom\r\n\n\n\0\xff\n" + random.Random(1).randbytes(MIB) + b"no newline"
    corelog("produce", topic, "-z", codec, stdin=data)
    assert corelog("consume", topic, "-e") == data + b"\n"
    assert kcat(corelog, topic, "-C", "-e") == data + b"\n"


@any_broker
def test_a_whole_file_is_one_record_both_ways(corelog, scratch):
    topic, data, file = corelog.new_topic(), EVERY_BYTE * 1000, scratch / "data"
    file.write_bytes(data)
    kcat(corelog, topic, "-P", file)
    corelog("produce", topic, "--whole", stdin=data)
    assert corelog("consume", topic, "-n", 1, "-f", "%s") == data
    assert kcat(corelog, topic, "-C", "-e", "-f", "%S:%s") == (b"256000:" + data) * 2


@any_broker
def test_keys_headers_and_nulls_agree_with_kcat_and_survive_json(corelog):
    topic = corelog.new_topic()
    lines = b"k\t\xff\tv||gone\t||no key||\tempty key"
    flags = ["-K", r"\t", "-D", "||", "-Z", "-H", "a=1", "-H", "b=x=y"]
    receipts = corelog("produce", topic, *flags, "--json", stdin=lines).splitlines()
    assert json.loads(receipts[3]) == {"line": 4, "partition": 0, "offset": 3}
    corelog("produce", topic, "-k", "same", stdin=b"\n")

    template = r"%t %p %o %T %K %k %S %s %h\n"
    shown = corelog("consume", topic, "-e", "-f", template)
    assert shown == kcat(corelog, topic, "-C", "-e", "-f", template)
    records = corelog.records(topic)
    assert [(record["key"], record["value"]) for record in records] == [
        ("k", {"base64": base64.b64encode(b"\xff\tv").decode()}),
        ("gone", None),
        (None, "no key"),
        ("", "empty key"),
        ("same", ""),
    ]
    assert records[0]["headers"] == [{"name": "a", "value": "1"}, {"name": "b", "value": "x=y"}]
    assert corelog("consume", topic, "-n", 2, "-K", ":", "-D", r"\0") == b"k:\xff\tv\0gone:\0"


@any_broker
def test_reading_starts_where_it_is_told(corelog):
    topic = corelog.new_topic("-p", 2, lines=5)
    corelog("produce", topic, "-p", 0, stdin=numbers(5, 10))
    later = corelog.records(topic)[5]["timestamp"]
    starts = {"start": 0, "end": 10, "7": 7, "-2": 8, "-99": 0, f"@{later}": 5, "@2999-01-01": 10}
    for place, start in starts.items():
        assert corelog("consume", topic, "-e", "-p", 0, "-o", place) == numbers(start, 10), place
    assert corelog("consume", topic, "-e", "-p", 1) == b""
    assert corelog("consume", topic, "-n", 0) == b""
    assert "11" in corelog.refusal("consume", topic, "-e", "-p", 0, "-o", 11)
    corelog("topic", "trim", topic, "-o", "end")
    assert corelog("consume", topic, "-e") == b""
    assert corelog("consume", topic, "-e", "-g", unique("group")) == b""


@any_broker
def test_each_line_goes_through_while_the_input_stays_open(corelog):
    topic = corelog.new_topic()
    with corelog.running("produce", topic) as writer, corelog.running("consume", topic) as reader:
        for line in [b"one\n", b"two\n"]:
            writer.stdin.write(line)
            writer.stdin.flush()
            assert reader.stdout.readline() == line
        writer.stdin.close()
        reader.stdout.close()
        assert ends_quietly(writer)
        assert ends_quietly(reader)


@any_broker
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_goes_on_after_the_last_record_that_it_wrote(corelog, protocol):
    topic = corelog.new_topic(lines=12)
    consume = ["consume", topic, "-g", unique("group"), "--protocol", protocol]
    assert corelog(*consume, "-n", 5) == numbers(0, 5)
    assert corelog(*consume, "-n", 5) == numbers(5, 10)
    assert corelog(*consume, "-e") == numbers(10, 12)
    assert corelog(*consume, "-e") == b""


@any_broker
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_that_began_at_the_end_skips_nothing_after_it(corelog, protocol):
    topic = corelog.new_topic(lines=3)
    consume = ["consume", topic, "-g", unique("group"), "--protocol", protocol, "-o", "end", "-e"]
    assert corelog(*consume) == b""
    corelog("produce", topic, stdin=numbers(3, 6))
    assert corelog(*consume) == numbers(3, 6)


@any_broker
def test_a_group_commits_nothing_that_was_not_written(corelog):
    total = 300_000
    topic, group = corelog.new_topic(lines=total), unique("group")
    corelog("group", "seek", group, "--offset", "start", "-t", topic)
    with Path("/dev/full").open("wb") as full:
        command = corelog.command("consume", topic, "-g", group)
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert (ended.returncode, b"No space left" in ended.stderr) == (1, True)
    assert corelog.committed(group) == [0]

    # Ctrl-C while the pipe is full, and nobody reads.
    with corelog.running("consume", topic, "-g", group) as reader:
        written = reader.stdout.read(200_000)
        reader.send_signal(signal.SIGINT)
        assert ends_quietly(reader)
        written += reader.stdout.read()
    [committed] = corelog.committed(group)
    assert 0 < committed <= written.count(b"\n") < total

    with corelog.running("consume", topic, "-g", group) as reader:
        assert reader.stdout.readline() == b"%d\n" % committed
        reader.stdout.close()
        assert ends_quietly(reader)
    assert corelog.committed(group)[0] < committed + 30_000


@any_broker
def test_an_oversized_record_is_refused_with_its_line_number(corelog):
    topic = corelog.new_topic()
    message = corelog.refusal("produce", topic, stdin=b"a\nb\n" + b"x" * (2 * MIB) + b"\nc\n")
    assert "line 3 is too large" in message
    assert "sent: 2, acknowledged: 2" in message
    assert corelog("consume", topic, "-e") == b"a\nb\n"

    strict = corelog.new_topic("-c", "max.message.bytes=1000")
    with corelog.running("produce", strict) as writer:
        writer.stdin.write(b"x" * 2000 + b"\n")
        writer.stdin.flush()
        assert writer.wait(DEADLINE_SECONDS) == 1
        message = writer.stderr.read().decode()
    assert "line 1" in message
    assert "too large" in message

    roomy, large = corelog.new_topic("-c", f"max.message.bytes={50 * MIB}"), b"x" * (40 * MIB)
    corelog("produce", roomy, "--max-record-bytes", 50 * MIB, stdin=large)
    assert corelog("consume", roomy, "-e", "-f", "%S") == b"%d" % len(large)


def test_produce_fails_when_the_broker_is_gone(corelog, node):
    own = CommandLine(corelog.binary, node.start().address)
    with own.running("produce", own.new_topic(), "--timeout", "3s", "--json") as writer:
        writer.stdin.write(b"kept\n")
        writer.stdin.flush()
        assert json.loads(writer.stdout.readline())["offset"] == 0
        node.kill()
        writer.stdin.write(b"lost\n")
        writer.stdin.close()
        assert writer.wait(DEADLINE_SECONDS) == 1
        message = writer.stderr.read().decode()
    assert "line 2" in message
    assert "acknowledged: 1" in message


def test_exit_stops_on_a_partition_whose_last_records_were_compacted_away(corelog, node):
    node.settings["log.cleaner.backoff.ms"] = 50
    own = CommandLine(corelog.binary, node.start().address)
    eager = ["cleanup.policy=compact", "max.compaction.lag.ms=100", "delete.retention.ms=0"]
    topic = own.new_topic(*(f"--set={setting}" for setting in eager))
    own("produce", topic, "-K:", "-Z", stdin=b"kept:1\ngone:2\ngone:\n")
    wait_for("compaction", lambda: own("consume", topic, "-e", "-K:") == b"kept:1\n")
    assert own("consume", topic, "-e", "-o", "-1") == b""
