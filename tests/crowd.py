"""Many connections to one topic: producers that send without waiting, and consumers that stall."""

import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from testbed import batches, topics
from testbed.raw_client import RawClient, fetch_request, produce_request
from testbed.units import KIB, MIB

# On loopback the kernel would take megabytes for each client. These sizes are a network's.
PRODUCER_SOCKET = [
    (socket.SOL_SOCKET, socket.SO_SNDBUF, 128 * KIB),
    (socket.IPPROTO_TCP, socket.TCP_MAXSEG, 8960),
]
CONSUMER_SOCKET = [
    (socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * KIB),
    (socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460),
]
# A producer sends this many before it reads an answer. Their answers fit its socket.
BATCHES_IN_FLIGHT = 1024
DISTINCT_REQUESTS = 16
PARTITIONS_PER_FETCH = 16


@dataclass(frozen=True)
class Shape:
    """Of a topic, and of the requests that write to it. Each batch is one record."""

    partitions: int
    batches_per_request: int
    value_bytes: int
    # Random bytes are padded with this many zeros and compressed.
    padding_bytes: int = 0

    def batch(self, chance):
        value = chance.randbytes(self.value_bytes) + bytes(self.padding_bytes)
        return batches.encode([value], gzipped=self.padding_bytes > 0)


class Crowd:
    def __init__(self, address, shape, cleanup):
        self._address, self._cleanup = address, cleanup
        settings = {"max.message.bytes": max(shape.value_bytes + KIB, MIB)}
        self.topic = topics.create(address, "crowd", shape.partitions, settings)
        # For each partition, what the log must hold at each offset.
        self._acknowledged = [{} for _ in range(shape.partitions)]
        self._random = random.Random(0)
        self._requests = []
        for number in range(max(DISTINCT_REQUESTS, shape.partitions // shape.batches_per_request)):
            first, batch = number * shape.batches_per_request, shape.batch(self._random)
            indexes = [(first + i) % shape.partitions for i in range(shape.batches_per_request)]
            frame = produce_request(self.topic, dict.fromkeys(indexes, batch))
            self._requests.append((frame, batches.checksummed_part(batch)))
        self._window = BATCHES_IN_FLIGHT // shape.batches_per_request
        self.request_bytes = len(self._requests[0][0])

    def connect(self, count, options=PRODUCER_SOCKET):
        clients = (RawClient(self._address, options=options) for _ in range(count))
        return [self._cleanup.enter_context(client) for client in clients]

    def acknowledged(self):
        return sum(map(len, self._acknowledged))

    @contextmanager
    def producing(self, clients, requests_each):
        """The clients write beside the block, whose end waits for them."""

        def produce(first, client):
            numbers = range(first, first + requests_each)
            for start in range(0, requests_each, self._window):
                exchange(client, numbers[start : start + self._window])

        def exchange(client, numbers):
            requests = [self._requests[number % len(self._requests)] for number in numbers]
            for frame, _ in requests:
                client.send(frame)
            for _, batch in requests:
                for index, answer in client.receive_produced().items():
                    assert answer.error == 0
                    assert answer.base_offset not in self._acknowledged[index]
                    self._acknowledged[index][answer.base_offset] = batch

        with ThreadPoolExecutor(len(clients)) as threads:
            running = [threads.submit(produce, *each) for each in enumerate(clients)]
            yield
            for each in running:
                each.result()

    def write(self, clients, requests_each):
        with self.producing(clients, requests_each):
            pass

    def stall(self, clients):
        """Each client asks for records from its own places in the log, and does not read them."""
        asked = []
        for client in clients:
            count = min(PARTITIONS_PER_FETCH, len(self._acknowledged))
            indexes = self._random.sample(range(len(self._acknowledged)), count)
            offsets = {i: self._random.randrange(len(self._acknowledged[i])) for i in indexes}
            client.send(fetch_request(self.topic, offsets))
            asked.append((client, offsets))
        for client in clients:
            client.await_answer()
        return asked

    def resume(self, asked):
        """The clients of `stall` read their answers at last, which must be the right ones."""

        def read(client, offsets):
            fetched = client.receive_fetched(self.topic)
            assert any(fetched.values())
            for index, found in fetched.items():
                self._compare(index, offsets[index], found)

        with ThreadPoolExecutor(len(asked)) as threads:
            list(threads.map(read, *zip(*asked, strict=True)))

    def check(self):
        """The log holds exactly what was acknowledged."""
        ends = {index: len(known) for index, known in enumerate(self._acknowledged)}
        reached = dict.fromkeys(ends, 0)
        with RawClient(self._address) as client:
            assert client.end_offsets(self.topic, ends) == ends
            while behind := {index: at for index, at in reached.items() if at < ends[index]}:
                fetched = client.fetch(self.topic, behind)
                assert any(fetched.values()), f"nothing came from {behind}"
                for index, found in fetched.items():
                    self._compare(index, reached[index], found)
                    reached[index] += len(found)

    def _compare(self, index, first, found):
        for offset, batch in enumerate(found, first):
            is_same = batches.checksummed_part(batch.data) == self._acknowledged[index][offset]
            assert is_same, f"partition {index} has other bytes at offset {offset}"
            assert batch.base_offset == offset
