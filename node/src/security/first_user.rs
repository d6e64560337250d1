//! The user that a new cluster is given, so that someone can log in and create the others.

use corelog_client::internals::{properties, stores};
use corelog_coordination::metadata::security::{AlterUsers, DecoyKey, UserChange};
use corelog_coordination::metadata::{Image, Refusal};
use corelog_wire::limits::{SCRAM_ITERATIONS, SCRAM_RANDOM_BYTES};
use corelog_wire::sasl::scram::{self, Credential, Hash};

use super::{audit, warn_if_public};
use crate::control::{Control, Intent};

pub struct FirstUser {
    name: String,
    password: String,
}

impl FirstUser {
    pub fn load((name, path): &(String, String)) -> Result<FirstUser, String> {
        let password = properties::secret_in(&stores::read(path)?)
            .map_err(|problem| format!("cannot use {path} for a password: {problem}"))?;
        warn_if_public(path);
        Ok(FirstUser { name: name.clone(), password })
    }

    /// Does nothing on a cluster that has ever had a user.
    pub async fn create(&self, control: &Control, image: &Image) -> Result<(), Refusal> {
        if image.security().users.were_set_up() {
            return Ok(());
        }
        let set = |hash: Hash| {
            let (salt, iterations) = (random_text().into_bytes(), *SCRAM_ITERATIONS.start());
            let salted = hash.salted_password(&self.password, &salt, iterations);
            UserChange::Set(Credential::new(hash, iterations, salt, &salted))
        };
        let changes = [(self.name.clone(), Hash::ALL.map(set).into())].into();
        let command = AlterUsers { changes, key: decoy_key(), only_if_first: true };
        control.decide(command, Intent::Commit).await?.remove(0)?;
        audit::first_user(&self.name);
        Ok(())
    }
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

pub fn decoy_key() -> DecoyKey {
    DecoyKey(random())
}

/// A salt or a nonce.
pub fn random_text() -> String {
    scram::alphanumeric(&random::<SCRAM_RANDOM_BYTES>())
}
