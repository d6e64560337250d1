"""The console, as an operator's browser meets it."""

import json
import re
import ssl
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import urlencode

import pytest
from confluent_kafka import Consumer, Producer
from playwright.sync_api import expect

from browsing import Tab, chromium
from commands import CommandLine, numbers
from secured import ADMIN, PASSWORD, audited, new_user
from testbed.waiting import DEADLINE_SECONDS, wait_for

ORDERS = 60
FIRST_ORDER_MS = 1000 * (int(time.time()) - 3600)
MARKUP = '"><img src=x onerror=alert(1)><script>alert(2)</script>&amp;'
HOSTILE = f"{MARKUP}\u202e\x1b/../?#"
HOSTILE_SHOWN = rf"{MARKUP}\u{{202e}}\u{{1b}}/../?#"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def shop(new_node):
    """A node with no authentication, and some topics and groups."""
    settings = {"group.initial.rebalance.delay.ms": 0, "offsets.topic.num.partitions": 1}
    with ExitStack() as stack:
        node = new_node(stack, settings).start()
        corelog = CommandLine(node.binary, node.address)
        corelog("topic", "create", "orders", "-p", 3, "-c", "retention.ms=86400000")
        corelog("topic", "create", "clicks", "-p", 120)
        corelog("topic", "create", "odd")
        producer = Producer({"bootstrap.servers": node.address, "compression.type": "lz4"})
        for number in range(ORDERS):
            value = json.dumps({"order": number, "items": ["tea", "milk"]})
            when, headers = FIRST_ORDER_MS + 1000 * number, [("shop", "north")]
            producer.produce("orders", value, f"ada-{number}", 0, timestamp=when, headers=headers)
        producer.produce("odd", HOSTILE, HOSTILE, headers=[(HOSTILE, HOSTILE), ("none", None)])
        producer.produce("odd", None, b"")
        producer.produce("odd", b"\xff\x00ok")
        producer.produce("odd", b"long " * 1000)
        assert producer.flush(DEADLINE_SECONDS) == 0
        corelog("group", "seek", "billing", "--offset", 45, "-t", "orders", "-p", 0)
        corelog("group", "seek", HOSTILE, "--offset", 1, "-t", "odd")
        yield node


@pytest.fixture
def tab(browser, shop):
    with Tab(browser, shop) as tab:
        yield tab


def ask(connection, path, form=None, **headers):
    """The response and its text."""
    with closing(connection):
        connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
        response = connection.getresponse()
        return response, response.read().decode()


def plain(node):
    return HTTPConnection(node.admin_address, timeout=DEADLINE_SECONDS)


def offsets(tab):
    return [int(offset) for offset in tab.column("records")]


def test_the_overview_shows_the_cluster_and_plots_what_is_produced(tab, shop):
    tab.open()
    assert tab.tiles() == {
        "Nodes running": "1 of 1",
        "Controller": "node 1",
        "Topics": "4",
        "Partitions": "125",
        "Under-replicated": "0",
        "Offline": "0",
    }
    row = ["1 this node", "running", shop.address, "–", "controller", "125", "125"]  # noqa: RUF001
    assert tab.rows("nodes") == [row]
    expect(tab.page.locator("#shards tbody tr")).to_have_count(2)
    assert sum(map(int, tab.column("shards", 5))) == 125

    producer = Producer({"bootstrap.servers": shop.address})

    def has_moved():
        producer.produce("clicks", b"x" * 1000)
        producer.flush(DEADLINE_SECONDS)
        latest = tab.texts(".legend .series-0 b")
        lines = tab.page.locator("svg path.series-0[d*=L]")
        return lines.count() == 4 and all(re.search("[1-9]", figure) for figure in latest)

    wait_for("a line and a figure above zero in every plot", has_moved)
    tab.screenshot("overview")


def test_topics_are_filtered_and_their_partitions_paged(tab):
    tab.open("topics")
    assert tab.column("topics") == ["clicks", "odd", "orders", "__consumer_offsets internal"]
    tab.screenshot("topics")
    tab.submit("Filter", filter="ORD")
    assert tab.rows("topics") == [["orders", "3", "1", "in sync", "Records"]]
    tab.press("orders")
    assert tab.rows("partitions")[0] == ["0", "in sync", "1", "1", "1", "0", "60", "Records"]
    tab.screenshot("topic")
    tab.press("Settings")
    assert tab.rows("settings")[0] == ["retention.ms", "86400000", "topic"]
    tab.screenshot("settings")

    tab.open("topic", topic="clicks")
    tab.press("Next")
    assert tab.column("partitions") == [str(number) for number in range(50, 100)]
    tab.submit("Filter", filter="119")
    assert tab.column("partitions") == ["119"]


