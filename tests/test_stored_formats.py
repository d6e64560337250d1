"""A data directory of each released format opens whole, and takes more writes.

`scripts/sample-data` made each one, and described it from what its clients were acknowledged.
"""

import json
import subprocess
from dataclasses import replace
from functools import partial

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaError, TopicPartition
from confluent_kafka.admin import AclBinding, AclBindingFilter, AdminClient, ConfigResource

from commands import CommandLine
from sampling import groups, producer_ids
from sampling.contents import ARCHIVE, Contents, Record, is_only_in_a_journal, shown
from testbed import topics
from testbed.node import as_node_user, cores_for
from testbed.raw_client import Produced, RawClient
from testbed.server import HOST, REPOSITORY
from testbed.waiting import DEADLINE_SECONDS, attempts, wait_for

SAMPLES = sorted((REPOSITORY / "tests/samples").glob("format-*"))
OUT_OF_ORDER_SEQUENCE_NUMBER = 45
TOPIC_OWN_SETTING = 1
SETTINGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "group.consumer.session.timeout.ms": 300_000,
}
# The samples were written by two shards, with a peer port.
NODES = {
    "two-shards-alone": (2, {}),
    "one-shard-alone": (1, {}),
    "one-shard-with-a-peer-port": (
        1,
        {"peer.listen": f"{HOST}:0", "broker.session.timeout.ms": 2000},
    ),
}


@pytest.mark.parametrize("shape", NODES)
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_sample_opens_whole_and_takes_more(node, sample, shape):
    contents = Contents.load(sample)
    with (sample / ARCHIVE).open("rb") as archive:
        unpack = [*as_node_user(), "tar", "-xz", f"--one-top-level={node.data_dir.name}"]
        subprocess.run(unpack, stdin=archive, cwd=node.data_dir.parent, check=True)
    assert is_only_in_a_journal(node.data_dir, contents.only_in_a_journal)
    verify(node)

    shards, settings = NODES[shape]
    node.cores, node.listeners = cores_for(shards), [f"SASL_PLAINTEXT://{HOST}:0"]
    node.settings |= SETTINGS | settings
    admin = AdminClient({"bootstrap.servers": node.start().address, "log_level": 0})
    corelog = CommandLine(node.binary, node.address)
    check_topics(admin, node.address, contents)
    check_records(node.address, contents)
    check_groups(admin, contents)
    check_transactions(corelog, contents)
    check_rights(admin, corelog, node, contents)

    go_on_as_the_producers(node.address, contents)
    commit_the_open_transaction(admin, node.address, contents)
    node.stop()
    verify(node)
    check_records(node.start().address, contents)
    assert not any("ERROR" in life.log() for life in node.lives)


def verify(node):
    """A note would be an index that a start has to make again."""
    command = [*as_node_user(), node.binary, "log", "verify", "--json", node.data_dir]
    done = subprocess.run(command, capture_output=True, timeout=DEADLINE_SECONDS)
    kinds = [json.loads(line)["type"] for line in done.stdout.splitlines()]
    assert (done.returncode, kinds) == (0, ["summary"]), done


def check_topics(admin, address, contents):
    assert {it for it in topics.names(address) if not it.startswith("__")} == set(contents.topics)
    for name, wanted in contents.topics.items():
        [described] = admin.describe_configs([ConfigResource("TOPIC", name)]).values()
        own = [it for it in described.result().values() if it.source == TOPIC_OWN_SETTING]
        assert {it.name: it.value for it in own} == wanted["settings"]
        for bound, ask in [("starts", RawClient.start_offsets), ("ends", RawClient.end_offsets)]:
            assert topics.offsets(address, name, ask) == dict(enumerate(wanted[bound])), name
    with RawClient(address) as client:
        stored = client.stored_batches("codecs", range(len(contents.codecs)))
    assert [{it.codec for it in stored[index]} for index in sorted(stored)] == [
        {codec} for codec in contents.codecs
    ]


def place(record):
    return record.topic, record.partition, record.offset


def check_records(address, contents):
    written = sorted(contents.records, key=place)
    still_open = [place(record) for record in written if record.transaction == "open"]

    def is_visible(record):
        is_held_back = any(it[:2] == place(record)[:2] and it <= place(record) for it in still_open)
        return record.transaction != "aborted" and not is_held_back

    for isolation, wanted in [
        ("read_uncommitted", written),
        ("read_committed", filter(is_visible, written)),
    ]:
        wanted = [replace(record, transaction=None) for record in wanted]
        assert read(address, contents, isolation) == wanted, isolation

    by_time = [it for it in written if it.topic == "segments"][::10]
    consumer = Consumer({"bootstrap.servers": address, "group.id": "unused"})
    for record in by_time:
        asked = TopicPartition(record.topic, record.partition, record.timestamp)
        assert consumer.offsets_for_times([asked], DEADLINE_SECONDS)[0].offset == record.offset
    consumer.close()


