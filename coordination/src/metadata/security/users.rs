//! The users that log in with a password, as SCRAM credentials.

use std::collections::BTreeMap;
use std::fmt;

use corelog_wire::limits::{SCRAM_ITERATIONS, SCRAM_RANDOM_BYTES};
use corelog_wire::sasl::scram::{self, Credential, Hash};
use imbl::OrdMap;
use kafka_protocol::ResponseError::{PolicyViolation, ResourceNotFound, UnacceptableCredential};
use serde::{Deserialize, Serialize};

use super::SecurityRecord;
use crate::limits::{MAX_DECOY_SHAPES, MAX_USER_NAME_BYTES, MAX_USERS};
use crate::metadata::{Command, Decision, Image, Record, Refusal};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Users {
    /// At most one for each hash, in their order.
    by_name: OrdMap<String, Vec<Credential>>,
    /// How many credentials have each.
    shapes: OrdMap<Shape, usize>,
    pub(super) key: Option<DecoyKey>,
}

/// What a challenge shows of a credential, beside the salt itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    hash: Hash,
    iterations: u32,
    salt_bytes: usize,
    is_text: bool,
}

impl Shape {
    fn of(Credential { hash, iterations, salt, .. }: &Credential) -> Shape {
        let is_text = salt.iter().all(u8::is_ascii_alphanumeric);
        Shape { hash: *hash, iterations: *iterations, salt_bytes: salt.len(), is_text }
    }
}

/// The secret from which every node makes the same decoy for a name.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecoyKey(pub [u8; 32]);

impl fmt::Debug for DecoyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DecoyKey")
    }
}

impl Users {
    pub fn all(&self) -> impl Iterator<Item = (&str, &[Credential])> {
        self.by_name.iter().map(|(name, credentials)| (name.as_str(), credentials.as_slice()))
    }

    /// Empty for a name that nobody has.
    pub fn of(&self, name: &str) -> &[Credential] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether there has ever been a user.
    pub fn were_set_up(&self) -> bool {
        self.key.is_some()
    }

    /// What a login is checked against: with this hash, or without one the user's first. If there
    /// is none it is a decoy, which no password fits, and which stays the same for its name.
    pub fn credential_or_decoy(&self, name: &str, hash: Option<Hash>) -> Credential {
        // It is made either way, so that both take the same time.
        let decoy = self.decoy(name, hash);
        let own = self.of(name).iter().find(|it| hash.is_none_or(|hash| it.hash == hash));
        own.cloned().unwrap_or(decoy)
    }

    /// Each name draws one of the shapes that are in use, so no shape gives a user away.
    fn decoy(&self, name: &str, hash: Option<Hash>) -> Credential {
        let key = self.key.as_ref().map_or([0; 32], |key| key.0);
        let draw =
            |what: &dyn fmt::Debug| Hash::Sha256.hmac(&key, format!("{what:?} {name}").as_bytes());
        let usual = Shape {
            hash: hash.unwrap_or(Hash::Sha256),
            iterations: *SCRAM_ITERATIONS.start(),
            salt_bytes: SCRAM_RANDOM_BYTES,
            is_text: true,
        };
        let first = Shape { iterations: 0, ..usual };
        let in_use = self.shapes.range(first..).map(|(shape, _)| *shape);
        let in_use = in_use.take_while(|it| hash.is_none_or(|hash| it.hash == hash));
        let shape = in_use.take(MAX_DECOY_SHAPES).max_by_key(|it| draw(it)).unwrap_or(usual);
        let mut salt = Vec::from_iter(
            (0..).flat_map(|block| draw(&(shape.hash, block))).take(shape.salt_bytes),
        );
        if shape.is_text {
            salt = scram::alphanumeric(&salt).into_bytes();
        }
        Credential::decoy(shape.hash, shape.iterations, salt)
    }

    pub(super) fn set(&mut self, name: String, credentials: Vec<Credential>) {
        credentials.iter().for_each(|new| *self.shapes.entry(Shape::of(new)).or_default() += 1);
        let earlier = match credentials.is_empty() {
            true => self.by_name.remove(&name),
            false => self.by_name.insert(name, credentials),
        };
        for shape in earlier.iter().flatten().map(Shape::of) {
            self.shapes[&shape] -= 1;
            if self.shapes[&shape] == 0 {
                self.shapes.remove(&shape);
            }
        }
    }
}

pub fn check_user_name(name: &str) -> Result<(), Refusal> {
    let message = || format!("A user's name must have from 1 to {MAX_USER_NAME_BYTES} bytes.");
    let is_valid = (1..=MAX_USER_NAME_BYTES).contains(&name.len());
    is_valid.then_some(()).ok_or_else(|| Refusal::new(UnacceptableCredential, message()))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum UserChange {
    Set(Credential),
    Delete(Hash),
}

/// A user's changes are made all together or not at all. The answer has one result for each user.
#[derive(Debug, Serialize, Deserialize)]
pub struct AlterUsers {
    pub changes: BTreeMap<String, Vec<UserChange>>,
    /// Newly drawn. It is kept if the cluster has none yet.
    pub key: DecoyKey,
    /// Changes nothing if there has ever been a user, so that a deleted one stays deleted.
    pub only_if_first: bool,
}

impl Command for AlterUsers {
    type Answer = Vec<Result<(), Refusal>>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let users = &image.security().users;
        if self.only_if_first && users.were_set_up() {
            return Decision::only(vec![Ok(()); self.changes.len()]);
        }
        let (mut records, mut count) = (Vec::new(), users.by_name.len());
        let mut decide = |(name, changes): (String, Vec<UserChange>)| {
            check_user_name(&name)?;
            let credentials = changed(users.of(&name), changes)?;
            let is_new = users.of(&name).is_empty();
            if is_new && count >= MAX_USERS {
                let message = format!("A cluster has at most {MAX_USERS} users.");
                return Err(Refusal::new(PolicyViolation, message));
            }
            count += usize::from(is_new);
            records.push(SecurityRecord::UserChanged(name, credentials));
            Ok(())
        };
        let answer = self.changes.into_iter().map(&mut decide).collect();
        if !records.is_empty() && !users.were_set_up() {
            records.insert(0, SecurityRecord::DecoyKeyDrawn(self.key));
        }
        Decision { records: records.into_iter().map(Record::Security).collect(), answer }
    }
}

fn changed(old: &[Credential], changes: Vec<UserChange>) -> Result<Vec<Credential>, Refusal> {
    let mut by_hash = BTreeMap::from_iter(old.iter().map(|it| (it.hash, it.clone())));
    for change in changes {
        match change {
            UserChange::Set(credential) => drop(by_hash.insert(credential.hash, credential)),
            UserChange::Delete(hash) => {
                let missing = || Refusal::new(ResourceNotFound, "The user has no such credential.");
                by_hash.remove(&hash).ok_or_else(missing)?;
            }
        }
    }
    Ok(by_hash.into_values().collect())
}
