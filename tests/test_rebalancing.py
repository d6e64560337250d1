"""While members come and go, every record is read and no partition has two owners.

`Group` checks the ownership at every step. Records flow during each rebalance.
"""

import time

import pytest

import programs
from group import QUICK_GROUPS, Group
from numbered import NumberedProducer
from testbed import topics
from testbed.waiting import attempts

CONFLUENT = "confluent-kafka"
PROTOCOLS = ("eager", "cooperative", "consumer")
SECONDS_BETWEEN_RECORDS = 0.05


class Traffic:
    """A new topic, its producer, and the groups that read it."""

    def __init__(self, address, partitions, stack, directory):
        topic = topics.create(address, "rebalanced", partitions)
        settings = {"enable.idempotence": True, "reconnect.backoff.max.ms": 100}
        self._producer = NumberedProducer(address, topic, partitions, settings, self._value)
        self.new_group = lambda: stack.enter_context(Group(address, topic, partitions, directory))

    @staticmethod
    def _value(partition, offset):
        return f"{partition}:{offset}"

    def settle(self, *groups):
        """Produces until the groups have settled, and checks that each gets every record."""
        for _ in attempts("the groups to settle"):
            is_last = all(group.is_settled() for group in groups)
            for partition in range(len(self._producer.sent)):
                self._producer.send(partition)
            self._producer.flush()
            if is_last:
                break
            time.sleep(SECONDS_BETWEEN_RECORDS)

        ends = dict(enumerate(self._producer.sent))
        sent = {(index, at, self._value(index, at)) for index in ends for at in range(ends[index])}
        for group in groups:
            group.wait_for_records(sent)
            assert set(group.records) == sent
            group.wait_for_commits(ends)


@pytest.mark.any_broker
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_members_join_leave_and_are_killed(address, cleanup, scratch, protocol):
    traffic = Traffic(address, 4, cleanup, scratch)
    group = traffic.new_group()
    members = []
    # Fewer members than partitions, then as many, then more.
    for clients in ([CONFLUENT], ["java"], [CONFLUENT] * 2, [CONFLUENT] * 2):
        members += [group.join(client, protocol) for client in clients]
        traffic.settle(group)

    # The oldest member leads a classic group. Another joins while the dead one is waited for.
    victim = next(filter(group.owned_by, members))
    group.kill(victim)
    members.remove(victim)
    members.append(group.join(CONFLUENT, protocol))
    traffic.settle(group)

    for leavers in (members[:2], members[2:4], members[4:5]):
        for member in leavers:
            group.leave(member)
        traffic.settle(group)


@pytest.mark.any_broker
@pytest.mark.parametrize("protocol", ["cooperative", "consumer"])
def test_a_new_member_takes_only_its_share_from_the_others(address, cleanup, scratch, protocol):
    traffic = Traffic(address, 6, cleanup, scratch)
    group = traffic.new_group()
    for moved in (0, 3, 2):
        before = group.revocations
        group.join(CONFLUENT, protocol)
        traffic.settle(group)
        assert group.revocations - before == moved


# librdkafka's cooperative assignments carry data of its own, so Kafka does not convert its groups.
@pytest.mark.any_broker
@pytest.mark.parametrize("classic", [(CONFLUENT, "eager"), ("java", "cooperative")], ids="-".join)
def test_a_live_group_moves_to_the_consumer_protocol_and_back(address, cleanup, scratch, classic):
    traffic = Traffic(address, 6, cleanup, scratch)
    group = traffic.new_group()
    members = [group.join(*classic) for _ in range(2)]
    traffic.settle(group)
    assert group.describe().type.name == "CLASSIC"

    for successor, kind in [((CONFLUENT, "consumer"), "CONSUMER"), (classic, "CLASSIC")]:
        for index, old in enumerate(members):
            members[index] = group.join(*successor)
            traffic.settle(group)
            assert group.describe().type.name == "CONSUMER"
            group.leave(old)
            traffic.settle(group)
        assert group.describe().type.name == kind


@pytest.mark.any_broker
def test_two_groups_each_get_every_record(address, cleanup, scratch):
    traffic = Traffic(address, 4, cleanup, scratch)
    groups = {protocol: traffic.new_group() for protocol in ("eager", "consumer")}
    for _ in range(2):
        for protocol, group in groups.items():
            group.join(CONFLUENT, protocol)
        traffic.settle(*groups.values())


@pytest.mark.any_broker
def test_different_clients_share_one_group(address, cleanup, scratch):
    # kafkajs has no assignor in common with the others.
    clients = [client for client in programs.CLIENTS if client != "kafkajs"]
    traffic = Traffic(address, len(clients), cleanup, scratch)
    group = traffic.new_group()
    for client in clients:
        group.join(client, "eager")
    traffic.settle(group)


def test_stable_groups_do_not_rebalance_when_the_node_is_killed(new_node, cleanup, scratch):
    node = new_node(cleanup, QUICK_GROUPS).start()
    traffic = Traffic(node.address, 4, cleanup, scratch)
    groups = [traffic.new_group() for _ in PROTOCOLS]
    for group, protocol in zip(groups, PROTOCOLS, strict=True):
        group.join(CONFLUENT, protocol)
        group.join(CONFLUENT, protocol)
    traffic.settle(*groups)

    def histories():
        return [
            (group.revocations, {member.member_id for member in group.describe().members})
            for group in groups
        ]

    before = histories()
    node.kill()
    node.start()
    # This ends with a new commit from every member, which only a known member can make.
    traffic.settle(*groups)
    assert histories() == before
