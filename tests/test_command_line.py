"""The commands that administer: topics, groups, transactions, the cluster, and how they fail."""

import signal
import socket
import subprocess

import confluent_kafka
import pytest

from commands import CommandLine, ends_quietly, numbers, unique
from testbed.waiting import DEADLINE_SECONDS

pytestmark = pytest.mark.any_broker


def table(output):
    return [line.split() for line in output.decode().splitlines()]


def own_settings(corelog, topic):
    settings = corelog.json("topic", "describe", topic)["settings"]
    return {setting["setting"]: setting["value"] for setting in settings}


def edges(corelog, topic):
    partitions = corelog.json("topic", "describe", topic)["partitions"]
    return [(partition["start"], partition["end"]) for partition in partitions]


def test_a_topic_is_created_listed_altered_and_deleted(corelog):
    topic = corelog.new_topic("-p", 2, "-r", 1, "-c", "retention.ms=86400000", lines=3)
    listing = table(corelog("topic", "list"))
    assert listing[0] == ["TOPIC", "PARTITIONS", "REPLICAS"]
    assert [topic, "2", "1"] in listing
    assert own_settings(corelog, topic) == {"retention.ms": "86400000"}
    inherited = corelog.json("topic", "describe", topic, "--all")["settings"]
    assert {"setting": "cleanup.policy", "value": "delete", "source": "default"} in inherited

    corelog("topic", "alter", topic, "-p", 3, "-c", "segment.ms=60000", "--reset", "retention.ms")
    assert own_settings(corelog, topic) == {"segment.ms": "60000"}
    assert edges(corelog, topic) == [(0, 3), (0, 0), (0, 0)]

    assert "exists already" in corelog.refusal("topic", "create", topic)
    again = corelog.json("topic", "create", topic, "--if-not-exists")
    assert again == [{"topic": topic, "status": "exists"}]
    corelog("topic", "delete", topic)
    assert topic not in corelog("topic", "list").decode()


def test_a_refused_change_changes_nothing(corelog):
    topic = corelog.new_topic("-p", 2)
    assert "retention.sm" in corelog.refusal("topic", "alter", topic, "-p3", "-cretention.sm=1")
    assert "has 2 partitions" in corelog.refusal("topic", "alter", topic, "-p1", "-csegment.ms=9")
    assert (len(edges(corelog, topic)), own_settings(corelog, topic)) == (2, {})


def test_delete_takes_names_and_goes_on_after_a_failure(corelog):
    kept, doomed = corelog.new_topic(), corelog.new_topic()
    message = corelog.refusal("topic", "delete", "topic-.*", "*", doomed)
    assert len(message.splitlines()) == 2
    names = {row["topic"] for row in corelog.json("topic", "list")}
    assert names & {kept, doomed} == {kept}


def test_trim_deletes_no_more_than_asked(corelog):
    topic = corelog.new_topic("-p", 2, lines=10)
    assert "ends at 0" in corelog.refusal("topic", "trim", topic, "-o", 4)
    assert edges(corelog, topic) == [(0, 10), (0, 0)]
    corelog("topic", "trim", topic, "-o", 4, "-p", 0)
    assert edges(corelog, topic) == [(4, 10), (0, 0)]
    corelog("topic", "trim", topic, "-o", "@-1h")
    corelog("topic", "trim", topic, "-o", "-1")
    assert corelog("consume", topic, "-e") == b"9\n"


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_is_described_and_changed_only_once_its_members_have_left(corelog, protocol):
    topic, group = corelog.new_topic(lines=10), unique("group")
    with corelog.running("consume", topic, "-g", group, "--protocol", protocol) as member:
        assert member.stdout.read(20) == numbers(0, 10)
        described = corelog.json("group", "describe", group)
        assert (described["protocol"], described["state"]) == (protocol, "Stable")
        [owner] = described["members"]
        assert (owner["client_id"], owner["partitions"]) == ("corelog-cli", 1)
        assert described["partitions"][0]["member"] == owner["member"]
        assert "live members" in corelog.refusal("group", "seek", group, "-o", 0, "-t", topic)
        assert "live members" in corelog.refusal("group", "delete", group)
        member.send_signal(signal.SIGINT)
        assert ends_quietly(member)

    moved = corelog.json("group", "seek", group, "--offset", "-3")
    assert moved == [{"topic": topic, "partition": 0, "previous": 10, "committed": 7}]
    assert [topic, "0", "7", "10", "3", "-"] in table(corelog("group", "describe", group))
    assert [group, protocol, "Empty"] in table(corelog("group", "list"))
    assert corelog("consume", topic, "-g", group, "-e") == numbers(7, 10)
    corelog("group", "delete", group)
    assert "does not exist" in corelog.refusal("group", "describe", group)


