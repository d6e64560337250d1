//! Users, logins, ACLs and quotas.

use std::sync::LazyLock;

use bytes::Bytes;
use corelog_testbed::{Kind, SECURED};
pub use corelog_wire::acl::{Acl, CLUSTER_NAME, Operation, PatternType, Permission, ResourceType};
use corelog_wire::sasl::scram::{Hash, Opening};
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::*;

use super::{Broker, Connection, ResponseError, error, text, wait_until};

/// Every user's.
pub const PASSWORD: &str = "open-sesame";
const SALT: &[u8] = b"abcdefghijklmnopqrstuvwxyz";
const ITERATIONS: u32 = 4096;

/// A broker that has not been started, with ACLs and a listener for logins.
pub fn secured(kind: Kind, settings: &[&str]) -> Broker {
    let mut broker = Broker::new(kind, &[&SECURED, settings].concat());
    broker.add_listener("SASL_PLAINTEXT");
    broker
}

pub fn upsertion(user: &str) -> ScramCredentialUpsertion {
    static SALTED: LazyLock<Vec<u8>> =
        LazyLock::new(|| Hash::Sha256.salted_password(PASSWORD, SALT, ITERATIONS));
    ScramCredentialUpsertion::default()
        .with_name(text(user))
        .with_mechanism(Hash::Sha256 as i8)
        .with_iterations(ITERATIONS as i32)
        .with_salt(SALT.into())
        .with_salted_password(SALTED[..].into())
}

pub fn allow(user: &str, operation: Operation, resource: ResourceType, name: &str) -> Acl {
    let (name, principal, host) = (name.to_owned(), format!("User:{user}"), "*".to_owned());
    let (pattern, permission) = (PatternType::Literal, Permission::Allow);
    Acl { resource, pattern, name, principal, host, operation, permission }
}

pub fn creation(acl: &Acl) -> AclCreation {
    AclCreation::default()
        .with_resource_type(acl.resource as i8)
        .with_resource_pattern_type(acl.pattern as i8)
        .with_resource_name(text(&acl.name))
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}

/// For all ACLs that name the principal.
pub fn acl_filter(principal: &str) -> DeleteAclsFilter {
    DeleteAclsFilter::default()
        .with_resource_type_filter(1)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(1)
        .with_principal_filter(Some(text(principal)))
        .with_host_filter(None)
        .with_operation(1)
        .with_permission_type(1)
}

pub fn describe_acls_request(filter: DeleteAclsFilter) -> DescribeAclsRequest {
    DescribeAclsRequest::default()
        .with_resource_type_filter(filter.resource_type_filter)
        .with_resource_name_filter(filter.resource_name_filter)
        .with_pattern_type_filter(filter.pattern_type_filter)
        .with_principal_filter(filter.principal_filter)
        .with_host_filter(filter.host_filter)
        .with_operation(filter.operation)
        .with_permission_type(filter.permission_type)
}

/// Each part of the entity is a type and a name. A quota without a value is removed.
pub fn quota_request(
    entity: &[(&str, Option<&str>)],
    quotas: &[(&str, Option<f64>)],
) -> AlterClientQuotasRequest {
    let part = |&(kind, name): &(&str, Option<&str>)| {
        EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text))
    };
    let change = |&(key, value): &(&str, Option<f64>)| {
        OpData::default()
            .with_key(text(key))
            .with_value(value.unwrap_or(0.0))
            .with_remove(value.is_none())
    };
    let entry = EntryData::default()
        .with_entity(entity.iter().map(part).collect())
        .with_ops(quotas.iter().map(change).collect());
    AlterClientQuotasRequest::default().with_entries(vec![entry])
}

impl Connection {
    pub fn add_users(&mut self, users: &[&str]) {
        let upsertions = users.iter().copied().map(upsertion).collect();
        let results = self
            .call(&AlterUserScramCredentialsRequest::default().with_upsertions(upsertions))
            .results;
        assert!(results.iter().all(|row| row.error_code == 0), "{results:?}");
    }

    /// Returns once this broker has the last of them.
    pub fn add_acls(&mut self, acls: &[Acl]) {
        let Some(last) = acls.last() else { return };
        let request =
            CreateAclsRequest::default().with_creations(acls.iter().map(creation).collect());
        let results = self.call(&request).results;
        assert!(results.iter().all(|row| row.error_code == 0), "{results:?}");
        let filter = acl_filter(&last.principal).with_operation(last.operation as i8);
        let request = describe_acls_request(filter.with_permission_type(last.permission as i8));
        wait_until("the ACLs hold", || !self.call(&request).resources.is_empty());
    }

    pub fn handshake(&mut self, mechanism: &str) -> Option<ResponseError> {
        error(
            self.call(&SaslHandshakeRequest::default().with_mechanism(text(mechanism))).error_code,
        )
    }

    pub fn say(&mut self, message: impl Into<Bytes>) -> SaslAuthenticateResponse {
        self.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()))
    }

    /// Runs SCRAM-SHA-256, and returns the broker's last answer.
    pub fn try_login(&mut self, user: &str, password: &str) -> SaslAuthenticateResponse {
        assert_eq!(self.handshake("SCRAM-SHA-256"), None);
        let opening = Opening::new(user, "thenonceoftheclient");
        let challenge = self.say(opening.encode());
        if challenge.error_code != 0 {
            return challenge;
        }
        let (proof, signature) =
            opening.prove(Hash::Sha256, password, &challenge.auth_bytes).unwrap();
        let verdict = self.say(proof);
        assert!(verdict.error_code != 0 || verdict.auth_bytes == signature);
        verdict
    }

    /// Waits until the broker knows the user.
    pub fn log_in(address: &str, user: &str) -> Connection {
        let mut connection = None;
        wait_until("the user can log in", || {
            connection.insert(Connection::open(address)).try_login(user, PASSWORD).error_code == 0
        });
        connection.unwrap()
    }
}
