//! ACLs, users and quotas.

use corelog_wire::acl::Operation::{self, *};
use corelog_wire::acl::PatternType::{Literal, Prefixed};
use corelog_wire::acl::Permission::{Allow, Deny};
use corelog_wire::acl::{Acl, ResourceType};
use corelog_wire::sasl::scram::{Credential, Hash};
use kafka_protocol::ResponseError::{InvalidRequest, ResourceNotFound};

use super::Cluster;
use crate::metadata::Controller;
use crate::metadata::security::*;

fn ada(unlisted: Unlisted) -> Subject {
    Subject { principal: "User:ada".into(), host: [10, 0, 0, 1].into(), unlisted }
}

fn grant(name: &str, operation: Operation) -> Acl {
    let (name, principal, host) = (name.into(), "User:ada".into(), "*".into());
    let resource = ResourceType::Topic;
    Acl { resource, pattern: Literal, name, principal, host, operation, permission: Allow }
}

fn with_acls(acls: impl IntoIterator<Item = Acl>) -> Cluster {
    let mut cluster = Cluster::of(1);
    cluster.run(ChangeAcls { add: acls.into_iter().collect(), ..ChangeAcls::default() }).unwrap();
    cluster
}

/// The rules as Kafka's documentation words them, by a look at every ACL.
fn is_allowed(acls: &[Acl], subject: &Subject, name: &str, wanted: Operation) -> bool {
    let about = Vec::from_iter(
        acls.iter().filter(|acl| acl.resource == ResourceType::Topic && acl.applies_to(name)),
    );
    let says = |permission, operations: &[Operation]| {
        about.iter().any(|acl| {
            ["User:ada", "User:*"].contains(&&*acl.principal)
                && ["*", "10.0.0.1", "::ffff:10.0.0.1", "10.0.0.0/8"].contains(&&*acl.host)
                && acl.permission == permission
                && (acl.operation == All || operations.contains(&acl.operation))
        })
    };
    let implying: &[_] = match wanted {
        Describe => &[Describe, Read, Write, Delete, Alter],
        DescribeConfigs => &[DescribeConfigs, AlterConfigs],
        _ => &[wanted],
    };
    match about.is_empty() {
        true => subject.unlisted == Unlisted::Open,
        false => says(Allow, implying) && !says(Deny, &[wanted]),
    }
}

#[test]
fn the_index_decides_as_a_look_at_every_acl_does() {
    let (mut allowed, mut denied) = (0, 0);
    for seed in 0..300 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let name = |rng: &mut fastrand::Rng| {
            String::from_iter(
                (0..rng.usize(1..5)).map(|_| ['a', 'b', 'é', 'è', '*'][rng.usize(..5)]),
            )
        };
        let hosts = ["*", "*", "10.0.0.1", "::ffff:10.0.0.1", "10.0.0.0/8", "10.0.0.2", "::/64"];
        let acls = Vec::from_iter((0..rng.usize(..60)).map(|_| Acl {
            resource: rng.choice([ResourceType::Topic, ResourceType::Group]).unwrap(),
            pattern: rng.choice([Literal, Prefixed]).unwrap(),
            name: name(rng),
            principal: rng.choice(["User:ada", "User:*", "User:ad", "User:adam"]).unwrap().into(),
            host: rng.choice(hosts).unwrap().into(),
            operation: *rng.choice(Operation::VARIANTS).unwrap(),
            permission: rng.choice([Allow, Allow, Deny]).unwrap(),
        }));
        let cluster = with_acls(acls.clone());
        for _ in 0..30 {
            let (name, subject) =
                (name(rng), ada(rng.choice([Unlisted::Open, Unlisted::Closed]).unwrap()));
            let found =
                cluster.image().security().acls.allowed(&subject, ResourceType::Topic, &name);
            for &operation in &Operation::VARIANTS[1..] {
                let expected = is_allowed(&acls, &subject, &name, operation);
                assert_eq!(found.has(operation), expected, "seed {seed}: {operation} on {name}");
                *(if expected { &mut allowed } else { &mut denied }) += 1;
            }
        }
    }
    assert!(allowed > 10_000 && denied > 10_000, "{allowed} allowed, {denied} denied");
}

