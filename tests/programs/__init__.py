"""Eight real clients as small programs with one command line.

    PROGRAM produce ADDRESS TOPIC
    PROGRAM consume ADDRESS TOPIC GROUP PROTOCOL NAME
    PROGRAM transact ADDRESS TOPIC

`produce` sends each line `PARTITION VALUE` of standard input, and succeeds once all are
acknowledged. `consume` is a member of GROUP until its standard input ends, and then leaves. It
starts where the group has committed, or else at the earliest offset, and commits only what it has
printed. Its session is 6 s, the least that Kafka allows by default, with a heartbeat every 200 ms.

PROTOCOL is `eager`, or for Java and confluent-kafka also `cooperative` or `consumer`.

Java, confluent-kafka and franz-go have `transact`, with TOPIC as the transactional id. Each line
`commit|abort VALUE...` is a transaction, whose first value goes to partition 0, and so on. All are
acknowledged before it ends. These three consume with CLIENT_ISOLATION, if their environment has it.

With CLIENT_CA in their environment, Java, confluent-kafka, kafka-python and franz-go use TLS. They
show CLIENT_IDENTITY, or log in by CLIENT_MECHANISM, CLIENT_USER and CLIENT_SECRET. Java takes the
same from the file CLIENT_PROPERTIES.

A member prints each of these lines with one write, so that many can share a file:

    NAME assigned PARTITION...    before it reads them
    NAME revoked PARTITION...     before it tells the broker that it has given them up
    NAME record PARTITION OFFSET VALUE
"""

import functools
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from testbed.building import KAFKA_SCRIPT, QUICK_JVM, built, classpath, mirror_classpath
from testbed.server import Server
from testbed.waiting import DEADLINE_SECONDS

PYTHON_CLIENTS = ("confluent-kafka", "kafka-python", "aiokafka")
GO_CLIENTS = ("franz-go", "sarama", "kafka-go")
CLIENTS = ("java", *PYTHON_CLIENTS, *GO_CLIENTS, "kafkajs")

JAVA = ("java", *QUICK_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
LOG_CHARACTERS_SHOWN = 8000


@functools.cache
def command(client):
    """The start of the client's command line. The program is built if it has to be."""
    if client in PYTHON_CLIENTS:
        module = f"with_{client.replace('-', '_')}.py"
        return (sys.executable, Path(__file__).with_name("python") / module)
    if client in GO_CLIENTS:
        return (f"{built('go')}/program", client)
    if client == "kafkajs":
        return ("node", f"{built('node')}/program.js")
    assert client == "java"
    return java("Program")


def java(main_class):
    """The start of the command line of a class in java/."""
    return (*JAVA, "-cp", classpath(built("java")), main_class)


def connect(main_class):
    """The same for a class of Kafka Connect or MirrorMaker 2."""
    return (*JAVA, "-cp", mirror_classpath(), f"org.apache.kafka.connect.{main_class}")


@contextmanager
def running(arguments, log_path):
    """A program that is killed after the block. pytest shows its log's end beside a failure."""
    with Server(["setpriv", "--pdeathsig=KILL", *map(str, arguments)], log_path) as server:
        try:
            yield server
        finally:
            print(f"{log_path.name}:\n{server.log()[-LOG_CHARACTERS_SHOWN:]}")


def produce(client, address, topic, records, environment=None):
    """Sends (partition, value) pairs."""
    lines = "".join(f"{partition} {value}\n" for partition, value in records)
    arguments = [*command(client), "produce", address, topic]
    env = os.environ | (environment or {})
    subprocess.run(arguments, input=lines, text=True, check=True, timeout=DEADLINE_SECONDS, env=env)


def transact(client, address, topic, lines):
    arguments = [*command(client), "transact", address, topic]
    stdin = "".join(f"{line}\n" for line in lines)
    subprocess.run(arguments, input=stdin, text=True, check=True, timeout=DEADLINE_SECONDS)


def kafka_tool(address, name, arguments, stdin=""):
    """Runs one of Kafka's tools with arguments that hold no spaces, and returns its output."""
    command = [KAFKA_SCRIPT, "tool", name, "--bootstrap-server", address]
    return subprocess.check_output(
        [*command, *arguments.split()],
        input=stdin,
        text=True,
        timeout=DEADLINE_SECONDS,
        env={**os.environ, "JAVA_TOOL_OPTIONS": " ".join(QUICK_JVM)},
    )
