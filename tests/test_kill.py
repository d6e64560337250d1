"""kill -9 under an idempotent producer loses nothing that was acknowledged, and repeats nothing."""

import itertools
import random

import pytest

from numbered import NumberedProducer
from testbed import topics
from testbed.consuming import read_all
from testbed.node import cores_for
from testbed.units import MIB

PARTITIONS = 7
SHARD_COUNTS = (3, 1, 4, 2)
MAX_UNACKNOWLEDGED_RECORDS = 200
IDEMPOTENT = {
    "enable.idempotence": True,
    "linger.ms": 0,
    # Small batches, so that each partition has several in flight when the node dies.
    "batch.num.messages": 5,
    "message.timeout.ms": 0,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 100,
}


@pytest.mark.parametrize("kills", [4, pytest.param(20, marks=pytest.mark.long)])
def test_every_acknowledged_record_is_kept_once_and_in_order(node, kills):
    node.settings["journal.bytes"] = 2 * MIB
    # The large records then go straight to their segments, also when the disk is idle.
    node.settings["journal.crossover.bytes"] = MIB // 16
    node.start()
    topic = topics.create(node.address, "killed", PARTITIONS, {"segment.bytes": MIB})
    producer = NumberedProducer(node.address, topic, PARTITIONS, IDEMPOTENT)
    chance = random.Random()

    for shards in itertools.islice(itertools.cycle(SHARD_COUNTS), kills):
        # More than was in flight at the last kill, so that every life acknowledges new records.
        goal = producer.acknowledged_records + chance.randrange(500, 2000)
        producer.send_until(goal, MAX_UNACKNOWLEDGED_RECORDS, chance)
        node.kill()
        node.cores = cores_for(shards)
        node.start()

    producer.flush()
    producer.check_all(read_all(node.address, topic, PARTITIONS))
    assert len(list(node.data_dir.glob("topics/*/*/*.log"))) > PARTITIONS, "no segment rolled"
