"""Getting a node's metrics, and giving it groups to show there."""

from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection

from confluent_kafka import Consumer, KafkaException, TopicPartition

from testbed.waiting import DEADLINE_SECONDS, wait_for


def scrape(admin_address: str) -> bytes:
    with closing(HTTPConnection(admin_address, timeout=DEADLINE_SECONDS)) as connection:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        if response.status != HTTPStatus.OK:
            raise RuntimeError(f"/metrics of {admin_address} gave status {response.status}")
        return response.read()


def commit(address: str, group: str, topic: str, offsets: Mapping[int, int]) -> None:
    """As a consumer that is no member. It tries again while the coordinator is new."""
    wanted = [TopicPartition(topic, index, offset) for index, offset in offsets.items()]
    consumer = Consumer(
        {"bootstrap.servers": address, "group.id": group, "enable.auto.commit": False}
    )
    with closing(consumer):

        def is_committed() -> bool:
            try:
                answers = consumer.commit(offsets=wanted, asynchronous=False)
            except KafkaException:
                return False
            return not any(answer.error for answer in answers)

        wait_for(f"{group!r} to commit", is_committed)