#[test]
fn a_right_on_any_topic_counts_unless_a_denial_covers_all_of_it() {
    let prefixed = |name, permission| Acl { pattern: Prefixed, permission, ..grant(name, Write) };
    let denial = |name| Acl { permission: Deny, ..grant(name, Write) };
    for (acls, expected) in [
        (vec![grant("a", Read)], false),
        (vec![grant("a", Write)], true),
        (vec![grant("ab", Write), prefixed("a", Deny)], false),
        (vec![prefixed("a", Allow), denial("a")], true),
        (vec![prefixed("a", Allow), denial("*")], false),
        (vec![grant("*", All), prefixed("a", Deny)], true),
    ] {
        let cluster = with_acls(acls.clone());
        let found = &cluster.image().security().acls;
        let subject = ada(Unlisted::Closed);
        assert_eq!(found.allows_any(&subject, ResourceType::Topic, Write), expected, "{acls:?}");
    }
}

#[test]
fn an_acl_that_could_never_hold_is_refused() {
    for acl in [
        grant("", Read),
        Acl { host: "db.example".into(), ..grant("t", Read) },
        Acl { principal: "ada".into(), ..grant("t", Read) },
        Acl { resource: ResourceType::Cluster, ..grant("mine", Alter) },
    ] {
        assert_eq!(check_acl(&acl).unwrap_err().error, InvalidRequest, "{acl:?}");
    }
}

fn alter_user(name: &str, change: UserChange, only_if_first: bool) -> AlterUsers {
    let changes = [(name.to_owned(), vec![change])].into();
    AlterUsers { changes, key: DecoyKey([name.len() as u8; 32]), only_if_first }
}

fn set() -> UserChange {
    UserChange::Set(Credential::new(Hash::Sha512, 8192, b"salt4ada".to_vec(), &[1; 64]))
}

#[test]
fn the_first_user_is_made_once_and_stays_deleted() {
    let mut cluster = Cluster::of(1);
    assert_eq!(cluster.run(alter_user("root", set(), true)), [Ok(())]);
    let delete = || alter_user("root", UserChange::Delete(Hash::Sha512), false);
    assert_eq!(cluster.run(delete()), [Ok(())]);
    assert_eq!(cluster.run(delete()).remove(0).unwrap_err().error, ResourceNotFound);
    cluster.assert_idle(alter_user("root", set(), true));
    assert_eq!(cluster.image().security().users.all().count(), 0);
}

#[test]
fn a_decoy_looks_like_a_real_credential_and_outlasts_changes() {
    let mut cluster = Cluster::of(1);
    cluster.run(alter_user("ada", set(), false));
    let decoy =
        |cluster: &Cluster, name| cluster.image().security().users.credential_or_decoy(name, None);
    let first = decoy(&cluster, "nobody");
    assert_eq!((first.hash, first.iterations, first.salt.len()), (Hash::Sha512, 8192, 8));
    assert!(first.salt.iter().all(u8::is_ascii_alphanumeric));
    assert_ne!(first.salt, decoy(&cluster, "nobody else").salt);
    assert_eq!(decoy(&cluster, "ada").salt, b"salt4ada");
    cluster.run(alter_user("ab", set(), false));
    assert_eq!(decoy(&cluster, "nobody"), first);
}

#[test]
fn the_most_specific_quota_holds() {
    use Part::{Absent, Default as Each, Named};
    let (ada, app) = (|| Named("ada".into()), || Named("app".into()));
    let order = [
        (ada(), app()),
        (ada(), Each),
        (ada(), Absent),
        (Each, app()),
        (Each, Each),
        (Each, Absent),
        (Absent, app()),
        (Absent, Each),
    ]
    .map(|(user, client_id)| Entity { user, client_id });
    let change =
        |entity: &Entity, rate| AlterQuotas(vec![(entity.clone(), vec![(Direction::Fetch, rate)])]);
    let mut cluster = Cluster::of(1);
    (1..).zip(&order).for_each(|(rate, entity)| drop(cluster.run(change(entity, Some(rate)))));
    for (rate, entity) in (1..).zip(&order) {
        let quotas = cluster.image().security().quotas.clone();
        assert_eq!(quotas.find(Direction::Fetch, "ada", "app"), Some((entity.clone(), rate)));
        assert_eq!(quotas.find(Direction::Produce, "ada", "app"), None);
        cluster.run(change(entity, None));
    }
    assert!(cluster.image().security().quotas.is_empty());
}

#[test]
fn a_snapshot_has_the_acls_users_and_quotas() {
    let mut cluster = with_acls([grant("t", Read)]);
    cluster.run(alter_user("ada", set(), false));
    let entity = Entity { user: Part::Default, client_id: Part::Absent };
    cluster.run(AlterQuotas(vec![(entity, vec![(Direction::Produce, Some(9))])]));
    let mut copy = Controller::default();
    cluster.image().snapshot().into_iter().for_each(|record| copy.apply(record));
    assert_eq!(copy.image(), cluster.image());
    assert_ne!(*copy.image().security(), Security::default());
}
