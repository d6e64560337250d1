"""Kafka's tools for reassignments, elections and the quorum work unchanged on a cluster."""

import functools
import json
import re
import subprocess
from contextlib import ExitStack

import pytest

import programs
from commands import CommandLine, numbers
from testbed.waiting import wait_for

REASSIGN = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"


@pytest.fixture(scope="module")
def nodes(new_cluster):
    """Three voters and a fourth node. Only 3 and 4 are ever stopped."""
    with ExitStack() as stack:
        cluster = new_cluster(stack, {"broker.session.timeout.ms": 2000})
        cluster.add()
        yield cluster


@pytest.fixture
def corelog(nodes):
    nodes.start().wait_until_in_sync()
    return CommandLine(nodes.binary, nodes[1].address)


@pytest.fixture
def tool(nodes):
    return functools.partial(programs.kafka_tool, nodes[1].address)


def written(path, document):
    path.write_text(json.dumps({"version": 1, **document}))
    return path


def moving_to(scratch, topic, replicas, index=0):
    partitions = [{"topic": topic, "partition": index, "replicas": replicas}]
    path = written(scratch / "moves.json", {"partitions": partitions})
    return f"--reassignment-json-file {path}"


def placed(nodes, topic):
    return [list(each.replicas) for each in nodes[1].metadata().of(topic)]


def test_a_reassignment_is_generated_executed_and_verified(nodes, corelog, tool, scratch):
    topic = corelog.new_topic("-p", 4, "-r", 2, lines=100)
    chosen = written(scratch / "topics.json", {"topics": [{"topic": topic}]})
    generated = tool(REASSIGN, f"--generate --topics-to-move-json-file {chosen} --broker-list 1,2")
    proposal = json.loads(generated.splitlines()[-1])
    moves = f"--reassignment-json-file {written(scratch / 'moves.json', proposal)}"

    before = placed(nodes, topic)
    with pytest.raises(subprocess.CalledProcessError) as refused:
        tool(REASSIGN, f"--execute {moves} --throttle 1000000")
    assert "replica.catch.up.bytes.per.second" in refused.value.output
    assert placed(nodes, topic) == before

    assert "Successfully started" in tool(REASSIGN, f"--execute {moves}")
    wanted = sorted((each["partition"], each["replicas"]) for each in proposal["partitions"])
    wait_for("the moves", lambda: list(enumerate(placed(nodes, topic))) == wanted)
    assert corelog.json("topic", "describe", topic)["settings"], "the refused throttle's remains"
    assert tool(REASSIGN, f"--verify {moves}").count("is completed") == 4
    wait_for("no throttle", lambda: not corelog.json("topic", "describe", topic)["settings"])
    assert corelog("consume", topic, "-e") == numbers(0, 100)


def test_a_reassignment_is_listed_and_cancelled(nodes, corelog, tool, scratch, monkeypatch):
    topic = corelog.new_topic("-p", 4, "-r", 1)
    index = placed(nodes, topic).index([4])
    corelog("produce", topic, "-p", index, stdin=(b"x" * 500_000 + b"\n") * 20)
    # At this rate the copy does not end while the test runs.
    monkeypatch.setitem(nodes[4].settings, "replica.catch.up.bytes.per.second", 1)
    nodes[4].restart()
    moves = moving_to(scratch, topic, [1], index)
    tool(REASSIGN, f"--execute {moves}")
    assert f"{topic}-{index}: replicas: 1,4. adding: 1. removing: 4." in tool(REASSIGN, "--list")
    assert f"reassignment for: {topic}-{index}" in tool(REASSIGN, f"--cancel {moves}")
    wait_for("the old replicas", lambda: placed(nodes, topic)[index] == [4])
    nodes[4].stop()


def test_unclean_and_preferred_elections_are_held(nodes, corelog, tool, scratch):
    topic = corelog.new_topic("-p", 1, "-r", 2, lines=5)
    tool(REASSIGN, f"--execute {moving_to(scratch, topic, [4, 3])}")
    wait_for("the move", lambda: placed(nodes, topic) == [[4, 3]])
    nodes.wait_until_in_sync()
    nodes[3].stop()
    corelog("produce", topic, stdin=b"only on node 4\n")
    nodes[4].stop()
    nodes[3].start()
    troubled = corelog.json("cluster", "status")["troubled"]
    assert [row["troubles"] for row in troubled if row["topic"] == topic] == [["offline"]]
    assert "without a leader" in corelog.refusal("cluster", "decommission", 4)

    def elect(kind):
        return tool(
            "LeaderElectionCommand", f"--election-type {kind} --topic {topic} --partition 0"
        )

    assert f"(UNCLEAN) for partitions {topic}-0" in elect("unclean")
    assert corelog("consume", topic, "-e") == numbers(0, 5)
    nodes.start().wait_until_in_sync()
    # The controller may have been first, which the tool also reports as a success.
    assert f"{topic}-0" in elect("preferred")
    wait_for("the preferred leader", lambda: nodes[1].metadata().of(topic)[0].leader == 4)
    assert corelog("consume", topic, "-e") == numbers(0, 5)


def test_the_quorum_is_described(corelog, tool):
    ours = corelog.json("cluster", "status")
    facts = dict(re.findall(r"(\w+): +(.*)", tool("MetadataQuorumCommand", "describe --status")))
    assert (facts["ClusterId"], int(facts["LeaderId"])) == (ours["cluster"], ours["controller"])
    voters, observers = (json.loads(facts[name]) for name in ["CurrentVoters", "CurrentObservers"])
    assert sorted(each["id"] for each in voters) == [1, 2, 3]
    assert all(each["endpoints"][0].startswith("CONTROLLER://127.0.0.1:") for each in voters)
    assert [each["id"] for each in observers] == [4]

    table = tool("MetadataQuorumCommand", "describe --replication --human-readable")
    roles = [line.split()[-1] for line in table.splitlines() if "ms ago" in line]
    assert roles == ["Leader", "Follower", "Follower", "Observer"]
