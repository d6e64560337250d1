"""Eight real clients produce, consume in a group, commit and resume."""

import pytest

import programs
from group import QUICK_GROUPS, Group
from testbed import topics

PARTITIONS = 3
RECORDS_EACH = 20
CASES = [
    *((client, "eager") for client in programs.CLIENTS),
    ("java", "consumer"),
    ("confluent-kafka", "consumer"),
]


@pytest.mark.any_broker
@pytest.mark.parametrize(("client", "protocol"), CASES)
def test_a_client_resumes_from_its_commits_after_the_node_is_killed(
    pytestconfig, new_node, cleanup, scratch, client, protocol
):
    # With --broker there is no kill, and the rest is the same.
    node = None if pytestconfig.option.broker else new_node(cleanup, QUICK_GROUPS).start()
    address = node.address if node else pytestconfig.option.broker
    topic = topics.create(address, client, PARTITIONS)
    group = cleanup.enter_context(Group(address, topic, PARTITIONS, scratch))

    def produce_and_consume(offsets):
        records = [(index, at, f"{index}:{at}") for index in range(PARTITIONS) for at in offsets]
        programs.produce(client, address, topic, [(index, value) for index, _, value in records])
        group.records.clear()
        member = group.join(client, protocol)
        group.wait_for_records(records)
        group.wait_for_commits(dict.fromkeys(range(PARTITIONS), offsets.stop))
        assert group.describe().type.name == ("CONSUMER" if protocol == "consumer" else "CLASSIC")
        group.leave(member)
        group.follow()
        assert sorted(group.records, key=lambda record: record[0]) == records
        assert not group.describe().members

    produce_and_consume(range(RECORDS_EACH))
    if node:
        node.kill()
        node.start()
    produce_and_consume(range(RECORDS_EACH, 2 * RECORDS_EACH))
