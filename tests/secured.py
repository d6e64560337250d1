"""What a secured node and its clients need: certificates, tokens, passwords and their files."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from commands import CommandLine, unique
from testbed.certificates import Authority, share, write_properties

ADMIN = "admin"
PASSWORD = "open-sesame"
CERTIFICATE = "certificate"
MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN", "OAUTHBEARER")
ISSUER, AUDIENCE = "https://issuer.test", "corelog"
_SECURITY = "org.apache.kafka.common.security"


class Provider:
    """Signs tokens."""

    def __init__(self, key_id="first"):
        self._key = rsa.generate_private_key(65537, 2048)
        self._key_id = key_id

    def key_set(self):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return json.dumps({"keys": [{**key, "kid": self._key_id}]})

    def token(self, user, **changes):
        """A claim that is changed to None is left out."""
        claims = {"sub": user, "iss": ISSUER, "aud": AUDIENCE, "exp": int(time.time()) + 3600}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        return jwt.encode(claims, self._key, "RS256", {"kid": self._key_id})


@dataclass(frozen=True)
class Login:
    listener: str
    properties: Path
    # For the programs in `programs`.
    environment: dict[str, str]


class Estate:
    """A node gets the listeners SSL and SASL_SSL. On its plaintext one, all may do everything."""

    def __init__(self, directory):
        self.directory = directory
        self.authority = Authority(directory)
        self.provider = Provider()
        self.key_set = self.write("keys.json", self.provider.key_set())
        self.settings = {
            **self.authority.settings(self.authority.issue("node")),
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^CN=([^,]*).*$/$1/L",
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "sasl.oauthbearer.jwks.endpoint.url": self.key_set.as_uri(),
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.bootstrap.user": ADMIN,
            "sasl.bootstrap.password.file": self.write("password", f"{PASSWORD}\r\n"),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
        }

    def write(self, name, text):
        (self.directory / name).write_text(text)
        return share(self.directory / name)

    def secure(self, node):
        node.settings = {**self.settings, **node.settings}
        node.listeners = [f"{name}://{node.host}:0" for name in ("SSL", "SASL_SSL")]
        return node

    def login(self, user, how="SCRAM-SHA-512", secret=None):
        name = unique(user)
        if how == CERTIFICATE:
            identity = self.authority.issue(name, f"/O=Shop/CN={user.upper()}")
            protocol, own = "SSL", self.authority.settings(identity)
            environment = {"CLIENT_IDENTITY": str(identity)}
        else:
            secret = secret or (self.provider.token(user) if how == "OAUTHBEARER" else PASSWORD)
            protocol, own = "SASL_SSL", self.authority.settings() | self._sasl(user, how, secret)
            environment = {"CLIENT_MECHANISM": how, "CLIENT_USER": user, "CLIENT_SECRET": secret}
        path = self.directory / f"{name}.properties"
        write_properties(path, {"security.protocol": protocol, **own})
        environment |= {
            "CLIENT_CA": str(self.authority.certificate),
            "CLIENT_PROPERTIES": str(path),
        }
        return Login(protocol, path, environment)

    def _sasl(self, user, how, secret):
        if how == "OAUTHBEARER":
            module = f"{_SECURITY}.oauthbearer.OAuthBearerLogin"
            return {
                "sasl.mechanism": how,
                "sasl.jaas.config": f"{module}Module required;",
                "sasl.login.callback.handler.class": f"{module}CallbackHandler",
                "sasl.oauthbearer.token.endpoint.url": self.write(unique("token"), secret).as_uri(),
            }
        module = "plain.Plain" if how == "PLAIN" else "scram.Scram"
        entry = f'{_SECURITY}.{module}LoginModule required username="{user}" password="{secret}";'
        return {"sasl.mechanism": how, "sasl.jaas.config": entry}


def command_line(node, login):
    flags = ("--command-config", login.properties)
    return CommandLine(node.binary, node.listener(login.listener), flags)


def new_user(admin, *operations):
    """A user who may do these with the topics and groups whose names begin with its own."""
    user = unique("user")
    admin("user", "set", user, stdin=PASSWORD.encode())
    if operations:
        admin(
            "acl",
            "add",
            "-u",
            user,
            "-o",
            ",".join(operations),
            "-t",
            user,
            "-g",
            user,
            "--prefixed",
        )
    return user


def audited(node, event):
    lines = (line.partition(" audit: ")[2] for line in node.process.log().splitlines())
    return [entry for entry in map(json.loads, filter(None, lines)) if entry["event"] == event]