def test_an_open_transaction_is_shown_and_holds_readers_back_until_it_is_aborted(corelog):
    topic, name = corelog.new_topic("-p", 1), unique("writer")
    settings = {"bootstrap.servers": corelog.address, "transactional.id": name}
    producer = confluent_kafka.Producer(settings)
    producer.init_transactions(DEADLINE_SECONDS)
    producer.begin_transaction()
    producer.produce(topic, b"open")
    assert producer.flush(DEADLINE_SECONDS) == 0
    corelog("produce", topic, stdin=b"plain")

    states = {row["transactional_id"]: row["state"] for row in corelog.json("transaction", "list")}
    assert states[name] == "Ongoing"
    described = corelog.json("transaction", "describe", name)
    assert described["partitions"] == [{"topic": topic, "partition": 0}]
    assert corelog("consume", topic, "-e") == b"open\nplain\n"
    assert corelog("consume", topic, "-e", "--read-committed") == b""

    abort = ["transaction", "abort", "--topic", topic, "--partition", 0, "--start-offset"]
    assert "open ones start at [0]" in corelog.refusal(*abort, 1)
    corelog(*abort, 0)
    assert corelog("consume", topic, "-n", 1, "--read-committed") == b"plain\n"
    producer.abort_transaction(DEADLINE_SECONDS)


def test_a_name_cannot_steer_the_terminal(corelog):
    group = unique("\x1b[2J\nrow\x9b")
    corelog("group", "seek", group, "--offset", "end", "-t", corelog.new_topic())
    for output in [corelog("group", "list"), corelog("group", "describe", group)]:
        assert r"\u{1b}[2J\nrow\u{9b}" in output.decode()
        assert b"\x1b" not in output
    assert group in [row["group"] for row in corelog.json("group", "list")]


def test_cluster_info_names_the_broker(corelog):
    info = corelog.json("cluster", "info")
    [broker] = info["nodes"]
    assert corelog.address.endswith(f":{broker['port']}")
    assert info["controller"] == broker["node"]
    assert ["CLUSTER", info["cluster"]] in table(corelog("cluster", "info"))


def test_a_missing_topic_is_named_and_not_created(corelog):
    topic = unique("mistyped")
    for command in ["produce", "consume", "consume -g g", "topic describe", "topic trim -o end"]:
        message = corelog.refusal(*command.split(), topic, stdin=b"a\n")
        assert f'topic "{topic}": it does not exist' in message
    assert topic not in corelog("topic", "list").decode()
    corelog("produce", topic, "--create", stdin=b"a\n")
    assert corelog("consume", topic, "-e") == b"a\n"
    assert "has no partition 5" in corelog.refusal("produce", topic, "-p", 5)


def test_an_unreachable_broker_is_named(corelog):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        nobody = CommandLine(corelog.binary, f"127.0.0.1:{unlistening.getsockname()[1]}")
        for command in ["topic list", "group list", "cluster info", "produce t", "consume t"]:
            assert f"{nobody.address}: Connection refused" in nobody.refusal(*command.split())
        both = CommandLine(corelog.binary, f"{nobody.address},{corelog.address}")
        assert both.json("cluster", "info")["nodes"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("topic create t -p 0", "--partitions"),
        ("topic create t -c retention.ms", "KEY=VALUE"),
        ("topic alter t", "--set"),
        ("topic trim t", "--offset"),
        ("consume t -o yesterday", "@TIME"),
        ("consume t -f %q", "after %"),
        ("consume t -f %s --json", "--json"),
        ("consume t -g g -o 5", "group seek"),
        ("consume t -g g -p 0", "--group"),
    ],
)
def test_wrong_usage_exits_with_2(corelog, command, cause):
    assert cause in corelog.refusal(*command.split(), code=2)


def test_bash_completes_a_subcommand(corelog):
    script = """source <("$0" completions bash)
        COMP_WORDS=(corelog topic tr); COMP_CWORD=2; _corelog corelog tr topic
        echo "${COMPREPLY[@]}" """
    assert subprocess.check_output(["bash", "-c", script, corelog.binary]) == b"trim\n"
