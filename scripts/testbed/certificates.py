"""Authorities and certificates, made by OpenSSL as an operator would make them."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2")
THIS_MACHINE = "subjectAltName=IP:127.0.0.1,IP:::1,DNS:localhost"


def openssl(*arguments: object) -> str:
    command = ["openssl", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def share(path: Path) -> Path:
    """Gives a file to the owner of its directory, who may be the node's user."""
    owner = path.parent.stat()
    os.chown(path, owner.st_uid, owner.st_gid)
    path.chmod(0o600)
    return path


class Authority:
    def __init__(self, directory: Path, name: str = "authority") -> None:
        self.certificate = directory / f"{name}.crt"
        self._key = directory / f"{name}.key"
        files = ("-keyout", self._key, "-out", self.certificate)
        usage = ("-addext", "keyUsage=keyCertSign")
        openssl("req", "-x509", *NEW_KEY, *files, *usage, "-subj", f"/CN={name}")

    def issue(self, name: str, subject: str | None = None, hosts: str = THIS_MACHINE) -> Path:
        """`NAME.pem`, with a certificate and its key. Also `NAME.crt` and `NAME.key`."""
        both = self.certificate.with_name(f"{name}.pem")
        certificate, key = both.with_suffix(".crt"), both.with_suffix(".key")
        openssl(
            *("req", "-x509", *NEW_KEY, "-keyout", key, "-out", certificate),
            *("-CA", self.certificate, "-CAkey", self._key, "-subj", subject or f"/CN={name}"),
            *("-addext", hosts, "-addext", "basicConstraints=CA:FALSE"),
        )
        both.write_text(certificate.read_text() + share(key).read_text())
        return share(both)

    def settings(self, identity: Path | None = None) -> dict[str, object]:
        """Kafka's settings to trust this authority, and perhaps to show a certificate."""
        trust = {"ssl.truststore.type": "PEM", "ssl.truststore.location": self.certificate}
        own = {"ssl.keystore.type": "PEM", "ssl.keystore.location": identity}
        return {**trust, **(own if identity else {})}


def write_properties(path: Path, settings: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return share(path)
