"""Creating, changing and deleting topics, with librdkafka's admin client."""

import syslog
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping

from confluent_kafka.admin import (  # type: ignore[attr-defined]  # It has no __all__.
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from testbed.raw_client import LEADER_NOT_AVAILABLE, PartitionError, RawClient
from testbed.waiting import DEADLINE_SECONDS, wait_for


def _admin(address: str) -> AdminClient:
    return AdminClient({"bootstrap.servers": address, "log_level": syslog.LOG_ERR})


def create(
    address: str,
    stem: str,
    partitions: int,
    settings: Mapping[str, object] | None = None,
    replicas: int = 1,
) -> str:
    """Creates a topic with a new name, and returns the name once every partition is led.

    `address` may be a cluster's list of addresses, of which the first must be running.
    """
    name = f"{stem}-{uuid.uuid4().hex[:8]}"
    config = {key: str(value) for key, value in (settings or {}).items()}
    admin = _admin(address)
    topic = NewTopic(name, partitions, replicas, config=config)
    admin.create_topics([topic], request_timeout=DEADLINE_SECONDS)[name].result()

    def is_led() -> bool:
        try:
            return len(offsets(address, name, RawClient.end_offsets)) == partitions
        except PartitionError:
            return False

    wait_for(f"a leader for each partition of {name}", is_led)
    return name


def offsets(
    address: str, name: str, ask: Callable[[RawClient, str, list[int]], dict[int, int]]
) -> dict[int, int]:
    """Asks each partition's leader for its `RawClient.start_offsets` or `end_offsets`."""
    with RawClient(address.partition(",")[0]) as client:
        metadata = client.metadata()
    led = defaultdict(list)
    for partition in metadata.of(name):
        if partition.leader not in metadata.brokers:
            raise PartitionError(name, partition.index, LEADER_NOT_AVAILABLE)
        led[partition.leader].append(partition.index)
    found: dict[int, int] = {}
    for leader, indexes in led.items():
        with RawClient(metadata.brokers[leader]) as client:
            found |= ask(client, name, indexes)
    return found


def alter(address: str, name: str, settings: Mapping[str, object]) -> None:
    """Returns once the broker shows the new values."""
    wanted = {key: str(value) for key, value in settings.items()}
    entries = [
        ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        for key, value in wanted.items()
    ]
    admin = _admin(address)
    topic = ConfigResource(ResourceType.TOPIC, name, incremental_configs=entries)
    admin.incremental_alter_configs([topic])[topic].result()

    def is_shown() -> bool:
        shown = admin.describe_configs([topic])[topic].result()
        return all(shown[key].value == value for key, value in wanted.items())

    wait_for(f"{name} to have {wanted}", is_shown)


def delete(address: str, name: str) -> None:
    admin = _admin(address)
    admin.delete_topics([name], request_timeout=DEADLINE_SECONDS)[name].result()


def names(address: str) -> set[str]:
    admin = _admin(address)
    return set(admin.list_topics(timeout=DEADLINE_SECONDS).topics)
