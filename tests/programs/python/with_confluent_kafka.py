"""confluent-kafka: the current librdkafka."""

import time

import command_line as given
from command_line import COMMIT_MS, HEARTBEAT_MS, POLL_MS, SESSION_MS, run
from confluent_kafka import Consumer, KafkaException, Producer

CLASSIC = {"session.timeout.ms": SESSION_MS, "heartbeat.interval.ms": HEARTBEAT_MS}
PROTOCOLS = {
    "eager": {**CLASSIC, "partition.assignment.strategy": "range"},
    "cooperative": {**CLASSIC, "partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
}


def connection(address):
    settings = {"bootstrap.servers": address}
    if given.CA:
        protocol = "SASL_SSL" if given.MECHANISM else "SSL"
        settings |= {"security.protocol": protocol, "ssl.ca.location": given.CA}
    if given.IDENTITY:
        settings |= dict.fromkeys(["ssl.certificate.location", "ssl.key.location"], given.IDENTITY)
    elif given.MECHANISM == "OAUTHBEARER":
        settings["sasl.mechanism"] = given.MECHANISM
        settings["oauth_cb"] = lambda _: (given.SECRET, time.time() + 600)
    elif given.MECHANISM:
        settings["sasl.mechanism"] = given.MECHANISM
        settings |= {"sasl.username": given.USER, "sasl.password": given.SECRET}
    return settings


def produce(address, topic, records):
    producer = Producer(connection(address))
    errors = []
    for partition, value in records:
        producer.produce(
            topic, value, partition=partition, on_delivery=lambda error, _: errors.append(error)
        )
    producer.flush()
    assert errors == [None] * len(records)


def transact(address, topic, transactions):
    producer = Producer({**connection(address), "transactional.id": topic})
    producer.init_transactions()
    for ending, *values in transactions:
        producer.begin_transaction()
        for partition, value in enumerate(values):
            producer.produce(topic, value, partition=partition)
        producer.flush()
        if ending == "commit":
            producer.commit_transaction()
        else:
            producer.abort_transaction()


def consume(address, topic, member):
    consumer = Consumer(
        {
            **connection(address),
            "client.id": member.name,
            "group.id": member.group,
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": COMMIT_MS,
            "enable.auto.offset.store": False,
            "fetch.wait.max.ms": POLL_MS,
            "reconnect.backoff.max.ms": HEARTBEAT_MS,
            "isolation.level": given.ISOLATION or "read_committed",
            **PROTOCOLS[member.protocol],
        }
    )
    consumer.subscribe(
        [topic],
        on_assign=lambda _, partitions: member.report_partitions("assigned", partitions),
        on_revoke=lambda _, partitions: member.report_partitions("revoked", partitions),
    )
    while member.should_stay:
        if (message := consumer.poll(POLL_MS / 1000)) is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        member.report("record", message.partition(), message.offset(), message.value().decode())
        consumer.store_offsets(message)
    consumer.close()


run(produce, consume, transact)
