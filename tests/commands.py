"""Runs the `corelog` program as a user does, against one broker."""

import json
import subprocess
import uuid
from contextlib import contextmanager

from testbed.waiting import DEADLINE_SECONDS


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:12]}"


class CommandLine:
    def __init__(self, binary, address, flags=()):
        self.binary = binary
        self.address = address
        self.flags = flags

    def command(self, *arguments):
        return [self.binary, *(str(each) for each in arguments), "-b", self.address, *self.flags]

    def attempt(self, *arguments, stdin=b""):
        command = self.command(*arguments)
        return subprocess.run(command, input=stdin, capture_output=True, timeout=DEADLINE_SECONDS)

    def __call__(self, *arguments, stdin=b""):
        """The output of a command that must succeed without a word on standard error."""
        ended = self.attempt(*arguments, stdin=stdin)
        assert (ended.returncode, ended.stderr) == (0, b"")
        return ended.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def refusal(self, *arguments, stdin=b"", code=1):
        """The message of a command that must fail."""
        ended = self.attempt(*arguments, stdin=stdin)
        assert ended.returncode == code, ended
        return ended.stderr.decode()

    @contextmanager
    def running(self, *arguments):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(self.command(*arguments), **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def new_topic(self, *flags, lines=0):
        """Partition 0 gets the numbers from 0 as its first records."""
        topic = unique("topic")
        self("topic", "create", topic, *flags)
        if lines:
            self("produce", topic, "-p", 0, stdin=numbers(0, lines))
        return topic

    def records(self, topic, *flags):
        lines = self("consume", topic, "-e", "--json", *flags).splitlines()
        return [json.loads(line) for line in lines]

    def committed(self, group):
        partitions = self.json("group", "describe", group)["partitions"]
        return [partition["committed"] for partition in partitions]


def numbers(start, end):
    return b"".join(b"%d\n" % number for number in range(start, end))


def ends_quietly(process):
    return (process.wait(DEADLINE_SECONDS), process.stderr.read()) == (0, b"")
