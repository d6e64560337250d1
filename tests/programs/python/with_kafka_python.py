"""kafka-python."""

from contextlib import closing
from itertools import chain

from command_line import COMMIT_MS, HEARTBEAT_MS, POLL_MS, SESSION_MS, run
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer


def produce(address, topic, records):
    with closing(KafkaProducer(bootstrap_servers=address)) as producer:
        for send in [producer.send(topic, value, partition=index) for index, value in records]:
            send.get()


def consume(address, topic, member):
    class Listener(ConsumerRebalanceListener):
        def on_partitions_assigned(self, assigned):
            member.report_partitions("assigned", assigned)

        def on_partitions_revoked(self, revoked):
            member.report_partitions("revoked", revoked)

    consumer = KafkaConsumer(
        bootstrap_servers=address,
        client_id=member.name,
        group_id=member.group,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=COMMIT_MS,
        session_timeout_ms=SESSION_MS,
        heartbeat_interval_ms=HEARTBEAT_MS,
        fetch_max_wait_ms=POLL_MS,
    )
    with closing(consumer):
        consumer.subscribe([topic], listener=Listener())
        while member.should_stay:
            for record in chain.from_iterable(consumer.poll(POLL_MS).values()):
                member.report("record", record.partition, record.offset, record.value.decode())


run(produce, consume)
