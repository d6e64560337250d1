"""Kafka's own Java client, driven through JavaClient.java."""

import subprocess
from base64 import b64decode, b64encode
from collections import defaultdict
from pathlib import Path

from clients.record import Record
from programs import JAVA
from testbed.building import classpath
from testbed.waiting import DEADLINE_SECONDS

NULL = "-"


class Java:
    def __init__(self, build_dir):
        self._classpath = classpath(str(build_dir))
        source = Path(__file__).with_name("JavaClient.java")
        compiler = ["javac", "-proc:none", "-cp", self._classpath, "-d", build_dir]
        subprocess.run([*compiler, source], check=True)

    def expressible(self, record):
        return record

    def write(self, address, topics, records):
        self._run(["write", address, *topics], "".join(map(_line, records)))

    def read(self, address, ends):
        found = defaultdict(list)
        for line in self._run(["read", address, *{topic for topic, _ in ends}], "").splitlines():
            topic, partition, offset, kind, timestamp_ms, *fields = line.split(",")
            key, value, *flat = (None if field == NULL else b64decode(field) for field in fields)
            headers = tuple(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
            record = Record(key, value, headers, int(timestamp_ms), kind, int(offset))
            found[topic, int(partition)].append(record)
        return found

    def _run(self, arguments, stdin):
        command = [*JAVA, "-cp", self._classpath, "JavaClient", *arguments]
        return subprocess.check_output(command, input=stdin, text=True, timeout=DEADLINE_SECONDS)


def _line(record):
    fields = [record.key, record.value]
    for name, value in record.headers:
        fields += [name.encode(), value]
    encoded = (NULL if field is None else b64encode(field).decode() for field in fields)
    return ",".join([str(record.timestamp_ms), *encoded]) + "\n"
