"""What /metrics says is exact and bounded, and is what the manual, alerts and dashboard use."""

import json
import re
import shutil
import subprocess
from collections import defaultdict

import pytest
from confluent_kafka import Consumer, Producer
from prometheus_client.parser import text_string_to_metric_families

from secured import CERTIFICATE, audited, command_line
from testbed import batches, topics
from testbed.raw_client import KAFKA_STORAGE_ERROR, PartitionError, RawClient
from testbed.scraping import commit, scrape
from testbed.server import REPOSITORY
from testbed.threads import stopped_thread
from testbed.units import KIB
from testbed.waiting import DEADLINE_SECONDS, wait_for

ALERTS = REPOSITORY / "tuning/alerts.yml"
DASHBOARD = REPOSITORY / "tuning/dashboard.json"
MANUAL = REPOSITORY / "docs/monitoring.md"

# As the manual states them.
MAX_SERIES = 20_000
MAX_GROUP_ID_BYTES = 255

HOSTILE = 'a"} 1\ncorelog_forged{x="\\n\\ é\r'
FEW_COORDINATORS = {
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
}


class Page:
    def __init__(self, node):
        self.text = scrape(node.admin_address).decode()
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def named(self, name):
        return [sample for sample in self.samples if sample.name == f"corelog_{name}"]

    def by(self, label, name):
        sums = defaultdict(float)
        for sample in self.named(name):
            sums[sample.labels[label]] += sample.value
        return sums

    def sum(self, name, **labels):
        """None if there is no such series."""
        found = [it.value for it in self.named(name) if labels.items() <= it.labels.items()]
        return sum(found) if found else None


def page_where(node, holds):
    """A scrape may be half a second old."""
    return wait_for("the metrics to show it", lambda: holds(page := Page(node)) and page)


def promtool(*arguments, text=""):
    command = ["promtool", *arguments]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_known_traffic_is_counted_exactly_and_by_its_source(node):
    topic = topics.create(node.start().address, "counted", 2)
    batch, count = batches.encode([bytes(10 * KIB)] * 3), 30
    with RawClient(node.address) as client:
        for _ in range(count):
            assert client.produce(topic, {0: batch})[0].error == 0
        mixed = client.produce(topic, {1: batch, 2: batch})
        assert (mixed[1].error, mixed[2].error != 0) == (0, True)
        assert len(client.fetch(topic, {0: 0})[0]) == count
        page = page_where(node, lambda it: it.sum("shard_connections") == 1)

    assert page.sum("produced_records_total") == 3 * (count + 1)
    stored = (count + 1) * len(batch)
    assert page.sum("produced_bytes_total") == page.sum("log_bytes") == stored
    assert page.by("topic", "topic_log_bytes") == {topic: stored}
    assert page.by("partition", "partition_high_watermark") == {"0": 3 * count, "1": 3}
    errors = {name: n for name, n in page.by("error", "produce_errors_total").items() if n}
    assert errors == {"UNKNOWN_TOPIC_OR_PARTITION": 1}
    requests = page.by("api", "request_duration_seconds_count")
    assert (requests["Produce"], requests["Fetch"]) == (count + 1, 1)
    # Each produce waited for a sync of its own.
    assert page.sum("sync_duration_seconds_count") >= count + 1
    assert page.sum("disk_written_bytes_total") >= stored
    sources = {"tail_cache": count * len(batch), "disk": 0, "splice": 0}
    assert page.by("source", "fetched_bytes_total") == sources
    assert (page.sum("shard_replicas"), page.sum("controller"), page.sum("lease_held")) == (2, 1, 1)

    node.stop()
    with RawClient(node.start().address) as client:
        fetched = sum(len(it.data) for it in client.stored_batches(topic, [0])[0])
    sources = Page(node).by("source", "fetched_bytes_total")
    assert sources["splice"] > fetched / 2
    assert sum(sources.values()) == fetched == count * len(batch)


def test_damage_and_a_full_disk_are_shown(node):
    topic = topics.create(node.start().address, "troubled", 1)
    batch = batches.encode([bytes(30 * KIB)])
    with RawClient(node.address) as client:
        assert not any(client.produce(topic, {0: batch})[0].error for _ in range(10))
    node.stop()
    (segment,) = node.data_dir.glob("topics/*/*/*.log")
    with segment.open("r+b") as file:
        file.seek(KIB)
        file.write(b"damage")
    reserve = shutil.disk_usage(node.data_dir).total
    node.settings |= {"fetch.splice.enable": "false", "disk.reserve.bytes": reserve}
    with RawClient(node.start().address) as client:
        assert client.produce(topic, {0: batch})[0].error == KAFKA_STORAGE_ERROR
        with pytest.raises(PartitionError):
            client.fetch(topic, {0: 0})

    page = Page(node)
    assert (page.sum("damaged_segments"), page.sum("storage_faults_total")) == (1, 1)
    assert page.sum("disk_full_refusals_total") == 1
    assert page.sum("produce_errors_total", error="KAFKA_STORAGE_ERROR") == 1
    assert page.sum("disk_size_bytes") == page.sum("disk_reserve_bytes") == reserve