def read(address, contents, isolation):
    settings = {"bootstrap.servers": address, "group.id": "unused", "enable.auto.commit": False}
    settings |= {"isolation.level": isolation, "enable.partition.eof": True, "check.crcs": True}
    consumer, records = Consumer({**settings, "fetch.wait.max.ms": 10}), []
    starts = {
        (name, index): start
        for name, topic in contents.topics.items()
        for index, start in enumerate(topic["starts"])
    }
    consumer.assign([TopicPartition(*partition, start) for partition, start in starts.items()])
    for _ in attempts("the end of every partition"):
        for message in consumer.consume(1000, 0.02):
            partition = message.topic(), message.partition()
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                starts.pop(partition, None)
                continue
            headers = [[name, shown(value)] for name, value in message.headers() or []]
            rest = message.timestamp()[1], shown(message.key()), shown(message.value()), headers
            records.append(Record(*partition, message.offset(), *rest))
        if not starts:
            break
    consumer.close()
    return sorted(records, key=place)


def offsets_of(admin, group):
    listed = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
    return groups.describe(listed[group].result().topic_partitions)


def check_groups(admin, contents):
    for group, wanted in contents.groups.items():
        assert offsets_of(admin, group) == wanted["offsets"], group
        found = admin.describe_consumer_groups([group])[group].result()
        members = {
            member.member_id: sorted(groups.describe(member.assignment.topic_partitions))
            for member in found.members
        }
        assert (found.type.name.lower(), members) == (wanted["protocol"], wanted["members"])


def check_transactions(corelog, contents):
    for name, wanted in contents.transactions.items():
        # A coordinator that was killed before it had noted a transaction's end does so now.
        def is_as_written(name=name, wanted=wanted):
            return corelog.json("transaction", "describe", name).items() >= wanted.items()

        wait_for(f"{name} to be {wanted}", is_as_written)


def check_rights(admin, corelog, node, contents):
    anything = AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
    assert set(admin.describe_acls(anything).result()) == {AclBinding(*it) for it in contents.acls}
    assert sorted(corelog.json("quota", "list"), key=str) == sorted(contents.quotas, key=str)
    assert set(admin.describe_user_scram_credentials().result()) == {
        user["name"] for user in contents.users
    }
    for user in contents.users:
        login = {"sasl.username": user["name"], "sasl.password": user["password"]}
        login |= {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": user["mechanism"]}
        client = AdminClient({"bootstrap.servers": node.listener("SASL_PLAINTEXT"), **login})
        # One ACL lets every user read it.
        assert set(client.list_topics(timeout=DEADLINE_SECONDS).topics) == {"codecs"}


def go_on_as_the_producers(address, contents):
    """A retry is known for one, a gap is refused, and the next batch is taken."""
    known = [it["id"] for it in contents.producers]
    known += [it["producer_id"] for it in contents.transactions.values()]
    assert producer_ids.new_id(address) > max(known)
    with RawClient(address) as client:
        for producer in contents.producers:
            topic, index = producer["topic"], producer["partition"]
            ends, answers = contents.topics[topic]["ends"], []
            for step in (0, 2, 1):
                batch = producer_ids.batch(producer["id"], producer["sequence"] + step, "more", 1)
                answers.append(client.produce(topic, {index: batch})[index])
            gap = Produced(OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
            assert answers == [Produced(0, producer["offset"]), gap, Produced(0, ends[index])]
            contents.records.append(Record(topic, index, ends[index], 1, None, "more", []))
            ends[index] += 1


def commit_the_open_transaction(admin, address, contents):
    [(name, it)] = [pair for pair in contents.transactions.items() if pair[1]["state"] == "Ongoing"]
    producer_ids.commit(address, name, it["producer_id"], it["producer_epoch"])
    [(group, pending)] = [
        (group, it["pending_offsets"])
        for group, it in contents.groups.items()
        if it["pending_offsets"]
    ]
    wait_for("the pending offsets to take effect", lambda: offsets_of(admin, group) == pending)
    ends = {index: end + 1 for index, end in enumerate(contents.topics["transactions"]["ends"])}
    stable = partial(topics.offsets, address, "transactions", RawClient.stable_offsets)
    wait_for("the markers", lambda: stable() == ends)
    for record in contents.records:
        if record.transaction == "open":
            record.transaction = "committed"
