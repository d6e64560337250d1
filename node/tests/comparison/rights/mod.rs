//! Each API is asked by a user with no rights, by one for each needed right who lacks only that,
//! by one for each who is denied it, and by one who has exactly what is needed.

mod cluster;
mod groups;
mod topics;
mod transactions;

use std::fmt::Debug;
use std::mem;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Request, StrBytes};

use crate::session::{Script, Session};
use crate::support::*;

type Right<'a> = (Operation, ResourceType, &'a str);

pub fn find(api: ApiKey) -> Option<Script> {
    topics::find(api).or(groups::find(api)).or(transactions::find(api)).or(cluster::find(api))
}

fn on_topic(operation: Operation, topic: &Topic) -> Right<'_> {
    (operation, ResourceType::Topic, &topic.name)
}

fn on_group(operation: Operation, group: &Group) -> Right<'_> {
    (operation, ResourceType::Group, &group.0)
}

fn on_cluster(operation: Operation) -> Right<'static> {
    (operation, ResourceType::Cluster, CLUSTER_NAME)
}

fn trial<R: Request<Response: Debug + Default>>(
    s: &mut Session,
    label: &str,
    needs: &[Right],
    request: &R,
) {
    trial_and_trim(s, label, needs, request, |_, _| {});
}

/// The user with the rights asks last, since it may change something.
fn trial_and_trim<R: Request<Response: Debug + Default>>(
    s: &mut Session,
    label: &str,
    needs: &[Right],
    request: &R,
    trim: impl Fn(&Session, &mut R::Response),
) {
    let grants = Vec::from_iter(
        needs.iter().map(|&(operation, kind, name)| allow("", operation, kind, name)),
    );
    let mut cases = vec![("no rights".to_owned(), Vec::new())];
    for (place, grant) in grants.iter().enumerate() {
        let right = format!("{} on the {}", grant.operation, grant.resource);
        let mut others = grants.clone();
        others.remove(place);
        if !others.is_empty() {
            cases.push((format!("without {right}"), others.clone()));
        }
        others.push(Acl { operation: Operation::All, ..grant.clone() });
        others.push(Acl { permission: Permission::Deny, ..grant.clone() });
        cases.push((format!("denied {right}"), others));
    }
    cases.push(("exactly the rights".to_owned(), grants));

    let users = Vec::from_iter(
        (0..cases.len()).map(|place| s.name::<StrBytes>(&format!("{label}{place}"))),
    );
    let acls = cases.iter().zip(&users).flat_map(|((_, acls), user)| {
        acls.iter().map(move |acl| Acl { principal: format!("User:{user}"), ..acl.clone() })
    });
    s.client.add_acls(&Vec::from_iter(acls));
    s.client.add_users(&Vec::from_iter(users.iter().map(StrBytes::as_str)));
    for ((case, _), user) in cases.iter().zip(&users) {
        let admin = mem::replace(&mut s.client, Connection::log_in(&s.secure_address, user));
        s.ask_and_trim(&format!("{label}, {case}"), request, &trim);
        s.client = admin;
    }
}
