"""kafka-python."""

from contextlib import closing
from itertools import chain

import command_line as given
from command_line import COMMIT_MS, HEARTBEAT_MS, POLL_MS, SESSION_MS, run
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer
from kafka.net.sasl.oauth import AbstractTokenProvider


class Token(AbstractTokenProvider):
    def token(self):
        return given.SECRET


def connection(address):
    settings = {"bootstrap_servers": address}
    if given.CA:
        settings |= {"security_protocol": "SSL", "ssl_cafile": given.CA}
        settings["ssl_certfile"] = given.IDENTITY
    if given.MECHANISM:
        settings |= {"security_protocol": "SASL_SSL", "sasl_mechanism": given.MECHANISM}
        settings |= {"sasl_plain_username": given.USER, "sasl_plain_password": given.SECRET}
        settings["sasl_oauth_token_provider"] = Token()
    return settings


def produce(address, topic, records):
    with closing(KafkaProducer(**connection(address))) as producer:
        for send in [producer.send(topic, value, partition=index) for index, value in records]:
            send.get()


def consume(address, topic, member):
    class Listener(ConsumerRebalanceListener):
        def on_partitions_assigned(self, assigned):
            member.report_partitions("assigned", assigned)

        def on_partitions_revoked(self, revoked):
            member.report_partitions("revoked", revoked)

    consumer = KafkaConsumer(
        **connection(address),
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
