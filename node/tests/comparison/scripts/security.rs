//! Logins, and the APIs for ACLs, users and quotas.

use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialDeletion;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use crate::session::Session;
use crate::support::*;

const PRODUCE: &str = "producer_byte_rate";
const FETCH: &str = "consumer_byte_rate";

pub fn handshake(s: &mut Session) {
    let asking = |mechanism| SaslHandshakeRequest::default().with_mechanism(text(mechanism));
    s.ask("on a plaintext listener", &asking("PLAIN"));
    for mechanism in ["SCRAM-SHA-512", "scram-sha-512", "PLAIN", ""] {
        s.client = Connection::open(&s.secure_address);
        s.ask(&format!("for {mechanism:?}"), &asking(mechanism));
    }
    s.client = Connection::open(&s.secure_address);
    s.ask("another API first", &MetadataRequest::default());
}

pub fn authenticate(s: &mut Session) {
    let saying =
        |message: &'static str| SaslAuthenticateRequest::default().with_auth_bytes(message.into());
    let user: StrBytes = s.name("user");
    s.client.add_users(&[&user]);
    s.ask("on a plaintext listener", &saying("n,,n=a,r=b"));
    s.client = Connection::log_in(&s.secure_address, &user);
    s.ask("after a login", &saying("n,,n=a,r=b"));
    let wrong = Connection::open(&s.secure_address).try_login(&user, "wrong");
    s.note("a wrong password", wrong);
    for (label, message) in [("nonsense", "nonsense"), ("an unknown user", "n,,n=nobody,r=b")] {
        s.client = Connection::open(&s.secure_address);
        s.client.handshake("SCRAM-SHA-256");
        s.ask(label, &saying(message));
    }
    s.differs("unknown-users", &["error_code", "auth_bytes"]);
}

pub fn create_acls(s: &mut Session) {
    let (user, name): (StrBytes, StrBytes) = (s.name("user"), s.name("t"));
    let valid = creation(&allow(&user, Operation::Read, ResourceType::Topic, &name));
    let with = || valid.clone();
    for (label, creations) in [
        ("nothing", vec![]),
        ("one twice", vec![with(), with()]),
        ("again", vec![with()]),
        ("each resource", [3, 5, 6, 7].map(|code| with().with_resource_type(code)).into()),
        ("each operation", (2..=14).map(|code| with().with_operation(code)).collect()),
        ("for an address", vec![with().with_host(text("10.1.2.3"))]),
        ("the cluster by another name", vec![with().with_resource_type(4)]),
        ("no name", vec![with().with_resource_name(text(""))]),
        ("a principal without a type", vec![with().with_principal(text("ada"))]),
    ] {
        s.ask(label, &CreateAclsRequest::default().with_creations(creations));
    }
    s.ask(
        "for a host name",
        &CreateAclsRequest::default().with_creations(vec![with().with_host(text("a.test"))]),
    );
    s.differs("acl-hosts", &["error_code"]);
}

/// Makes a few ACLs, and returns filters for them. The last is for all.
fn filters(s: &mut Session) -> Vec<(&'static str, DeleteAclsFilter)> {
    let (user, name): (StrBytes, StrBytes) = (s.name("user"), s.name("topic"));
    let read = allow(&user, Operation::Read, ResourceType::Topic, &name);
    s.client.add_acls(&[
        Acl {
            name: s.name::<StrBytes>("to").to_string(),
            pattern: PatternType::Prefixed,
            ..read.clone()
        },
        Acl { name: "*".into(), ..read.clone() },
        Acl { resource: ResourceType::Group, ..read.clone() },
        Acl { host: "10.1.2.3".into(), ..read.clone() },
        Acl { operation: Operation::All, ..read.clone() },
        read.clone(),
        Acl { permission: Permission::Deny, ..read.clone() },
    ]);
    let all = || acl_filter(&read.principal);
    let named = |pattern| {
        all().with_pattern_type_filter(pattern).with_resource_name_filter(Some(name.clone()))
    };
    vec![
        ("another's", acl_filter(&format!("{}2", read.principal))),
        ("by host", all().with_host_filter(Some(text("10.1.2.3")))),
        ("by operation", all().with_operation(Operation::All as i8)),
        ("denials", all().with_permission_type(Permission::Deny as i8)),
        ("of groups", all().with_resource_type_filter(ResourceType::Group as i8)),
        ("prefixed, by a longer name", named(4)),
        ("by name", named(1)),
        ("all that apply", named(2)),
        ("all", all()),
    ]
}

pub fn describe_acls(s: &mut Session) {
    for (label, filter) in filters(s) {
        s.ask(label, &describe_acls_request(filter));
    }
}

pub fn delete_acls(s: &mut Session) {
    s.ask("nothing", &DeleteAclsRequest::default());
    for (label, filter) in filters(s) {
        s.ask(label, &DeleteAclsRequest::default().with_filters(vec![filter]));
    }
}

