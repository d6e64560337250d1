"""Keys and certificates as operators have them, good and bad, and what passes through TLS."""

import random
import socket
import ssl
import subprocess

import pytest

from commands import CommandLine, unique
from secured import ADMIN, CERTIFICATE, PASSWORD, Login, audited, command_line
from testbed.certificates import Authority, openssl, share, write_properties
from testbed.raw_client import RawClient
from testbed.waiting import wait_for

STORE_PASSWORD = "store-secret"


def subject_shown(node, estate):
    host, port = node.listener("SASL_SSL").split(":")
    context = ssl.create_default_context(cafile=estate.authority.certificate)
    with context.wrap_socket(socket.create_connection((host, port)), server_hostname=host) as tls:
        return tls.getpeercert()["subject"][0][0][1]


def pkcs12(identity):
    store = identity.with_suffix(".p12")
    openssl(
        "pkcs12", "-export", "-in", identity, "-out", store, "-passout", f"pass:{STORE_PASSWORD}"
    )
    return {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": share(store),
        "ssl.keystore.password": STORE_PASSWORD,
    }


def encrypted_key(identity):
    key = identity.with_suffix(".encrypted")
    openssl("pkcs8", "-topk8", "-in", identity, "-out", key, "-passout", f"pass:{STORE_PASSWORD}")
    files = {"ssl.keystore.location": identity.with_suffix(".crt"), "ssl.key.location": share(key)}
    return {**files, "ssl.key.password": STORE_PASSWORD}


def saved_on_windows(identity):
    identity.write_bytes(b"\xef\xbb\xbf" + identity.read_bytes().replace(b"\n", b"\r\n"))
    return {"ssl.keystore.location": identity}


@pytest.mark.parametrize("form", [pkcs12, encrypted_key, saved_on_windows])
def test_a_key_is_read_in_each_form(node, estate, form):
    name = unique("node")
    node.settings |= form(estate.authority.issue(name))
    assert subject_shown(estate.secure(node).start(), estate) == name


def test_the_stores_that_keytool_writes_serve_both_ends(node, estate, scratch):
    def keytool(words, store):
        command = ["keytool", *words.split(), "-keystore", store, "-storepass", STORE_PASSWORD]
        subprocess.run(command, check=True, capture_output=True, cwd=scratch)

    keytool(f"-genkeypair -keyalg RSA -dname CN={ADMIN} -ext san=ip:127.0.0.1", "keys")
    keytool("-exportcert -file certificate", "keys")
    keytool("-importcert -noprompt -file certificate", "trust")
    stores = {}
    for store, name in [("ssl.keystore", "keys"), ("ssl.truststore", "trust")]:
        stores |= {
            f"{store}.location": share(scratch / name),
            f"{store}.type": "JKS",
            f"{store}.password": STORE_PASSWORD,
        }
    node.settings |= stores
    properties = write_properties(scratch / "client", {"security.protocol": "SSL", **stores})
    admin = command_line(estate.secure(node).start(), Login("SSL", properties, {}))
    assert admin.json("user", "list")[0]["user"] == ADMIN


def test_a_wrong_file_stops_the_start_and_is_named(new_node, cleanup, estate, scratch):
    own, other = (estate.authority.issue(unique("node")) for _ in range(2))
    stray = Authority(scratch, "stray").certificate.read_text()
    garbage, store = estate.write(unique("garbage"), "one\ntwo\n"), "ssl.keystore.location"
    for name, path, more, cause in [
        (store, scratch / "missing", {}, "No such file"),
        (store, garbage, {}, "no certificate"),
        (store, own.with_suffix(".crt"), {}, "no private key"),
        (store, estate.write(unique("chain"), own.read_text() + stray), {}, "did not issue"),
        (store, own, {"ssl.keystore.type": "JKS"}, "set ssl.keystore.type=PEM"),
        (
            store,
            pkcs12(own)[store],
            pkcs12(own) | {"ssl.keystore.password": "mistyped"},
            "not open",
        ),
        ("ssl.key.location", other, {store: own}, "not that of the first certificate"),
        (
            "ssl.key.location",
            encrypted_key(own)["ssl.key.location"],
            {store: own},
            "ssl.key.password",
        ),
        ("ssl.truststore.location", garbage, {}, "no certificate"),
        ("sasl.bootstrap.password.file", garbage, {}, "more than one line"),
        ("sasl.oauthbearer.jwks.endpoint.url", garbage.as_uri(), {}, "not JSON"),
    ]:
        node = estate.secure(new_node(cleanup, {**more, name: path}))
        assert node.spawn().wait() == 1
        [line] = node.process.log().splitlines()
        assert str(path) in line
        assert cause in line
        assert "mistyped" not in line
        assert not node.data_dir.exists()