def test_failed_logins_and_denials_are_counted(node, estate):
    estate.secure(node).start()
    with pytest.raises(ConnectionError), RawClient(node.listener("SSL")) as client:
        client.metadata()
    command_line(node, estate.login("stranger", CERTIFICATE)).refusal("topic", "create", "mine")
    page = page_where(node, lambda it: it.sum("failed_logins_total") == 1)
    assert page.sum("denials_total") == len(audited(node, "denied")) > 0


def test_a_stuck_shard_is_named_and_holds_up_no_scrape(node):
    topic = topics.create(node.start().address, "stuck", 2)
    with RawClient(node.address) as client:
        client.produce(topic, dict.fromkeys([0, 1], batches.encode([b"one"])))
    before = page_where(node, lambda it: it.sum("shard_answering") == 2)
    with stopped_thread(node, "shard-1"):
        page = page_where(node, lambda it: it.sum("shard_answering") < 2)
    assert page.by("shard", "shard_answering") == {"0": 1, "1": 0}
    assert page.sum("produced_records_total") == 2
    assert page.sum("log_bytes") is None

    def stalled(page):
        return page.sum("shard_stalled_seconds_total", shard="1")

    # The scrape waited a second for it, and an idle shard's beat comes twice as often.
    page_where(node, lambda it: it.sum("log_bytes") and stalled(it) > stalled(before) + 0.4)


def test_groups_beyond_the_bound_are_left_out_whole_and_always_the_same(node):
    partitions = 2000
    node.settings["offsets.topic.num.partitions"] = 1
    topic = topics.create(node.start().address, "wide", partitions)
    fitting = MAX_SERIES // (1 + partitions)
    ids = [f"group-{number:02}" for number in range(fitting + 1)]
    commit(node.address, "a" * (MAX_GROUP_ID_BYTES + 1), topic, {0: 1})
    for group in reversed(ids):
        commit(node.address, group, topic, dict.fromkeys(range(partitions), 1))

    page = page_where(node, lambda it: it.sum("left_out_groups") == 2)
    assert page.by("group", "group_committed_offset") == dict.fromkeys(ids[:fitting], partitions)


def check_lag(pages, expected, scratch):
    """Has Prometheus's own engine apply the shipped rule to what the nodes served."""

    def series(name, labels):
        pairs = (f"{key}={json.dumps(value)}" for key, value in {**labels, "job": "j"}.items())
        return f"{name}{{{', '.join(pairs)}}}"

    served = [
        {"series": series(it.name, {**it.labels, "instance": str(at)}), "values": f"{it.value:g}"}
        for at, page in enumerate(pages)
        for it in (*page.named("partition_high_watermark"), *page.named("group_committed_offset"))
    ]
    rule = "corelog:group_lag"
    lags = [{"labels": series(rule, labels), "value": lag} for labels, lag in expected]
    query = {"expr": rule, "eval_time": "0m", "exp_samples": lags}
    test = {"interval": "1m", "input_series": served, "promql_expr_test": [query]}
    (scratch / "lag.json").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    promtool("test", "rules", scratch / "lag.json")


def test_a_cluster_shows_lag_and_a_dead_node_whichever_nodes_lead(new_cluster, cleanup, scratch):
    cluster = new_cluster(cleanup, FEW_COORDINATORS).start()
    topic = topics.create(cluster.bootstrap, "lagging", 3, replicas=3)
    partitions = cluster.metadata().of(topic)
    assert len({partition.leader for partition in partitions}) == 3
    for partition in partitions:
        with RawClient(cluster[partition.leader].address) as client:
            batch = batches.encode([b"record"] * 100 * (partition.index + 1))
            assert client.produce(topic, {partition.index: batch})[partition.index].error == 0
    commit(cluster.bootstrap, "all", topic, {0: 99, 1: 180, 2: 0})
    commit(cluster.bootstrap, HOSTILE, topic, {1: 150})
    lags = [({"group": "all", "topic": topic}, 321), ({"group": HOSTILE, "topic": topic}, 50)]

    def settled(nodes, under_replicated):
        pages = [Page(node) for node in nodes]
        ends = sum(it.sum("partition_high_watermark", topic=topic) or 0 for it in pages)
        offsets = sum(len(it.named("group_committed_offset")) for it in pages)
        behind = {it.sum("cluster_under_replicated_partitions") for it in pages}
        return (ends, offsets, behind) == (600, 4, {under_replicated}) and pages

    pages = wait_for("a healthy cluster", lambda: settled(cluster, 0))
    check_lag(pages, lags, scratch)
    assert sum(page.sum("controller") for page in pages) == 1
    assert all(page.sum("replication_received_bytes_total") > 1000 for page in pages)

    dead = next(node for node, it in zip(cluster, pages, strict=True) if it.named("group_members"))
    dead.kill()
    living = [node for node in cluster if node is not dead]
    # Those of the topic and of `__consumer_offsets`.
    pages = wait_for("the others to take over", lambda: settled(living, 6))
    check_lag(pages, lags, scratch)
    assert pages[0].by("state", "cluster_nodes") == {"active": 2, "fenced": 1, "stopping": 0}
    assert pages[0].sum("cluster_under_min_in_sync_partitions") == 0

    living[0].kill()
    alone = page_where(living[1], lambda it: it.sum("lease_held") == 0)
    assert alone.sum("cluster_partitions") is None


