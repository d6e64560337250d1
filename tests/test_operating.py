"""`corelog cluster` on real clusters: looking at one, growing it, and taking nodes out of it."""

import json
import random
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from commands import CommandLine, numbers
from numbered import NumberedProducer
from testbed import consuming, topics
from testbed.units import KIB
from testbed.waiting import DEADLINE_SECONDS, wait_for

PARTITIONS = 8
# No test here waits for a node to be fenced, so a busy machine need not fence one by accident.
PATIENT = {"broker.session.timeout.ms": 2000, "offsets.topic.num.partitions": 4}


def command_line(cluster):
    return CommandLine(cluster.binary, cluster.bootstrap)


def status(corelog):
    """The status, with its nodes by their ids."""
    shown = corelog.json("cluster", "status")
    return {**shown, "nodes": {node["node"]: node for node in shown["nodes"]}}


def column(corelog, name):
    return [node[name] for node in status(corelog)["nodes"].values()]


def finished(corelog, *arguments):
    """The report and the progress of a command that moves partitions."""
    ended = corelog.attempt("cluster", *arguments, "--json")
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout), ended.stderr.decode()


def line_with(process, words):
    """Reads the command's messages up to one that has these words."""
    seen = []
    with ThreadPoolExecutor(1) as pool:
        lines = (seen.append(line) or line.decode() for line in process.stderr)
        found = pool.submit(next, (line for line in lines if words in line), None)
        try:
            assert found.result(DEADLINE_SECONDS), seen
        except TimeoutError:
            process.kill()
            raise
        return found.result()


def stored_partitions(node, topic_id):
    return {int(path.name) for path in node.data_dir.glob(f"topics/{topic_id}/*")}


def value(partition, number):
    return random.Random(partition << 32 | number).randbytes(KIB)


@contextmanager
def under_load(cluster, topic):
    """An idempotent producer and a consumer, which check every record's place and bytes."""
    settings = {"enable.idempotence": True, "linger.ms": 1}
    producer = NumberedProducer(cluster.bootstrap, topic, PARTITIONS, settings, value)
    producer.needs_offsets = False
    reached, done = [0] * PARTITIONS, threading.Event()

    def send_to_all():
        for partition in range(PARTITIONS):
            producer.send(partition)

    def work():
        starts = dict.fromkeys(range(PARTITIONS), 0)
        with consuming.assigned_consumer(cluster.bootstrap, topic, starts) as consumer:
            while not done.is_set():
                send_to_all()
                producer.poll(0)
                producer.check(consumer.consume(1000, 0.02), reached)
            producer.flush()
            producer.check(consuming.take(consumer, sum(producer.sent) - sum(reached)), reached)

    for _ in range(300):
        send_to_all()
    producer.flush()
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(work)
        try:
            yield
        finally:
            done.set()
        load.result()
    assert min(producer.sent) > 300
    producer.check_all(consuming.read_all(cluster.bootstrap, topic, PARTITIONS))


def test_a_cluster_grows_and_shrinks_under_load_and_loses_nothing(new_cluster, cleanup):
    cluster = new_cluster(cleanup, PATIENT).start()
    corelog = command_line(cluster)
    topic = topics.create(cluster.bootstrap, "load", PARTITIONS, replicas=3)
    corelog("group", "seek", "readers", "--offset", "start", "-t", topic)
    with under_load(cluster, topic):
        first_files = wait_for("files", lambda: list(cluster[1].data_dir.glob("topics/*/7")))
        topic_id = first_files[0].parent.name

        def files_follow_the_replicas():
            partitions = cluster.metadata().of(topic)
            return all(
                stored_partitions(node, topic_id)
                == {each.index for each in partitions if node.id in each.replicas}
                for node in cluster
            )

        wait_for("every replica's files", files_follow_the_replicas)
        fourth = cluster.add().start()
        wait_for("the fourth node", lambda: column(corelog, "state") == ["running"] * 4)
        plan = corelog.json("cluster", "rebalance", "--dry-run")
        copies = [move for move in plan["moves"] if 4 in move["to"]]
        assert len(copies) == 9
        assert all(move["bytes"] > 300 * KIB for move in copies if move["topic"] == topic)
        assert column(corelog, "replicas") == [12, 12, 12, 0]

        with corelog.running("cluster", "rebalance", "--max-moves", 1) as interrupted:
            line_with(interrupted, "partitions")
            # Not SIGINT, which a test run that was started in the background passes on as ignored.
            interrupted.terminate()
            assert interrupted.wait(DEADLINE_SECONDS) == -signal.SIGTERM
        report, progress = finished(corelog, "rebalance")
        assert re.search(r"(\d+) of \1 partitions, (\S+ .iB) of \2\n$", progress), progress
        assert report["moved_bytes"] > 300 * KIB
        assert column(corelog, "replicas") == [9] * 4
        wait_for("even leaders", lambda: column(corelog, "leaders") == [3] * 4)
        assert finished(corelog, "rebalance")[0]["moved_partitions"] == 0
        wait_for("the dropped replicas' files to go", files_follow_the_replicas)

        with corelog.running("cluster", "decommission", 4, "--json") as decommission:
            line_with(decommission, "node 4 may be stopped")
            leaving = status(corelog)["nodes"][4]
            assert (leaving["state"], leaving["safe_to_stop"]) == ("leaving", True)
            wait_for("the fourth node's files to go", files_follow_the_replicas)
            fourth.stop()
            assert decommission.wait(DEADLINE_SECONDS) == 0
            report = json.load(decommission.stdout)
        assert (report["status"], report["moved_partitions"]) == ("removed", 9)
        wait_for("three nodes", lambda: column(corelog, "replicas") == [12] * 3)


