//! Logins, and the admin's calls for users, ACLs and quotas. TLS is tested through the command line.

use std::time::Duration;

use corelog_client::admin::*;
use corelog_client::{Client, Error, ErrorKind, Record, Sasl, Scram};
use corelog_testbed::{Broker, Kind, SECURED};

use crate::support::in_time;

/// Kafka takes a moment to apply a change.
async fn eventually<T>(what: &str, attempt: impl AsyncFn() -> Option<T>) -> T {
    in_time(what, async {
        loop {
            match attempt().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    })
    .await
}

async fn a_user_gets_a_password_rights_and_a_quota(kind: Kind) {
    let mut broker =
        Broker::new(kind, &[&SECURED[..], &["connections.max.reauth.ms=1000"]].concat());
    broker.add_listener("SASL_PLAINTEXT");
    broker.start_again();
    let admin = Client::connect(broker.address()).await.unwrap().admin();
    let log_in = async |scram, password| -> Result<Client, Error> {
        Client::builder(&broker.secure_address())
            .sasl(Sasl::scram(scram, "a,da=", password))
            .connect()
            .await
    };
    admin.set_password("a,da=", "secret").await.unwrap();
    eventually("a login", async || log_in(Scram::Sha512, "secret").await.ok()).await;
    let client = log_in(Scram::Sha256, "secret").await.unwrap();
    assert_eq!(log_in(Scram::Sha256, "wrong").await.unwrap_err().kind(), ErrorKind::Authentication);
    assert_eq!(admin.list_users().await.unwrap()["a,da="], [Scram::Sha256, Scram::Sha512]);
    assert_eq!(client.admin().list_users().await.unwrap_err().kind(), ErrorKind::Denied);

    let acls = [Operation::Write, Operation::Create].map(|operation| {
        Acl::new(Permission::Allow, "User:a,da=", operation, ResourceType::Topic, "ada-")
            .pattern(PatternType::Prefixed)
    });
    admin.add_acls(&acls).await.unwrap();
    let listed = async || admin.list_acls(AclFilter::new().applying_to("ada-1")).await.unwrap();
    eventually("the ACLs", async || (listed().await == acls).then_some(())).await;
    let producer = client.producer().create_topics(true).build().unwrap();
    for offset in 0..3 {
        assert_eq!(producer.send(Record::new("ada-1", "x")).await.unwrap().offset(), Some(offset));
        tokio::time::sleep(Duration::from_millis(600)).await;
    }
    assert_eq!(
        producer.send(Record::new("bob-1", "x")).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    assert_eq!(admin.remove_acls((&acls[0]).into()).await.unwrap(), acls[..1]);

    let entity = QuotaEntity::new(QuotaName::Named("a,da=".into()), QuotaName::Each);
    admin.set_quota(&entity, Quota::Fetch, Some(5_000)).await.unwrap();
    let rates =
        eventually("the quota", async || admin.list_quotas().await.unwrap().remove(&entity)).await;
    assert_eq!(rates, [(Quota::Fetch, 5_000)].into());
    admin.delete_user("a,da=").await.unwrap();
    assert_eq!(admin.delete_user("a,da=").await.unwrap_err().kind(), ErrorKind::NotFound);
}

on_both_brokers!(a_user_gets_a_password_rights_and_a_quota);
