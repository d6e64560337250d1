"""What TLS, ACLs and quotas cost. These start brokers of their own."""

import json
import subprocess
from collections.abc import Mapping
from functools import partial

from measure.brokers import Broker
from measure.figures import BROKER_CPU, BYTE_RATE
from measure.ratios import AtLeast
from measure.rounds import CORELOG, Figure, Figures
from measure.suite import traffic
from measure.suite.arena import SETTINGS, turn
from measure.suite.load import Load
from measure.suite.trial import Goal, Trial, Workload
from testbed.certificates import Authority, write_properties
from testbed.node import copy_binary
from testbed.units import MB

NO_AUTHORIZER = "corelog, no authorizer"
ALONE, UNTHROTTLED = "corelog, alone", "corelog, beside an unthrottled client"
QUOTA_BYTES_PER_SECOND = 20 * MB
QUIET = {"rate": 2000, "warm_up": "3s", "duration": "10s"}
NOISY_SECONDS = 15
NOISY_RATE = Figure("the other client's MB/s", 1)


def _start(trial: Trial, column: str, settings: Mapping[str, object]) -> Broker:
    broker = trial.stack.enter_context(
        trial.arena.session.broker(column, {**SETTINGS[column], **settings})
    )
    broker.freeze()
    return broker


def _command(trial: Trial, broker: Broker, *words: str) -> None:
    command = [str(copy_binary(trial.arena.session.directory)), *words, "-b", broker.address]
    with turn(broker):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _tls(trial: Trial) -> None:
    session = trial.arena.session
    authority = Authority(session.directory)
    settings = {
        **authority.settings(authority.issue("broker")),
        "listener.security.protocol.map": "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "PLAINTEXT",
    }
    client = {"security.protocol": "SSL", **authority.settings()}
    trial.flags = ["--command-config", str(write_properties(session.directory / "tls", client))]
    # The shared Kafka makes room for one that is warmed with TLS.
    trial.arena.close()
    trial.arena.warmed.clear()
    trial.stack.callback(trial.arena.warmed.clear)
    trial.brokers = {column: _start(trial, column, settings) for column in session.columns}
    Load(trial, "bulk", traffic.rates).compare(traffic.SEGMENT_BYTES)


def _acls(trial: Trial) -> None:
    """`keyed` asks for a decision with nearly every record."""
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    guarded = _start(trial, CORELOG, settings)
    users = [f"--user=user-{number}" for number in range(100)]
    topics = [f"--topic=topic-{number}" for number in range(49)]
    _command(trial, guarded, "acl", "add", "-o", "read", *users, *topics, "--topic=*")
    _command(
        trial, guarded, "acl", "add", "-o", "write", *users, *topics, "--topic=c", "--prefixed"
    )
    _command(trial, guarded, "acl", "add", "-o", "all", "--user=ANONYMOUS", "--topic=*")
    trial.brokers = {CORELOG: guarded, NO_AUTHORIZER: _start(trial, CORELOG, {})}
    load = Load(trial, "keyed", traffic.rates)
    load.learn_rates()
    trial.take_turns({column: partial(load.measure, column) for column in trial.brokers})


def _quotas(trial: Trial) -> None:
    broker = _start(trial, CORELOG, {"quota.window.num": 2})
    _command(
        trial, broker, "quota", "set", "-c", "throttled", "--produce", str(QUOTA_BYTES_PER_SECOND)
    )

    def quiet() -> Figures:
        return traffic.latencies(trial.run(broker, "latency", QUIET))

    def beside(client_id: str | None) -> Figures:
        with turn(broker):
            if not client_id:
                return quiet()
            file = write_properties(
                trial.arena.session.directory / client_id, {"client.id": client_id}
            )
            flags = ["--consumers=0", "--warm-up=0s", f"--duration={NOISY_SECONDS}s"]
            noise = ["run", "bulk", *flags, f"--command-config={file}"]
            with trial.running(broker, client_id, noise) as result:
                figures = quiet()
            return {
                **figures,
                NOISY_RATE: json.loads(result.read_text())["produced"]["megabytes_per_second"],
            }

    trial.shape = "2,000 records of 1 KiB a second, beside a producer of `bulk`"
    clients = {ALONE: None, CORELOG: "throttled", UNTHROTTLED: "unthrottled"}
    trial.take_turns({column: partial(beside, client_id) for column, client_id in clients.items()})


WORKLOADS = (
    Workload("tls", _tls, [Goal(BYTE_RATE, "1.5x", AtLeast(1.5)), Goal(BROKER_CPU)]),
    Workload(
        "acls",
        _acls,
        [Goal(traffic.RECORDS_PER_CPU, "over 0.97 of no authorizer's", peer=NO_AUTHORIZER)],
    ),
    Workload("quotas", _quotas, [Goal(traffic.P99, "beside that of the client alone", peer=ALONE)]),
)