def test_status_tells_why_a_node_is_needed_and_a_dead_voter_is_replaced(new_cluster, cleanup):
    cluster = new_cluster(cleanup, PATIENT)
    cluster[1].settings["broker.rack"] = "east"
    corelog = command_line(cluster.start())
    topic = corelog.new_topic("-p", 2, lines=10)
    cluster.wait_until_in_sync()
    shown = status(corelog)
    assert (shown["voters"], shown["partitions"], shown["troubled"]) == ([1, 2, 3], 2, [])
    assert shown["nodes"][shown["controller"]]["role"] == "controller"
    assert column(corelog, "rack") == ["east", None, None]
    assert column(corelog, "safe_to_stop") == [True] * 3
    corelog("cluster", "safe-to-stop", 1)
    assert "node 9 is not in the cluster" in corelog.refusal("cluster", "safe-to-stop", 9)
    assert "Too few nodes would remain" in corelog.refusal("cluster", "decommission", 3)
    assert column(corelog, "state") == ["running"] * 3

    cluster[3].stop()
    assert "no majority" in corelog.refusal("cluster", "voter", "remove", 1)
    corelog.new_topic("-p", 1, "-r", 2)
    wait_for("the node to be down", lambda: column(corelog, "state")[2] == "down")
    shown = status(corelog)
    assert (shown["under_replicated"], shown["offline"], shown["moving"]) == (2, 0, 0)
    assert [row["troubles"] for row in shown["troubled"]] == [["under-replicated"]] * 2
    assert shown["nodes"][3]["lag"] > 0
    refused = corelog.attempt("cluster", "safe-to-stop", 1)
    assert refused.returncode == 1
    assert f"{topic}-0 and 1 more would have too few replicas" in refused.stdout.decode()
    assert "1 of 3 voters would be no majority" in refused.stdout.decode()

    cluster.add().start()
    corelog = command_line(cluster)
    wait_for("the fourth node", lambda: column(corelog, "state")[3:] == ["running"])
    report, progress = finished(corelog, "decommission", 3)
    assert (report["status"], report["moved_partitions"]) == ("removed", 2)
    assert "node 4 votes in place of node 3" in progress
    wait_for("three nodes", lambda: list(status(corelog)["nodes"]) == [1, 2, 4])
    assert status(corelog)["voters"] == [1, 2, 4]

    cluster[1].stop()
    assert corelog("consume", topic, "-e") == numbers(0, 10)
    cluster[2].kill()

    def answer():
        asked = corelog.attempt("cluster", "safe-to-stop", 4)
        assert (asked.returncode, b"false" in asked.stdout) == (1, True), asked.stderr
        return asked.stdout

    wait_for("the quorum's loss to be told", lambda: b"no controller answers" in answer())


def test_moves_are_bounded_and_a_decommissioning_is_cancelled(new_cluster, cleanup):
    # At this rate no copy ends while the test runs.
    cluster = new_cluster(cleanup, {**PATIENT, "replica.catch.up.bytes.per.second": 1}).start()
    corelog = command_line(cluster)
    topic = corelog.new_topic("-p", 9, "-r", 1)
    before = cluster.metadata().of(topic)
    for partition in [each.index for each in before if each.leader == 3]:
        lines = (b"x" * 500 * KIB + b"\n") * 20
        corelog("produce", topic, "-p", partition, stdin=lines)
    # What is still in memory is sent at any rate.
    cluster[3].restart()
    wait_for("the sizes", lambda: (column(corelog, "bytes")[2] or 0) > 30_000 * KIB)
    assert len(corelog.json("cluster", "decommission", 3, "--dry-run")["moves"]) == 3
    assert column(corelog, "state") == ["running"] * 3

    with corelog.running("cluster", "decommission", 3, "--max-moves", 2) as decommission:
        assert line_with(decommission, "0 of 3 partitions").endswith("of 29.3 MiB\n")
        wait_for("two moves", lambda: status(corelog)["moving"] == 2)
        other = corelog.new_topic("-p", 6, "-r", 2)
        assert not any(3 in each.replicas for each in cluster.metadata().of(other))
        assert corelog.json("cluster", "decommission", 3, "--cancel")["cancelled_moves"] == 2
        line_with(decommission, "the decommissioning of node 3 was cancelled")
        assert decommission.wait(DEADLINE_SECONDS) == 1
    wait_for("no moves", lambda: status(corelog)["moving"] == 0)
    assert [it.replicas for it in cluster.metadata().of(topic)] == [it.replicas for it in before]
    assert column(corelog, "state") == ["running"] * 3


def test_a_lone_node_grows_into_a_cluster_that_outlives_it(new_cluster, cleanup):
    cluster = new_cluster(cleanup, PATIENT)
    first, voters = cluster[1], cluster[1].voters
    first.voters = [first]
    first.start()
    corelog = command_line(cluster)
    topic = corelog.new_topic("-p", 3, lines=100)
    assert corelog("consume", topic, "-g", "readers", "-n", 40) == numbers(0, 40)
    assert "too few nodes" in corelog.refusal("cluster", "decommission", 1)
    assert "need 3 nodes" in corelog.refusal("cluster", "rebalance", "--replicas", 3)

    first.stop()
    first.voters = voters
    cluster.start()
    wait_for("three voters", lambda: status(corelog)["voters"] == [1, 2, 3])
    finished(corelog, "rebalance", "--replicas", 3)
    assert column(corelog, "replicas") == [7] * 3
    corelog("cluster", "safe-to-stop", 1)
    first.stop()
    assert corelog("consume", topic, "-g", "readers", "-e") == numbers(40, 100)
