"""A node that cannot work gives up its partitions and says so, and a lone node never does."""

import signal
import time
from contextlib import closing
from http.client import HTTPConnection

from testbed import topics
from testbed.raw_client import RawClient
from testbed.threads import stopped_thread
from testbed.waiting import DEADLINE_SECONDS, wait_for


def is_ready(node):
    with closing(HTTPConnection(node.admin_address, timeout=DEADLINE_SECONDS)) as connection:
        connection.request("GET", "/health/ready")
        return connection.getresponse().status == 200


def test_a_node_with_a_stuck_shard_is_fenced_until_the_shard_runs_again(cluster):
    cluster.start()
    topic = topics.create(cluster.bootstrap, "stuck", 3, replicas=3)
    stuck = cluster.controller()
    witness = next(node for node in cluster if node is not stuck)
    wait_for("the node to be ready", lambda: is_ready(stuck))

    def is_replaced():
        leaders = {partition.leader for partition in witness.metadata().of(topic)}
        return not leaders & {-1, stuck.id}

    with stopped_thread(stuck, "shard-1"):
        stuck.process.wait_for_line("sending no heartbeats: a shard")
        wait_for("the others to lead", is_replaced)
        assert not is_ready(stuck)
    wait_for("the node to be ready again", lambda: is_ready(stuck))
    cluster.wait_until_in_sync()


def test_a_lone_node_keeps_its_partitions_through_any_pause(node):
    # The shortest session, which the pauses below outlast many times.
    node.settings["broker.session.timeout.ms"] = 70
    topic = topics.create(node.start().address, "paused", 2)
    with stopped_thread(node, "shard-1"):
        time.sleep(0.4)
        assert is_ready(node)
    node.process.send(signal.SIGSTOP)
    time.sleep(0.4)
    node.process.send(signal.SIGCONT)

    topics.create(node.address, "later", 1)
    with RawClient(node.address) as client:
        assert [(each.leader, each.leader_epoch) for each in client.metadata().of(topic)] == [
            (1, 0)
        ] * 2
