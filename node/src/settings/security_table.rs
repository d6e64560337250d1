//! The rows of the table for encryption, logins, rights and limits on clients.

use super::kind::Kind::{AnyCase, Bool, Int, ListOf, OneOf, Secret, Text};
use super::setting::{INT, LONG, MIB, Name, Setting, node};

const PROTOCOLS: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
const STORE_TYPES: &[&str] = &["PKCS12", "PEM", "JKS"];

/// A listener can have its own, as `listener.name.NAME.SETTING`.
pub static FOR_LISTENERS: &[Setting] = &[
    node(
        "ssl.keystore.location",
        Text("a file"),
        "",
        "The node's certificates, its own first, and its key. It is read again when it changes.",
    ),
    node(
        "ssl.keystore.type",
        AnyCase(STORE_TYPES),
        "JKS",
        "With JKS, the file must be PKCS#12, which is what `keytool` writes.",
    ),
    node("ssl.keystore.password", Secret, "", "Opens a PKCS#12 key store."),
    node(
        "ssl.key.location",
        Text("a file"),
        "",
        "The key in PEM, if it is not in the file of the certificates.",
    ),
    node("ssl.key.password", Secret, "", "Opens an encrypted key in PEM."),
    node("ssl.keystore.key", Secret, "", "The key in PEM, in the place of a file."),
    node(
        "ssl.keystore.certificate.chain",
        Secret,
        "",
        "The certificates in PEM, in the place of a file.",
    ),
    node(
        "ssl.truststore.location",
        Text("a file"),
        "",
        "The authorities that vouch for clients and other nodes. It is read again when it changes.",
    ),
    node("ssl.truststore.type", AnyCase(STORE_TYPES), "JKS", "As `ssl.keystore.type`."),
    node("ssl.truststore.password", Secret, "", "Opens a PKCS#12 trust store."),
    node(
        "ssl.truststore.certificates",
        Secret,
        "",
        "The authorities in PEM, in the place of a file.",
    ),
    node(
        "ssl.client.auth",
        AnyCase(&["none", "requested", "required"]),
        "none",
        "Whether clients show certificates. As in Kafka, a SASL_SSL listener heeds only its own.",
    ),
    node(
        "ssl.principal.mapping.rules",
        Text("a list of RULE:PATTERN/REPLACEMENT/[L or U] and DEFAULT"),
        "DEFAULT",
        "The first that matches a certificate's subject gives the user's name.",
    ),
    node(
        "ssl.enabled.protocols",
        ListOf(&["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1"]),
        "TLSv1.2,TLSv1.3",
        "Versions before 1.2 are never used.",
    ),
    node(
        "ssl.cipher.suites",
        Text("a list of names"),
        "",
        "Only these, of the suites with forward secrecy and AES-GCM or ChaCha20.",
    ),
    node(
        "ssl.endpoint.identification.algorithm",
        AnyCase(&["", "https"]),
        "https",
        "If empty, another node's certificate need not be for its address.",
    ),
    node(
        "sasl.enabled.mechanisms",
        Text("a list of SCRAM-SHA-256, SCRAM-SHA-512, PLAIN and OAUTHBEARER"),
        "SCRAM-SHA-256,SCRAM-SHA-512",
        "PLAIN checks a password against the user's SCRAM credential.",
    ),
    node(
        "connections.max.reauth.ms",
        Int(0, INT),
        "0",
        "A client must log in again after this long, or is closed. 0 is never. A token's expiry \
         ends a session in any case.",
    ),
    node(
        "sasl.oauthbearer.jwks.endpoint.url",
        Text("a file:, https: or http: URL"),
        "",
        "The keys that sign tokens. OAUTHBEARER needs it, an issuer and an audience.",
    ),
    node(
        "sasl.oauthbearer.jwks.endpoint.refresh.ms",
        Int(1, LONG),
        "3600000",
        "A login reads the keys again if they are older, or if its token names another key.",
    ),
    node("sasl.oauthbearer.expected.issuer", Text("text"), "", "A token's `iss`."),
    node(
        "sasl.oauthbearer.expected.audience",
        Text("a list"),
        "",
        "A token's `aud` has one of these.",
    ),
    node("sasl.oauthbearer.sub.claim.name", Text("text"), "sub", "The claim with the user's name."),
    node(
        "sasl.oauthbearer.clock.skew.seconds",
        Int(0, 86_400),
        "30",
        "By how much a token may be expired, or not yet valid.",
    ),
];

pub fn rows() -> impl Iterator<Item = &'static Setting> {
    FOR_LISTENERS.iter().chain(FOR_THE_NODE)
}

pub static FOR_THE_NODE: &[Setting] = &[
    node(
        "authorizer.class.name",
        OneOf(&[
            "",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "kafka.security.authorizer.AclAuthorizer",
        ]),
        "",
        "Either name turns ACLs on. Without one, every client may do everything.",
    ),
    node(
        "super.users",
        Text("User:NAME, with semicolons between"),
        "",
        "No ACL binds them. Their certificates are also good for the peer port.",
    ),
    node(
        "allow.everyone.if.no.acl.found",
        Bool,
        "false",
        "Open a resource to all while no ACL is about it.",
    ),
    node(
        "sasl.bootstrap.user",
        Text("a name"),
        "",
        "A super user, which is created if the cluster has never had a user.",
    ),
    node("sasl.bootstrap.password.file", Text("a file"), "", "Its first password, on one line."),
    node(
        "sasl.server.max.receive.size",
        Int(1024, MIB),
        "65536",
        "The largest request before a login.",
    ),
    node(
        "connection.authentication.timeout.ms",
        Int(1, INT),
        "10000",
        "Close a connection that has not finished its TLS handshake and login by then.",
    ),
    node(
        "connection.failed.authentication.delay.ms",
        Int(0, INT),
        "100",
        "A failed login is answered this long after it arrived.",
    ),
    node(
        "peer.security.protocol",
        AnyCase(PROTOCOLS),
        "PLAINTEXT",
        "With SSL or SASL_SSL, nodes use mutual TLS among themselves. So they do if the \
         controller or inter-broker listener has TLS.",
    )
    .with_synonyms(&[Name::of("security.inter.broker.protocol")]),
    node(
        "inter.broker.listener.name",
        Text("a name"),
        "",
        "Nodes never use a listener for clients, but take this one's protocol as theirs.",
    ),
    node(
        "peer.allow.unauthenticated",
        Bool,
        "false",
        "Start although clients must authenticate and the peer port is open to the network.",
    ),
    node(
        "admin.ssl.enable",
        Bool,
        "false",
        "Serve all of the admin port with TLS, by the node's own `ssl.*` settings. It asks for no \
         certificates.",
    ),
    node("console.enable", Bool, "true", "Serve the console on the admin port."),
    node(
        "max.connections.per.ip",
        Int(0, INT),
        "2147483647",
        "Further connections from one address are closed at once.",
    ),
    node(
        "max.connections.per.ip.overrides",
        Text("a list of HOST:COUNT"),
        "",
        "Other limits for these addresses. A name is looked up at the start.",
    ),
    node(
        "quota.window.num",
        Int(1, 3600),
        "11",
        "After a pause, a client may use at once its quota for one window less than these.",
    ),
    node("quota.window.size.seconds", Int(1, 3600), "1", "The length of such a window."),
];
