"""kcat: an old librdkafka, so old request versions."""

import itertools
import json
import subprocess
from collections import defaultdict
from dataclasses import replace

from clients.record import CREATE_TIME, LOG_APPEND_TIME, Record
from testbed.batches import CODECS
from testbed.waiting import DEADLINE_SECONDS

TIMESTAMP_TYPES = {"create": CREATE_TIME, "logappend": LOG_APPEND_TIME}
KEY_END = "<end of key>"
RECORD_END = "<end of record>"


class Kcat:
    def expressible(self, record):
        """It sets no timestamps. With -Z, which a null value takes, an empty key is null too."""
        if record.value:
            return replace(record, timestamp_ms=None)
        return replace(record, key=record.key or b"kcat needs a key", timestamp_ms=None)

    def write(self, address, topics, records):
        # Headers, and whether an empty value means null, are set for a whole run.
        for flags, run in itertools.groupby(records, _flags):
            lines = b"".join(map(_line, run))
            for topic, (partition, codec) in itertools.product(topics, enumerate(CODECS)):
                target = ["-t", topic, "-p", str(partition), "-X", f"compression.codec={codec}"]
                _kcat(address, ["-P", *target, "-K", KEY_END, "-D", RECORD_END, *flags], lines)

    def read(self, address, ends):
        found = defaultdict(list)
        for topic in {topic for topic, _ in ends}:
            settings = ["-X", "check.crcs=true", "-X", "fetch.wait.max.ms=20"]
            output = _kcat(address, ["-C", "-t", topic, "-o", "beginning", "-e", "-J", *settings])
            for line in output.split(b"\n")[:-1]:
                # kcat copies bytes into its JSON as they are, and Latin-1 maps them one to one.
                message = json.loads(line.decode("latin-1"))
                found[topic, message["partition"]].append(_record(message))
        return found


def _kcat(address, arguments, stdin=b""):
    command = ["kcat", "-q", "-b", address, *arguments]
    return subprocess.check_output(command, input=stdin, timeout=DEADLINE_SECONDS)


def _flags(record):
    flags = ["-Z"] if record.value is None else []
    for name, value in record.headers:
        flags += ["-H", name if value is None else f"{name}={value.decode()}"]
    return flags


def _line(record):
    key = b"" if record.key is None else record.key + KEY_END.encode()
    return key + (record.value or b"") + RECORD_END.encode()


def _bytes(text):
    return None if text is None else text.encode("latin-1")


def _record(message):
    flat = message.get("headers", [])
    names = (_bytes(name).decode() for name in flat[::2])
    return Record(
        _bytes(message["key"]),
        _bytes(message["payload"]),
        tuple(zip(names, map(_bytes, flat[1::2]), strict=True)),
        message["ts"],
        TIMESTAMP_TYPES[message["tstype"]],
        message["offset"],
    )
