"""`corelog log recover-quorum`: two of three voters lose their disks, and the cluster goes on."""

import json
import shutil

from commands import CommandLine, numbers
from numbered import NumberedProducer
from testbed import consuming, topics

PARTITIONS = 3
SETTINGS = {"offsets.topic.num.partitions": 2, "group.initial.rebalance.delay.ms": 0}
PRODUCER = {"enable.idempotence": True, "reconnect.backoff.max.ms": 100}


def send(producer, count):
    for number in range(count):
        producer.send(number % PARTITIONS)
    producer.flush()


def metadata_files(node):
    return {path.name: path.read_bytes() for path in (node.data_dir / "metadata").iterdir()}


def voters(standing):
    return [member["node"] for member in standing["members"] if member["role"] == "voter"]


def test_one_survivor_of_three_brings_back_every_acknowledged_record(new_cluster, cleanup, log):
    cluster = new_cluster(cleanup, SETTINGS).start()
    survivor, early, late = cluster
    corelog = CommandLine(cluster.binary, cluster.bootstrap)
    cluster_id = corelog.json("cluster", "info")["cluster"]
    topic = topics.create(cluster.bootstrap, "kept", PARTITIONS, replicas=3)
    producer = NumberedProducer(cluster.bootstrap, topic, PARTITIONS, PRODUCER)
    producer.needs_offsets = False
    send(producer, 90)
    lines = corelog.new_topic("-p", 1, lines=100)
    assert corelog("consume", lines, "-g", "readers", "-n", 40) == numbers(0, 40)
    unreplicated = corelog.new_topic("-p", 3, "-r", 1)
    cluster.wait_until_in_sync()

    early.kill()
    late.kill()
    shutil.rmtree(early.data_dir)
    shutil.rmtree(late.data_dir)
    # An operator tries this first. The node takes the lost quorum's charter, and waits.
    early.spawn()

    def recover(*flags, status=0):
        return log("recover-quorum", survivor.data_dir, "--json", *flags, status=status)

    assert b"is in use" in recover("--confirm", status=1).stderr
    early.process.wait_for_line("Waiting for a controller")
    survivor.kill()
    files = metadata_files(survivor)
    preview = recover()
    found = json.loads(preview.stdout)
    assert (found["cluster"], found["node"], voters(found)) == (cluster_id, 1, [1, 2, 3])
    assert b"nothing was changed" in preview.stderr
    assert metadata_files(survivor) == files

    for _ in range(2):
        earlier, found = found, json.loads(recover("--confirm").stdout)
        assert voters(found) == [1]
        assert found["term"] > earlier["term"]

    cluster.start()
    early.wait_until_ready()
    assert "joining the recovered quorum" in early.process.log()
    cluster.wait_until_all_vote()
    corelog("cluster", "elect", unreplicated, "--unclean")
    cluster.wait_until_in_sync()
    assert corelog.json("cluster", "info")["cluster"] == cluster_id
    send(producer, 30)
    producer.check_all(consuming.read_all(cluster.bootstrap, topic, PARTITIONS))

    survivor.stop()
    corelog("produce", lines, stdin=numbers(100, 110))
    assert corelog("consume", lines, "-g", "readers", "-e") == numbers(40, 110)
