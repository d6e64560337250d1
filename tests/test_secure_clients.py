"""Real clients and Kafka's tools, over TLS and with each way to log in."""

import functools
import json
import os
import subprocess
import time
from base64 import urlsafe_b64encode
from contextlib import ExitStack

import jwt
import pytest

import programs
from commands import unique
from secured import (
    ADMIN,
    CERTIFICATE,
    MECHANISMS,
    PASSWORD,
    Provider,
    audited,
    command_line,
    new_user,
)
from testbed.node import copy_binary
from testbed.waiting import DEADLINE_SECONDS, wait_for

CLIENTS = ("java", "confluent-kafka", "kafka-python", "franz-go")
SESSION_SECONDS = 2


@pytest.fixture(scope="module")
def node(new_node, estate):
    with ExitStack() as stack:
        yield estate.secure(
            new_node(stack, {"connections.max.reauth.ms": SESSION_SECONDS * 1000})
        ).start()


@pytest.fixture(scope="module")
def admin(node, estate):
    return command_line(node, estate.login(ADMIN))


@pytest.fixture(scope="module")
def user(admin):
    return new_user(admin, "read", "write")


@pytest.mark.parametrize("how", [CERTIFICATE, *MECHANISMS])
@pytest.mark.parametrize("client", [*CLIENTS, "sdk"])
def test_a_client_writes_as_its_user(node, estate, admin, user, client, how):
    topic, login = unique(user), estate.login(user, how)
    admin("topic", "create", topic)
    own = command_line(node, login)
    if client == "sdk":
        own("produce", topic, stdin=b"hello\n")
    else:
        programs.produce(client, own.address, topic, [(0, "hello")], login.environment)
    assert own("consume", topic, "-e") == b"hello\n"
    assert "right Delete" in own.refusal("topic", "delete", topic)


def test_members_of_groups_log_in_again_and_keep_their_connections(
    node, estate, admin, user, cleanup
):
    topic, login, members = unique(user), estate.login(user), []
    admin("topic", "create", topic)
    for client in CLIENTS:
        words = ["consume", node.listener(login.listener), topic, unique(user), "eager", client]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        member = subprocess.Popen(
            [*programs.command(client), *words], env=os.environ | login.environment, **pipes
        )
        members.append(cleanup.enter_context(member))
    sdk = cleanup.enter_context(command_line(node, login).running("consume", topic))
    for number in range(2):
        time.sleep(number * 2 * SESSION_SECONDS)
        admin("produce", topic, stdin=b"%d\n" % number)
        assert sdk.stdout.readline() == b"%d\n" % number
        for member in members:
            record = next(line for line in member.stdout if " record " in line)
            assert record.split()[2:] == ["0", str(number), str(number)]
    for member in members:
        member.stdin.close()
        assert member.wait(DEADLINE_SECONDS) == 0
    assert "its session ended" not in node.process.log()


@pytest.mark.parametrize("how", MECHANISMS[:3])
def test_a_wrong_password_and_an_unknown_user_are_told_the_same(node, estate, user, how):
    logins = [estate.login(name, how, "mistyped") for name in (user, "nobody-at-all")]
    wrong, unknown = (command_line(node, login).refusal("topic", "list") for login in logins)
    assert wrong == unknown
    assert "invalid credentials" in wrong
    assert [(each["user"], each["reason"]) for each in audited(node, "login_failed")[-2:]] == [
        (user, "the password is wrong"),
        (None, "there is no such user"),
    ]
    assert not any(word in node.process.log() for word in ("mistyped", "nobody-at-all", PASSWORD))


def test_only_a_token_that_the_provider_signed_for_this_cluster_logs_in(node, estate):
    token = functools.partial(estate.provider.token, ADMIN)
    header, claims, _ = token().split(".")
    unsigned = urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
    readable = jwt.decode(token(), options={"verify_signature": False})
    for secret, reason in [
        (token(exp=int(time.time()) - 100), "has expired"),
        (token(nbf=int(time.time()) + 100), "not valid yet"),
        (token(iss="https://other.test"), "another issuer"),
        (token(aud="other"), "another audience"),
        *((token(**{claim: None}), "lacks exp, iss or aud") for claim in ("exp", "iss", "aud")),
        (token(sub=None), "names no user"),
        (Provider().token(ADMIN), "no key of the set"),
        (f"{header}.{claims}.{estate.provider.token('other').split('.')[2]}", "no key of the set"),
        (jwt.encode(readable, "a" * 32, "HS256"), "no key of the set"),
        (f"{unsigned}.{claims}.", "no signed JWT"),
    ]:
        before = len(audited(node, "login_failed"))
        command_line(node, estate.login(ADMIN, "OAUTHBEARER", secret)).refusal("topic", "list")
        entries = wait_for(
            "the audit", lambda before=before: audited(node, "login_failed")[before:]
        )
        assert reason in entries[0]["reason"]
        assert claims not in node.process.log()


