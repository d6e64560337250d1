//! Who may log in, what they may do, and how fast.

mod acls;
mod quotas;
mod users;

use std::sync::Arc;

use corelog_wire::acl::Acl;
use corelog_wire::sasl::scram::Credential;
use serde::{Deserialize, Serialize};

pub use self::acls::{Acls, ChangeAcls, Operations, Subject, Unlisted, check_acl};
pub use self::quotas::{AlterQuotas, Direction, Entity, Part, Quotas, Rates};
pub use self::users::{AlterUsers, DecoyKey, UserChange, Users, check_user_name};

/// A part that did not change is the same `Arc` in the next image.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Security {
    pub acls: Arc<Acls>,
    pub users: Arc<Users>,
    pub quotas: Arc<Quotas>,
}

/// A disk format, like the [`Record`](super::Record) that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SecurityRecord {
    AclsAdded(Vec<Acl>),
    AclsRemoved(Vec<Acl>),
    /// It comes before the cluster's first user.
    DecoyKeyDrawn(DecoyKey),
    /// These replace the user's credentials. With none, the user is gone.
    UserChanged(String, Vec<Credential>),
    /// These replace the entity's rates.
    QuotaChanged(Entity, Rates),
}

impl SecurityRecord {
    /// Taking a right away must work on a full disk.
    pub(super) fn needs_room(&self) -> bool {
        match self {
            SecurityRecord::AclsRemoved(_) => false,
            SecurityRecord::UserChanged(_, credentials) => !credentials.is_empty(),
            SecurityRecord::QuotaChanged(_, rates) => !rates.is_empty(),
            SecurityRecord::AclsAdded(_) | SecurityRecord::DecoyKeyDrawn(_) => true,
        }
    }
}

impl Security {
    pub(super) fn apply(&mut self, record: SecurityRecord) {
        match record {
            SecurityRecord::AclsAdded(acls) => Arc::make_mut(&mut self.acls).add(acls),
            SecurityRecord::AclsRemoved(acls) => Arc::make_mut(&mut self.acls).remove(acls),
            SecurityRecord::DecoyKeyDrawn(key) => Arc::make_mut(&mut self.users).key = Some(key),
            SecurityRecord::UserChanged(name, credentials) => {
                Arc::make_mut(&mut self.users).set(name, credentials);
            }
            SecurityRecord::QuotaChanged(entity, rates) => {
                Arc::make_mut(&mut self.quotas).set(entity, rates);
            }
        }
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = SecurityRecord> {
        let acls = Some(Vec::from_iter(self.acls.all().cloned())).filter(|all| !all.is_empty());
        let user = |(name, all): (&str, &[_])| SecurityRecord::UserChanged(name.into(), all.into());
        let quota =
            |(entity, rates): (&Entity, _)| SecurityRecord::QuotaChanged(entity.clone(), rates);
        (acls.map(SecurityRecord::AclsAdded).into_iter())
            .chain(self.users.key.clone().map(SecurityRecord::DecoyKeyDrawn))
            .chain(self.users.all().map(user))
            .chain(self.quotas.all().map(quota))
    }
}