def dashboard_queries():
    """Each expression as Grafana would send it, with its legend."""
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [
        (target["expr"].replace("$__rate_interval", "1m"), target.get("legendFormat", ""))
        for panel in panels
        for target in panel["targets"]
    ]


def labels_in(text):
    lists = re.findall(r"\b(?:by|on) \(([^)]*)\)", text)
    single = re.findall(r'(\w+)=~?"', text) + re.findall(r"(?:\$labels\.|\{\{)(\w+)", text)
    return {*single, *(label for each in lists for label in each.split(", "))}


def test_the_manual_lists_what_is_served_and_alerts_and_dashboard_use_only_that(node, cleanup):
    node.settings |= FEW_COORDINATORS
    topic = topics.create(node.start().address, "shown", 1)
    commit(node.address, HOSTILE, topic, {0: 0})
    member = Consumer({"bootstrap.servers": node.address, "group.id": "joined"})
    cleanup.callback(member.close)
    member.subscribe([topic])
    producer = Producer({"bootstrap.servers": node.address, "transactional.id": topic})
    producer.init_transactions(DEADLINE_SECONDS)
    producer.begin_transaction()
    producer.produce(topic, "open")
    assert producer.flush(DEADLINE_SECONDS) == 0
    page = page_where(node, lambda it: it.sum("group_members") == 1)
    producer.abort_transaction(DEADLINE_SECONDS)

    promtool("check", "metrics", text=page.text)
    assert page.by("group", "group_members") == {HOSTILE: 0, "joined": 1}
    assert page.by("topic", "partition_last_stable_offset") == {topic: 0}
    served = {sample.name: set(sample.labels) for sample in page.samples}
    # A histogram is listed once, without its suffixes.
    names = re.findall(r"^# TYPE (\w+)", page.text, re.MULTILINE)
    families = {name: served.get(name, served.get(f"{name}_count")) for name in names}
    rows = re.findall(r"^\| `(corelog_\w+)` \|([^|]*)\|", MANUAL.read_text(), re.MULTILINE)
    assert {name: set(re.findall(r"\w+", labels)) for name, labels in rows} == families

    served |= {"corelog:group_lag": {"group", "topic"}}
    rules = re.split(r"- (?:alert|record): ", ALERTS.read_text())[1:]
    variables = json.loads(DASHBOARD.read_text())["templating"]["list"]
    queries = [*map(" ".join, dashboard_queries()), *(it["query"] for it in variables)]
    for text in (*rules, *queries):
        used = set(re.findall(r"corelog[_:]\w+", text))
        assert used <= served.keys(), text
        assert labels_in(text) <= {"job", "instance"}.union(*map(served.get, used)), text


def test_prometheus_accepts_the_rules_and_the_dashboard_and_every_alert_is_tested(scratch):
    tests = ALERTS.with_name("alerts.test.yml")
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tests)
    alerts = re.findall(r"- alert: (\w+)", ALERTS.read_text())
    assert re.findall(r'alertname="(\w+)"', tests.read_text()) == alerts

    rules = [
        {"record": f"query_{number}", "expr": expression}
        for number, (expression, _) in enumerate(dashboard_queries())
    ]
    (scratch / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", scratch / "rules.json")


def test_a_quick_run_of_the_measurement_gives_every_column(scratch):
    command = [REPOSITORY / "scripts/scrape", "--quick", "--data-dir", scratch]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (row,) = (line for line in done.stdout.splitlines() if line.startswith("| produce p99,"))
    assert all(float(cell.replace(",", "")) > 0 for cell in row.split("|")[2:-1])
