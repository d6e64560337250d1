"""Kafka's own command-line tools work unchanged. Each call starts a JVM, so the tests are few."""

import functools
import json
import os
import re

import pytest

import programs
from group import Group
from testbed import batches, topics
from testbed.raw_client import RawClient
from testbed.waiting import wait_for

pytestmark = pytest.mark.any_broker

CONSOLE_CONSUMER = "org.apache.kafka.tools.consumer.ConsoleConsumer"
CONSUMER_GROUPS = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"


@pytest.fixture
def tool(address):
    return functools.partial(programs.kafka_tool, address)


def filled_topic(address, counts):
    """A topic with so many records in each partition, and the size of each partition's batch."""
    topic = topics.create(address, "tools", len(counts))
    encoded = {index: batches.encode([b"value"] * count) for index, count in enumerate(counts)}
    with RawClient(address) as client:
        assert not any(answer.error for answer in client.produce(topic, encoded).values())
    return topic, list(map(len, encoded.values()))


def rows(output, first_word):
    return [line.split() for line in output.splitlines() if line.startswith(first_word)]


def test_topics_are_created_grown_described_listed_and_deleted(address, tool):
    topic = f"tools-{os.urandom(4).hex()}"
    tool("TopicCommand", f"--create --topic {topic} --partitions 2 --config retention.ms=9000000")
    tool("TopicCommand", f"--alter --topic {topic} --partitions 3")
    described = tool("TopicCommand", f"--describe --topic {topic}")
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 1\s.*retention.ms=9000000", described)
    leaders = re.findall(r"Partition: (\d)\s+Leader: 1\s+Replicas: 1\s+Isr: 1", described)
    assert leaders == ["0", "1", "2"]
    assert topic in tool("TopicCommand", "--list").split()
    tool("TopicCommand", f"--delete --topic {topic}")
    wait_for(f"{topic} to go", lambda: topic not in topics.names(address))


def test_the_console_consumer_follows_commits_and_resets(address, tool):
    topic = topics.create(address, "console", 1)
    group = f"readers-of-{topic}"
    lines = [f"line {number}\n" for number in range(10)]
    tool("ConsoleProducer", f"--topic {topic}", "".join(lines))
    consume = f"--topic {topic} --group {group} --from-beginning --max-messages"
    assert tool(CONSOLE_CONSUMER, f"{consume} 6") == "".join(lines[:6])

    [row] = rows(tool(CONSUMER_GROUPS, f"--describe --group {group}"), group)
    # Partition, committed offset, end offset, lag.
    assert row[1:6] == [topic, "0", "6", "10", "4"]

    tool(CONSUMER_GROUPS, f"--reset-offsets --group {group} --all-topics --shift-by -3 --execute")
    with_new_protocol = f"{consume} 7 --command-property group.protocol=consumer"
    assert tool(CONSOLE_CONSUMER, with_new_protocol) == "".join(lines[3:])

    assert "successful" in tool(CONSUMER_GROUPS, f"--delete --group {group}")
    assert group not in tool(CONSUMER_GROUPS, "--list").split()


def test_live_groups_of_both_protocols_are_listed_and_described(address, tool, cleanup, scratch):
    topic, _ = filled_topic(address, [3, 5])
    members = {}
    for protocol in ("eager", "consumer"):
        group = cleanup.enter_context(Group(address, topic, 2, scratch))
        members[group] = group.join("confluent-kafka", protocol)
        group.wait_for_commits({0: 3, 1: 5})

    listed = tool(CONSUMER_GROUPS, "--list --type --state")
    named = " ".join(f"--group {group.id}" for group in members)
    described = tool(CONSUMER_GROUPS, f"--describe {named}")
    for (group, member), kind in zip(members.items(), ["Classic", "Consumer"], strict=True):
        assert rows(listed, group.id) == [[group.id, kind, "Stable"]]
        assert sorted(row[2:6] + row[7:] for row in rows(described, group.id)) == [
            ["0", "3", "3", "0", "/127.0.0.1", member],
            ["1", "5", "5", "0", "/127.0.0.1", member],
        ]


def test_settings_are_changed_and_described(address, tool):
    topic = topics.create(address, "configs", 1, {"retention.ms": 9_000_000})
    entity = f"--entity-type topics --entity-name {topic}"
    changes = "--add-config cleanup.policy=[compact,delete] --delete-config retention.ms"
    tool("ConfigCommand", f"{entity} --alter {changes}")
    described = tool("ConfigCommand", f"{entity} --describe")
    assert re.findall(r"^\s+(\S+) sensitive=false", described, re.M) == [
        "cleanup.policy=compact,delete"
    ]
    assert " num.partitions=1 " in tool("ConfigCommand", "--broker 1 --describe --all")


def test_deleting_records_moves_the_earliest_offset(address, tool, scratch):
    topic, _ = filled_topic(address, [10, 4])
    cuts = [
        {"topic": topic, "partition": 0, "offset": 7},
        {"topic": topic, "partition": 1, "offset": -1},
    ]
    (scratch / "cuts.json").write_text(json.dumps({"version": 1, "partitions": cuts}))
    deleted = tool("DeleteRecordsCommand", f"--offset-json-file {scratch}/cuts.json")
    assert sorted(re.findall(r"-(\d)\s+low_watermark: (\d+)", deleted)) == [("0", "7"), ("1", "4")]
    earliest = tool("GetOffsetShell", f"--topic {topic} --time earliest")
    assert earliest.split() == [f"{topic}:0:7", f"{topic}:1:4"]
    assert tool("GetOffsetShell", f"--topic {topic}").split() == [f"{topic}:0:10", f"{topic}:1:4"]


def test_log_dirs_give_the_size_of_each_partition(address, tool):
    topic, sizes = filled_topic(address, [100, 1])
    output = tool("LogDirsCommand", f"--describe --topic-list {topic}")
    [broker] = json.loads(output.splitlines()[-1])["brokers"]
    [directory] = broker["logDirs"]
    assert directory["error"] is None
    found = {each["partition"]: each["size"] for each in directory["partitions"]}
    assert found == {f"{topic}-{index}": size for index, size in enumerate(sizes)}
