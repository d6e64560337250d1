"""Real clients commit and abort, and Kafka's tool shows a transaction that is open."""

import pytest
from confluent_kafka import Producer

import programs
from group import Group
from testbed import topics
from testbed.waiting import DEADLINE_SECONDS

pytestmark = pytest.mark.any_broker

PARTITIONS = 2
TRANSACTIONS = ["commit a0 a1", "abort b0 b1", "commit c0 c1"]
# The value and the offset in each partition. A marker follows each record.
VISIBLE = {
    "read_committed": {"a": 0, "c": 4},
    "read_uncommitted": {"a": 0, "b": 2, "c": 4},
}


@pytest.mark.parametrize("client", ["java", "confluent-kafka", "franz-go"])
def test_aborted_records_are_read_only_with_read_uncommitted(
    address, cleanup, scratch, monkeypatch, client
):
    topic = topics.create(address, client, PARTITIONS)
    programs.transact(client, address, topic, TRANSACTIONS)

    groups = {}
    for isolation in VISIBLE:
        monkeypatch.setenv("CLIENT_ISOLATION", isolation)
        groups[isolation] = cleanup.enter_context(Group(address, topic, PARTITIONS, scratch))
        groups[isolation].join(client, "eager")
    for isolation, group in groups.items():
        records = [
            (index, offset, f"{letter}{index}")
            for index in range(PARTITIONS)
            for letter, offset in VISIBLE[isolation].items()
        ]
        group.wait_for_records(records)
        assert sorted(group.records) == records, isolation


def test_the_transactions_tool_lists_and_describes_an_open_transaction(address):
    def table(arguments):
        output = programs.kafka_tool(address, "TransactionsCommand", arguments)
        header, *rows = map(str.split, output.strip().splitlines())
        return [dict(zip(header, row, strict=True)) for row in rows]

    topic = topics.create(address, "open", PARTITIONS)
    producer = Producer(
        {"bootstrap.servers": address, "transactional.id": topic, "transaction.timeout.ms": 90_000}
    )
    producer.init_transactions(DEADLINE_SECONDS)
    producer.begin_transaction()
    for index in range(PARTITIONS):
        producer.produce(topic, "open", partition=index)
    assert producer.flush(DEADLINE_SECONDS) == 0

    [listed] = (row for row in table("list") if row["TransactionalId"] == topic)
    [described] = table(f"describe --transactional-id {topic}")
    [writer] = table(f"describe-producers --topic {topic} --partition 0")
    producer.abort_transaction(DEADLINE_SECONDS)

    assert listed["TransactionState"] == described["TransactionState"] == "Ongoing"
    assert listed["ProducerId"] == described["ProducerId"] == writer["ProducerId"]
    assert described["TransactionTimeoutMs"] == "90000"
    assert sorted(described["TopicPartitions"].split(",")) == [f"{topic}-0", f"{topic}-1"]
    assert writer["CurrentTransactionStartOffset"] == "0"