def test_a_providers_new_key_is_taken_without_a_restart(new_node, cleanup, estate):
    keys, later = estate.write(unique("keys"), estate.provider.key_set()), Provider("second")
    settings = {
        "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
        "sasl.oauthbearer.jwks.endpoint.refresh.ms": 1,
    }
    node = estate.secure(new_node(cleanup, settings)).start()
    old, new = (
        command_line(node, estate.login(ADMIN, "OAUTHBEARER", each.token(ADMIN)))
        for each in (estate.provider, later)
    )
    old("topic", "list")
    new.refusal("topic", "list")
    keys.write_text(later.key_set())
    new("topic", "list")
    old.refusal("topic", "list")


def test_kafkas_tools_manage_users_acls_and_quotas(node, estate, admin):
    user, address = unique("user"), node.listener("SASL_SSL")
    login = f"--command-config {estate.login(ADMIN).properties}"

    def configs(words):
        return programs.kafka_tool(address, "ConfigCommand", f"{login} --user {user} {words}")

    def acls(words):
        return programs.kafka_tool(address, "AclCommand", f"{login} --topic {user} {words}")

    configs(f"--alter --add-config SCRAM-SHA-512=[password={PASSWORD}]")
    configs("--alter --add-config producer_byte_rate=1000000")
    acls(f"--add --allow-principal User:{user} --producer --consumer --group {user}")
    own = command_line(node, estate.login(user))
    own("topic", "create", user)
    own("produce", user, stdin=b"hello\n")
    described = configs("--describe")
    assert "producer_byte_rate=1000000" in described
    assert "SCRAM-SHA-512=iterations=4096" in described
    assert f"principal=User:{user}, host=*, operation=WRITE, permissionType=ALLOW" in acls("--list")
    rates = {"produce_bytes_per_second": 1000000, "fetch_bytes_per_second": None}
    assert {"user": user, "client_id": None, **rates} in admin.json("quota", "list")

    acls("--remove --force")
    assert own.json("topic", "list") == []
    configs("--alter --delete-config SCRAM-SHA-512")
    assert "invalid credentials" in own.refusal("topic", "list")
    changes = json.dumps([audited(node, event) for event in ("acl_removed", "password_removed")])
    assert changes.count(user) > 1


def test_the_command_line_manages_users_acls_and_quotas(node, estate, admin):
    user = new_user(admin)
    own, rule = (
        command_line(node, estate.login(user)),
        ("-u", user, "-o", "create,write", "-t", user),
    )
    assert {"user": user, "mechanisms": list(MECHANISMS[:2])} in admin.json("user", "list")
    assert "right Create" in own.refusal("topic", "create", user)
    assert "right Alter" in own.refusal("acl", "add", *rule)
    assert audited(node, "denied")[-1].items() >= {"user": user, "operation": "Alter"}.items()

    added = admin.json("acl", "add", *rule)
    assert admin.json("acl", "list", "-u", f"User:{user}") == added
    assert [each["operation"] for each in added] == ["Write", "Create"]
    own("topic", "create", user)
    admin("acl", "add", "-u", user, "-o", "all", "-t", "*", "--deny", "--host", "127.0.0.0/8")
    assert own.json("topic", "list") == []
    assert admin.json("acl", "remove", *rule) == added
    assert "no such ACL" in admin.refusal("acl", "remove", *rule)
    assert "IP address" in admin.refusal("acl", "add", *rule, "--host", "example.test")

    owner = ("-u", user, "-c", "*")
    admin("quota", "set", *owner, "--produce", "1MB", "--fetch", "2KiB")
    admin("quota", "remove", *owner, "--produce")
    rates = {"produce_bytes_per_second": None, "fetch_bytes_per_second": 2048}
    assert {"user": user, "client_id": "*", **rates} in admin.json("quota", "list")
    assert "it is empty" in admin.refusal("user", "set", user, code=2)
    admin("user", "delete", user)
    assert "does not exist" in admin.refusal("user", "delete", user)


def test_the_load_generator_logs_in(node, estate, scratch):
    flags = ["-b", node.listener("SASL_SSL"), "--command-config", estate.login(ADMIN).properties]
    command = [
        copy_binary(scratch, "corelog-bench"),
        "run",
        *flags,
        "--rate",
        "2000",
        "--duration",
        "1s",
    ]
    assert subprocess.run(command, cwd=scratch, timeout=DEADLINE_SECONDS).returncode == 0
