"""Three nodes with mutual TLS between them. Users, ACLs and quotas hold on each."""

import time

import pytest

from commands import numbers, unique
from secured import ADMIN, command_line, new_user
from testbed.raw_client import RawClient
from testbed.waiting import wait_for

BYTES_PER_SECOND = 200_000


@pytest.fixture
def cluster(new_cluster, cleanup, estate):
    cluster = new_cluster(cleanup, {"peer.security.protocol": "SSL", "quota.window.num": 1})
    for member in cluster:
        estate.secure(member)
    return cluster.start()


def test_users_acls_and_quotas_hold_on_every_node_through_a_failover_and_a_restart(cluster, estate):
    admin = command_line(cluster[1], estate.login(ADMIN))
    user, gone, hidden = new_user(admin, "read", "write"), new_user(admin), admin.new_topic()
    admin("quota", "set", "-u", user, "--produce", BYTES_PER_SECOND)
    admin("user", "delete", gone)
    admin("topic", "create", user, "-p", 3)
    logins = [estate.login(name) for name in (user, gone)]

    def check(member):
        own, deleted = (command_line(member, login) for login in logins)
        wait_for("the topic", lambda: own.json("topic", "list") or None)
        assert [each["topic"] for each in own.json("topic", "list")] == [user]
        assert hidden in own.refusal("produce", hidden, stdin=b"no\n")
        assert "invalid credentials" in deleted.refusal("topic", "list")

    def check_quota(partition):
        own, began = command_line(cluster.controller(), logins[0]), time.monotonic()
        # The second waits for what the first has used, though it is on another connection.
        for lines in (1, 2):
            with own.running("produce", user, "-p", partition) as producer:
                producer.communicate((b"x" * (BYTES_PER_SECOND // 2) + b"\n") * 3 * lines)
                assert producer.returncode == 0
        assert time.monotonic() - began > 1.5

    for member in cluster:
        check(member)
    victim = cluster.controller()
    victim.kill()
    for member in cluster:
        if member is not victim:
            check(member)
    check_quota(0)
    victim.start()
    cluster.wait_until_in_sync()
    cluster.kill()
    for member in cluster.start():
        check(member)
    check_quota(1)
    records = command_line(victim, logins[0])("consume", user, "-e").splitlines()
    assert len(records) == 18


def test_only_a_nodes_certificate_opens_the_peer_port(cluster, estate):
    admin = command_line(cluster[1], estate.login(ADMIN))
    topic = admin.new_topic(lines=50_000)
    cluster.wait_until_in_sync()
    with RawClient(cluster[1].peer_address) as client, pytest.raises(ConnectionError):
        client.metadata()

    name = unique("client")
    cluster[3].stop()
    cluster[3].settings["listener.name.peer.ssl.keystore.location"] = estate.authority.issue(name)
    cluster[3].settings["super.users"] += ";User:node"
    cluster[3].spawn()
    cluster[2].process.wait_for_line(f'that of "{name}", which is not in super.users')
    assert 3 not in cluster[2].metadata().of(topic)[0].in_sync
    assert "ready: " not in cluster[3].process.log()

    cluster[3].kill()
    admin("produce", topic, "-p", 0, stdin=numbers(50_000, 100_000))
    del cluster[3].settings["listener.name.peer.ssl.keystore.location"]
    cluster[3].start()
    cluster.wait_until_in_sync()
    cluster[1].kill()
    assert command_line(cluster[3], estate.login(ADMIN))("consume", topic, "-e") == numbers(
        0, 100_000
    )