pub fn alter_users(s: &mut Session) {
    let user: StrBytes = s.name("user");
    let deletion = |mechanism| {
        ScramCredentialDeletion::default().with_name(user.clone()).with_mechanism(mechanism)
    };
    let other_hash = upsertion(&user).with_mechanism(2).with_salted_password(vec![7; 64].into());
    for (label, upsertions, deletions) in [
        ("nothing", vec![], vec![]),
        ("deleting nobody", vec![], vec![deletion(1)]),
        ("a new user", vec![upsertion(&user)], vec![]),
        ("a new password", vec![upsertion(&user)], vec![]),
        ("no name", vec![upsertion("")], vec![]),
        ("few iterations", vec![upsertion(&user).with_iterations(4095)], vec![]),
        ("many iterations", vec![upsertion(&user).with_iterations(16385)], vec![]),
        ("an unknown mechanism", vec![upsertion(&user).with_mechanism(9)], vec![]),
        ("deleting a mechanism that it lacks", vec![], vec![deletion(2)]),
        ("deleting", vec![], vec![deletion(1)]),
        ("both mechanisms", vec![upsertion(&user), other_hash], vec![]),
    ] {
        let request = AlterUserScramCredentialsRequest::default().with_upsertions(upsertions);
        s.ask(label, &request.with_deletions(deletions));
    }
    s.differs("both-mechanisms", &["results"]);
}

pub fn users_request(names: &[&StrBytes]) -> DescribeUserScramCredentialsRequest {
    let users = names.iter().map(|&name| UserName::default().with_name(name.clone()));
    DescribeUserScramCredentialsRequest::default().with_users(Some(users.collect()))
}

pub fn describe_users(s: &mut Session) {
    let (user, missing): (StrBytes, StrBytes) = (s.name("user"), s.name("missing"));
    s.client.add_users(&[&user]);
    Connection::log_in(&s.secure_address, &user);
    for (label, request) in [
        ("all", users_request(&[]).with_users(None)),
        ("an empty list", users_request(&[])),
        ("one and a missing one", users_request(&[&user, &missing])),
        ("one twice", users_request(&[&user, &user])),
    ] {
        s.ask_and_trim(label, &request, |s, answer| answer.results.retain(|row| s.owns(&row.user)));
    }
}

pub fn alter_quotas(s: &mut Session) {
    let name: StrBytes = s.name("name");
    let (user, client) = (("user", Some(&*name)), ("client-id", Some(&*name)));
    let rate = |value| [(PRODUCE, Some(value))];
    for (label, request) in [
        ("nothing", AlterClientQuotasRequest::default()),
        ("a user's", quota_request(&[user], &[(PRODUCE, Some(1e6)), (FETCH, Some(2e6))])),
        ("a client's", quota_request(&[client], &rate(1e6))),
        ("each of a user's clients", quota_request(&[user, ("client-id", None)], &rate(1e6))),
        ("validating", quota_request(&[user], &rate(5.0)).with_validate_only(true)),
        ("removing", quota_request(&[client], &[(PRODUCE, None), (FETCH, None)])),
        ("nobody's", quota_request(&[], &rate(1e6))),
        ("an unknown type", quota_request(&[("team", Some("a"))], &rate(1e6))),
        ("an unknown quota", quota_request(&[user], &[("speed", Some(1.0))])),
        ("zero", quota_request(&[user], &rate(0.0))),
        ("a fraction", quota_request(&[user], &rate(1.5))),
        ("a share of the time", quota_request(&[user], &[("request_percentage", Some(50.0))])),
    ] {
        s.ask_and_trim(label, &request, |_, answer| {
            answer
                .entries
                .iter_mut()
                .for_each(|it| it.entity.sort_by(|a, b| a.entity_type.cmp(&b.entity_type)));
        });
    }
    s.differs("quotas-on-bytes", &["error_code"]);
}

pub fn describe_quotas(s: &mut Session) {
    let name: StrBytes = s.name("name");
    let (user, client) = (("user", Some(&*name)), ("client-id", Some(&*name)));
    for entity in [&[client][..], &[user, client], &[user, ("client-id", None)], &[user]] {
        s.client.call(&quota_request(entity, &[(FETCH, Some(1e9))]));
    }
    let asking = |parts: &[(&str, i8)]| {
        let part = |&(kind, how): &(&str, i8)| {
            let name = (how == 0).then(|| name.clone());
            ComponentData::default()
                .with_entity_type(text(kind))
                .with_match_type(how)
                .with_match(name)
        };
        DescribeClientQuotasRequest::default().with_components(parts.iter().map(part).collect())
    };
    let last = asking(&[("user", 0)]).with_strict(true);
    wait_until("the quotas hold", || {
        s.client.call(&last).entries.is_some_and(|all| !all.is_empty())
    });
    for (label, parts) in [
        ("all", &[][..]),
        ("a user", &[("user", 0)]),
        ("any client", &[("client-id", 2)]),
        ("a user's default client", &[("user", 0), ("client-id", 1)]),
        ("addresses", &[("ip", 2)]),
        ("a type twice", &[("user", 0), ("user", 2)]),
        ("an unknown type", &[("team", 2)]),
    ] {
        for strict in [false, true] {
            s.ask_and_trim(
                &format!("{label}, strict {strict}"),
                &asking(parts).with_strict(strict),
                |_, answer| {
                    let Some(entries) = &mut answer.entries else { return };
                    entries.retain(|entry| {
                        entry.entity.iter().any(|part| part.entity_name.as_ref() == Some(&name))
                    });
                    entries
                        .iter_mut()
                        .for_each(|it| it.entity.sort_by(|a, b| a.entity_type.cmp(&b.entity_type)));
                    entries.sort_by_cached_key(|entry| format!("{:?}", entry.entity));
                },
            );
        }
    }
}