def test_records_are_found_by_offset_and_time_and_shown_in_three_ways(tab):
    tab.open("records", topic="orders")
    assert offsets(tab) == list(range(35, 60))
    tab.screenshot("records")
    for step, expected in [
        ("Previous", range(10, 35)),
        ("Previous", range(10)),
        ("Next", range(10, 35)),
        ("Newest", range(35, 60)),
    ]:
        tab.press(step)
        assert offsets(tab) == list(expected)
    tab.submit("Show", **{"from": 7})
    assert offsets(tab) == list(range(7, 32))
    when = datetime.fromtimestamp(FIRST_ORDER_MS // 1000 + 57, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    tab.submit("Show", **{"from": f"@{when}"})
    order = {"order": 57, "items": ["tea", "milk"]}
    assert offsets(tab) == [57, 58, 59]
    assert tab.rows("records")[0][1:3] == [f"{when}.000Z", "ada-57"]
    assert tab.text(".value") == json.dumps(order)
    tab.press("JSON")
    assert tab.text(".value") == json.dumps(order, indent=2)
    tab.screenshot("records-json")
    tab.press("Hex")
    assert tab.text(".value").startswith("0000  7b 22 6f 72 64 65 72 22")
    tab.screenshot("records-hex")
    tab.submit("Show", partition=2, **{"from": ""})
    assert "There are no records here." in tab.text()


def test_keys_values_and_headers_stay_text_whatever_they_hold(tab):
    tab.open("records", topic="odd")
    assert tab.texts(".key") == [HOSTILE_SHOWN, "empty", "null", "null"]
    cut = ("long " * 1000)[:1024] + " cut: 1024 of 5000 bytes"
    assert tab.texts(".value") == [HOSTILE_SHOWN, "null", r"\xff\u{0}ok", cut]
    assert tab.texts(".headers > *") == [HOSTILE_SHOWN, HOSTILE_SHOWN, "none", "null"]
    tab.screenshot("records-hostile")
    for view in ("JSON", "Hex", "Text"):
        tab.press(view)
        assert tab.page.locator("main img, main script").count() == 0
    tab.press("Show more")
    assert tab.texts(".value") == ["long " * 1000]


def test_groups_show_their_lag_and_members_and_their_names_stay_text(tab, shop, cleanup):
    settings = {"group.id": "billing", "client.id": MARKUP, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": shop.address, **settings})
    cleanup.callback(consumer.close)
    consumer.subscribe(["orders"])
    wait_for("an assignment", lambda: (consumer.poll(0.05), consumer.assignment())[1])

    tab.open("groups")
    assert tab.rows("groups") == [
        [HOSTILE_SHOWN, "Empty", "classic", "1", "3"],
        ["billing", "Stable", "classic", "3", "15"],
    ]
    tab.screenshot("groups")
    tab.press("billing")
    [[member, client, _, _, owned]] = tab.rows("members")
    assert (client, owned, tab.tiles()["Lag"]) == (MARKUP, "3", "15")
    assert tab.rows("partitions")[0] == ["orders", "0", "45", "60", "15", member]
    tab.screenshot("group")

    tab.open("groups", filter=MARKUP)
    with tab.page.expect_navigation():
        tab.page.locator("#groups a").click()
    tab.submit("Filter", filter="odd")
    assert tab.text("h1") == f"Group {HOSTILE_SHOWN}"
    assert tab.column("partitions", 4) == ["3"]


def test_bad_input_is_answered_in_words(tab):
    for fields, status, words in [
        ({"partition": 3}, 404, "orders has no partition 3: it has 3"),
        ({"partition": MARKUP}, 400, "partition must be a whole number"),
        ({"from": 61}, 404, "it starts at 0 and ends at 60"),
        ({"from": "@noon"}, 400, "From is not a place in a log"),
        ({"view": "xml"}, 400, "text, json or hex"),
        ({"topic": HOSTILE}, 400, "A topic name may hold only"),
    ]:
        assert words in tab.refusal("records", status, **{"topic": "orders", **fields})
    tab.screenshot("problem")
    assert "no such page" in tab.refusal("nowhere", 404)


def test_only_the_nodes_own_host_names_get_pages_and_no_page_may_be_framed_or_kept(shop):
    response, text = ask(plain(shop), "/console/topics", Host="localhost:9644")
    assert response.status == 200
    assert "orders" in text
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    names = ("X-Content-Type-Options", "X-Frame-Options", "Cache-Control")
    assert [response.headers[name] for name in names] == ["nosniff", "DENY", "no-store"]
    for path in ("/console/topics", "/console/pulse"):
        response, text = ask(plain(shop), path, Host="rebound.test")
        assert (response.status, "this host name" in text) == (403, True)
    assert ask(plain(shop), "/health/ready", Host="rebound.test")[0].status == 200


def test_the_console_starts_on_first_use_and_creates_nothing(browser, node):
    def threads():
        tasks = Path(f"/proc/{node.process.pid}/task")
        return {path.read_text().strip() for path in tasks.glob("*/comm")}

    corelog = CommandLine(node.binary, node.start().address)
    topic = corelog.new_topic(lines=3)
    with Tab(browser, node) as tab:
        assert "console" not in threads()
        tab.open("records", topic=topic)
        assert tab.texts(".value") == ["0", "1", "2"]
        assert "console" in threads()
        for page in ("topic", "settings", "records"):
            assert "does not exist" in tab.refusal(page, 404, topic="missing")
        assert "no group" in tab.refusal("group", 404, group="missing")
        tab.open("groups")
        assert tab.rows("groups") == []
    assert [each["topic"] for each in corelog.json("topic", "list", "-i")] == [topic]


def test_a_dead_node_and_its_partitions_show_on_the_others(browser, cluster):
    corelog = CommandLine(cluster.binary, cluster.start()[1].address)
    corelog("topic", "create", "safe", "-p", 3, "-r", 3)
    corelog("topic", "create", "frail", "-p", 3, "-r", 1)
    cluster.wait_until_in_sync()
    cluster[3].kill()
    with Tab(browser, cluster[1]) as tab:

        def shows_the_loss():
            tab.open()
            names = ("Nodes running", "Under-replicated", "Offline")
            return [tab.tiles()[name] for name in names] == ["2 of 3", "3", "1"]

        wait_for("the overview to show the loss", shows_the_loss)
        assert tab.column("nodes", 1) == ["running", "running", "down"]
        tab.screenshot("overview-degraded")
        tab.open("topics", troubled="on")
        states = [state.strip() for state in tab.column("topics", 3)]
        assert states == ["1 offline", "3 under-replicated"]
        tab.open("topic", topic="frail")
        tab.screenshot("topic-degraded")
        for number, state, *_, end, _ in tab.rows("partitions"):
            if state == "offline":
                assert "no leader" in tab.refusal("records", 503, topic="frail", partition=number)
            else:
                assert end == "0"


def test_a_replica_that_is_being_added_is_not_missed(browser, new_cluster, cleanup):
    # At this rate the copy never ends, once a restart has left nothing in memory to send.
    cluster = new_cluster(cleanup, {"replica.catch.up.bytes.per.second": 1}).start()
    corelog = CommandLine(cluster.binary, cluster[1].address)
    topic = corelog.new_topic("-p", 3, "-r", 1)
    (moved,) = [each.index for each in cluster.metadata().of(topic) if each.leader == 3]
    corelog("produce", topic, "-p", moved, stdin=(b"x" * 500_000 + b"\n") * 20)
    cluster[3].restart()
    with corelog.running("cluster", "decommission", 3), Tab(browser, cluster[1]) as tab:

        def is_moving():
            tab.open("topic", topic=topic)
            _, _, leader, replicas, in_sync, *_ = tab.rows("partitions")[moved]
            return leader == in_sync == "3" != replicas

        wait_for("the move", is_moving)
        assert tab.column("partitions", 1) == ["in sync"] * 3
        tab.open("topics", troubled="on")
        assert tab.rows("topics") == []
        tab.open()
        assert tab.tiles()["Under-replicated"] == "0"
        assert corelog.json("cluster", "status")["moving"] == 1


def test_a_login_is_needed_and_shows_only_what_the_users_acls_allow(browser, node, estate):
    corelog = CommandLine(node.binary, estate.secure(node).start().address)
    user = new_user(corelog, "read")
    corelog("topic", "create", user, "secrets", "ledger")
    corelog("acl", "add", "-u", user, "-o", "describe", "-t", "ledger")
    for topic in (user, "ledger"):
        corelog("produce", topic, stdin=numbers(0, 2))
    corelog("group", "seek", "spies", "--offset", "start", "-t", "secrets")

    with Tab(browser, node) as tab:
        tab.open("topics")
        assert (tab.text("h1"), tab.rows("topics")) == ("Log in", [])
        began = time.monotonic()
        tab.submit("Log in", 403, user=user, password="guess")
        assert time.monotonic() - began >= 1
        assert tab.alert() == "The name or the password is wrong."
        assert audited(node, "login_failed")[0]["user"] == user
        tab.screenshot("login")

        tab.submit("Log in", user=user, password=PASSWORD)
        assert tab.column("topics") == ["ledger", user]
        [cookie] = tab.context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
        session = f"{cookie['name']}={cookie['value']}"
        tab.open("records", topic=user)
        assert tab.texts(".value") == ["0", "1"]
        assert "the right Read" in tab.refusal("records", 403, topic="ledger")
        for page, topic in [("records", "secrets"), ("topic", "missing"), ("settings", user)]:
            assert "The ACLs do not allow it" in tab.refusal(page, 403, topic=topic)
        assert {entry["user"] for entry in audited(node, "denied")} == {user}
        assert "no group" in tab.refusal("group", 404, group="spies")
        tab.open()
        assert "need the right Describe on the cluster" in tab.text()
        assert ask(plain(node), "/console/pulse", Cookie=session)[0].status == 403
        tab.screenshot("overview-restricted")

        foreign = {"Cookie": session, "Origin": "http://other.test"}
        assert ask(plain(node), "/console/logout", {"a": "b"}, **foreign)[0].status == 403
        assert "ledger" in ask(plain(node), "/console/topics", Cookie=session)[1]
        tab.submit("Log out")
        assert tab.text("h1") == "Log in"
        assert "ledger" not in ask(plain(node), "/console/topics", Cookie=session)[1]

        tab.submit("Log in", user=user, password=PASSWORD)
        assert tab.text(".user") == user
        corelog("user", "set", user, stdin=b"another")
        wait_for("the session to end", lambda: tab.open() or tab.text("h1") == "Log in")

        tab.submit("Log in", user=ADMIN, password=PASSWORD)
        expect(tab.page.locator("#shards tbody tr")).to_have_count(2)
        assert ask(plain(node), "/console/pulse")[0].status == 403


def test_the_admin_port_takes_tls_and_says_when_the_console_cannot_trust_the_node(node, estate):
    def log_in():
        address = node.process.wait_for_line(r"health probes are at https://([^/]+)/")[1]
        trust = ssl.create_default_context(cafile=estate.authority.certificate)
        connection = HTTPSConnection(address, timeout=DEADLINE_SECONDS, context=trust)
        form = {"user": ADMIN, "password": PASSWORD}
        return ask(connection, "/console/", form, Origin=f"https://{address}")

    estate.secure(node).settings["admin.ssl.enable"] = "true"
    node.start()
    response, _ = log_in()
    assert response.status == 303
    assert response.headers["Set-Cookie"].endswith("; Secure")

    node.stop()
    node.listeners = [f"SASL_SSL://{node.host}:0"]
    del node.settings["ssl.truststore.location"], node.settings["listener.name.ssl.ssl.client.auth"]
    node.start()
    response, text = log_in()
    assert (response.status, "Set ssl.truststore.location" in text) == (503, True)


def test_with_only_certificates_to_log_in_by_the_console_is_off_and_says_why(node, estate):
    estate.secure(node).listeners = [f"SSL://{node.host}:0"]
    response, text = ask(plain(node.start()), "/console/topics")
    assert (response.status, "no listener takes a password" in text) == (403, True)
    assert ask(plain(node), "/health/live")[0].status == 200
