"""Writes batches to a topic, remembers which were acknowledged, and checks that they are kept."""

import random

from testbed import batches, topics
from testbed.raw_client import RawClient

PARTITIONS_PER_REQUEST = 500


class Ledger:
    def __init__(self, address, partitions):
        self.address = address
        self.topic = topics.create(address, "ledger", partitions)
        # For each partition, the acknowledged batches by their offsets.
        self.acknowledged = [{} for _ in range(partitions)]
        self._random = random.Random(self.topic)

    def write(self, value_bytes):
        """Sends one random record to every partition, and returns the error codes that came."""
        errors = set()
        with RawClient(self.address) as client:
            for indexes in self._groups():
                sent = {i: batches.encode([self._random.randbytes(value_bytes)]) for i in indexes}
                answers = client.produce(self.topic, sent)
                assert answers.keys() == sent.keys()
                for index, answer in answers.items():
                    if answer.error:
                        errors.add(answer.error)
                        continue
                    last = next(reversed(self.acknowledged[index]), -1)
                    assert answer.base_offset > last, f"partition {index} reused an offset"
                    self.acknowledged[index][answer.base_offset] = sent[index]
        return errors

    def check(self):
        """A refused record may be stored too, but no record twice, and with no gaps between."""
        with RawClient(self.address) as client:
            for indexes in self._groups():
                for index, stored in client.stored_batches(self.topic, indexes).items():
                    assert [batch.base_offset for batch in stored] == list(range(len(stored)))
                    kept = [batches.checksummed_part(batch.data) for batch in stored]
                    assert len(set(kept)) == len(kept), f"partition {index} has a record twice"
                    lost = [
                        offset
                        for offset, sent in self.acknowledged[index].items()
                        if kept[offset : offset + 1] != [batches.checksummed_part(sent)]
                    ]
                    assert not lost, f"partition {index} lost or changed offsets {lost}"

    def _groups(self):
        indexes = range(len(self.acknowledged))
        return [indexes[i : i + PARTITIONS_PER_REQUEST] for i in indexes[::PARTITIONS_PER_REQUEST]]
