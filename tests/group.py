"""A consumer group of real client processes, and the check that no partition has two owners.

The members append to one file. Each reports a loss before it tells the broker, and a gain after the
broker has told it, so the order of the lines is the order of the events.
"""

import itertools
import subprocess
import uuid

from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
)
from confluent_kafka.admin import AdminClient

import programs
from testbed.waiting import DEADLINE_SECONDS, wait_for

# The programs' own times, for the protocol in which the broker chooses them.
QUICK_GROUPS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.min.heartbeat.interval.ms": 200,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.session.timeout.ms": 6000,
}
# The admin client leaves these to its caller.
COORDINATOR_NOT_READY = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)


class Group:
    """Leaving its `with` block kills the members that remain."""

    def __init__(self, address, topic, partitions, directory):
        self.id = f"group-{uuid.uuid4().hex[:8]}"
        # (partition, offset, value), in the order of reading.
        self.records = []
        self.revocations = 0
        self._address = address
        self._topic = topic
        self._partitions = partitions
        self._members = {}
        self._owners = {}
        self._numbers = itertools.count(1)
        self._path = directory / self.id
        self._writer = self._path.open("ab", buffering=0)
        self._reader = self._path.open("rb")
        self._unfinished_line = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._members.values():
            with process:
                process.kill()
        self._writer.close()
        self._reader.close()
        # pytest shows this beside a failure.
        print(
            *(line for line in self._path.read_text().splitlines() if " record " not in line),
            sep="\n",
        )

    def join(self, client, protocol):
        """Starts a member, and returns its name."""
        name = f"{client}-{protocol}-{next(self._numbers)}"
        arguments = ["consume", self._address, self._topic, self.id, protocol, name]
        self._members[name] = subprocess.Popen(
            [*programs.command(client), *arguments], stdin=subprocess.PIPE, stdout=self._writer
        )
        return name

    def leave(self, name):
        self._members[name].stdin.close()
        assert self._members[name].wait(DEADLINE_SECONDS) == 0
        self._forget(name)

    def kill(self, name):
        with self._members[name] as process:
            process.kill()
        self._forget(name)

    def _forget(self, name):
        del self._members[name]
        self._writer.write(f"{name} gone\n".encode())

    def follow(self):
        """Takes in what the members have reported, and checks it."""
        for name, process in self._members.items():
            assert process.poll() is None, f"{name} has exited"
        *lines, self._unfinished_line = (self._unfinished_line + self._reader.read()).split(b"\n")
        for line in lines:
            self._apply(*line.decode().split())

    def _apply(self, name, event, *words):
        if event == "record":
            partition, offset, value = int(words[0]), int(words[1]), words[2]
            assert self._owners.get(partition) == name, f"{name} read {partition}, not its own"
            self.records.append((partition, offset, value))
        elif event == "assigned":
            for partition in map(int, words):
                owner = self._owners.setdefault(partition, name)
                assert owner == name, f"{name} was given {partition}, which {owner} still has"
        elif event == "revoked":
            self.revocations += len(words)
            self._release(name, map(int, words))
        else:
            assert event == "gone"
            self._release(name, self.owned_by(name))

    def _release(self, name, partitions):
        for partition in self.owned_by(name).intersection(partitions):
            del self._owners[partition]

    def owned_by(self, name):
        return {partition for partition, owner in self._owners.items() if owner == name}

    def is_settled(self):
        """The partitions are spread evenly, and the broker describes the same spread."""
        self.follow()
        shares = [sorted(self.owned_by(name)) for name in self._members]
        sizes = list(map(len, shares))
        if sum(sizes) < self._partitions or max(sizes) - min(sizes) > 1:
            return False
        described = self.describe()
        return described.state == ConsumerGroupState.STABLE and sorted(shares) == sorted(
            sorted(each.partition for each in member.assignment.topic_partitions)
            for member in described.members
        )

    def wait_for_records(self, records):
        def has_all():
            self.follow()
            return set(self.records) >= set(records)

        wait_for(f"{self.id} to read {len(records)} records", has_all)

    def wait_for_commits(self, offsets):
        wait_for(f"{self.id} to commit {offsets}", lambda: self.committed() == offsets)

    def describe(self):
        return self._ask(lambda admin: admin.describe_consumer_groups([self.id]))

    def committed(self):
        every_partition = [ConsumerGroupTopicPartitions(self.id)]
        answer = self._ask(lambda admin: admin.list_consumer_group_offsets(every_partition))
        return {each.partition: each.offset for each in answer.topic_partitions}

    def _ask(self, question):
        admin = AdminClient({"bootstrap.servers": self._address, "log_level": 2})

        def answer():
            try:
                return question(admin)[self.id].result()
            except KafkaException as error:
                if error.args[0].code() not in COORDINATOR_NOT_READY:
                    raise
                return None

        return wait_for(f"the coordinator of {self.id}", answer)
