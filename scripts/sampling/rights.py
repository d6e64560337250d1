"""The sample's users, ACLs and quotas, and enough changes for a snapshot of the metadata."""

import subprocess

from confluent_kafka.admin import (  # type: ignore[attr-defined]  # It has no __all__.
    AclBinding,
    AclBindingFilter,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from sampling.writer import Writer
from testbed.node import Node
from testbed.waiting import wait_for


def add_user(writer: Writer, name: str, mechanism: str) -> None:
    password = f"password of {name}"
    info = ScramCredentialInfo(ScramMechanism[mechanism.replace("-", "_")], 4096)
    change = UserScramCredentialUpsertion(name, info, password.encode())
    writer.admin.alter_user_scram_credentials([change])[name].result()
    writer.contents.users.append({"name": name, "mechanism": mechanism, "password": password})


def add_acl(writer: Writer, *parts: str) -> None:
    """Resource type, name, pattern type, principal, host, operation and permission."""
    for created in writer.admin.create_acls([AclBinding(*parts)]).values():
        created.result()
    writer.contents.acls.append(list(parts))


def add_quota(writer: Writer, node: Node, **quota: str | int) -> None:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in quota.items()]
    command = [str(node.binary), "quota", "set", "-b", writer.address, *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    owner = {name: quota.get(name) for name in ("user", "client_id")}
    rates = {f"{name}_bytes_per_second": quota.get(name) for name in ("produce", "fetch")}
    writer.contents.quotas.append(owner | rates)


def force_a_snapshot(writer: Writer, node: Node) -> None:
    """Adds and removes many ACLs. The first user, whom no ACL names, then appears a second time."""
    name = writer.contents.users[0]["name"].encode()
    rest = ("LITERAL", "User:passing", "*", "READ", "ALLOW")
    passing = [AclBinding("GROUP", f"{number:01000}", *rest) for number in range(150)]
    for created in writer.admin.create_acls(passing).values():
        created.result()
    every = AclBindingFilter("GROUP", None, *rest)  # type: ignore[arg-type]  # None is any name.
    for removed in writer.admin.delete_acls([every]).values():
        removed.result()

    def copies() -> int:
        return sum(log.read_bytes().count(name) for log in node.data_dir.glob("metadata/log-*"))

    wait_for("a snapshot of the metadata", lambda: copies() > 1)
