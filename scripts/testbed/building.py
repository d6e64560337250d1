"""Where Kafka's jars and the built programs are. Each call first makes what is missing."""

import subprocess

from testbed.server import REPOSITORY

KAFKA_SCRIPT = str(REPOSITORY / "scripts/kafka")
# For a JVM that lives for seconds.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def _answer(script: str, command: str) -> str:
    return subprocess.check_output([script, command], text=True).strip()


def built(name: str) -> str:
    """The directory that `scripts/programs NAME` builds."""
    return _answer(str(REPOSITORY / "scripts/programs"), name)


def classpath(classes: str) -> str:
    """That directory, and Kafka's jars."""
    return f"{classes}:{_answer(KAFKA_SCRIPT, 'classpath')}"


def mirror_classpath() -> str:
    return _answer(KAFKA_SCRIPT, "mirror-classpath")