def test_a_new_certificate_is_shown_without_a_restart_and_a_broken_one_is_not(node, estate):
    first, second = unique("first"), unique("second")
    node.settings["ssl.keystore.location"] = store = estate.authority.issue(first)
    admin = command_line(estate.secure(node).start(), estate.login(ADMIN))
    topic = admin.new_topic(lines=1)
    with admin.running("consume", topic, "-o", "start") as consumer:
        assert (consumer.stdout.readline(), subject_shown(node, estate)) == (b"0\n", first)
        store.write_text("half a file")
        assert subject_shown(node, estate) == first
        assert f"keeping the earlier certificates: cannot use {store}" in node.process.log()
        estate.authority.issue(second).replace(store)
        assert subject_shown(node, estate) == second
        admin("produce", topic, stdin=b"1\n")
        assert consumer.stdout.readline() == b"1\n"


def test_a_client_with_the_wrong_protocol_or_certificate_is_refused_and_logged(
    node, estate, scratch
):
    estate.secure(node).start()

    def is_audited(reason):
        return wait_for(reason, lambda: reason in str(audited(node, "login_failed")) or None)

    with RawClient(node.listener("SSL")) as client, pytest.raises(ConnectionError):
        client.metadata()
    assert is_audited("it sent plaintext to a TLS port")

    tls = command_line(node, estate.login(ADMIN, CERTIFICATE))
    CommandLine(node.binary, node.address, tls.flags).refusal("topic", "list", "--timeout", "1s")
    node.process.wait_for_line("it began a TLS handshake on a listener without TLS")
    CommandLine(node.binary, node.listener("SASL_SSL"), tls.flags).refusal(
        "topic", "list", "--timeout", "1s"
    )
    assert is_audited("it sent Metadata before it had logged in")

    stray = Authority(scratch, "stray")
    for settings, reason in [
        (estate.authority.settings(), "sent no certificates"),
        (estate.authority.settings(stray.issue(ADMIN)), "UnknownIssuer"),
        (estate.authority.settings(estate.authority.issue("odd", "/O=Shop")), "no name for O=Shop"),
        (stray.settings(), "UnknownCA"),
    ]:
        properties = write_properties(scratch / "client", {"security.protocol": "SSL", **settings})
        command_line(node, Login("SSL", properties, {})).refusal("topic", "list", "--timeout", "1s")
        assert is_audited(reason)


def test_large_records_pass_whole_over_ipv6_from_memory_and_from_the_disk(node, estate):
    estate.secure(node).listeners = ["SASL_SSL://[::1]:0"]
    del node.settings["listener.name.ssl.ssl.client.auth"]
    rng, login = random.Random(1), estate.login(ADMIN)
    lines = b"".join(
        rng.randbytes(rng.randrange(400_000)).hex().encode() + b"\n" for _ in range(60)
    )
    admin = command_line(node.start(), login)
    assert admin.address.startswith("[::1]:")
    topic = admin.new_topic()
    admin("produce", topic, stdin=lines)
    assert admin("consume", topic, "-e") == lines
    node.stop()
    assert command_line(node.start(), login)("consume", topic, "-e") == lines


def test_the_first_user_is_made_once_and_credentials_stay_private(node, estate):
    admin = command_line(estate.secure(node).start(), estate.login(ADMIN))
    admin("user", "set", ADMIN, stdin=b"second-secret")
    node.stop()
    assert "invalid credentials" in command_line(node.start(), estate.login(ADMIN)).refusal(
        "user", "list"
    )
    command_line(node, estate.login(ADMIN, "PLAIN", "second-secret"))("user", "list")
    metadata = node.data_dir / "metadata"
    files = list(metadata.iterdir())
    assert [path.stat().st_mode & 0o077 for path in (metadata, *files)] == [0] * (1 + len(files))
    stored = b"".join(path.read_bytes() for path in files)
    assert ADMIN.encode() in stored
    assert not any(secret.encode() in stored for secret in (PASSWORD, "second-secret"))
