//! The users that log in with a password.

use std::collections::BTreeMap;

use corelog_wire::limits::SCRAM_ITERATIONS;
use corelog_wire::sasl::scram::Hash;
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
};

use super::{Admin, only};
use crate::cluster::{ANY_VERSION, Target, string};
use crate::security::random_text;
use crate::{Error, ErrorKind, Scram};

impl Admin {
    /// Each user, with the mechanisms for which it has a password.
    pub async fn list_users(&self) -> Result<BTreeMap<String, Vec<Scram>>, Error> {
        // Null means all users too, but Kafka then fails to word a refusal and sends no answer.
        let request = DescribeUserScramCredentialsRequest::default().with_users(Some(Vec::new()));
        self.ask(Target::Controller, ANY_VERSION, self.cluster.deadline(), request, |told| {
            Error::check(told.error_code, told.error_message.as_deref(), "users")?;
            Ok(BTreeMap::from_iter(told.results.iter().map(|user| {
                let hashes =
                    user.credential_infos.iter().filter_map(|it| Hash::from_code(it.mechanism));
                let mut mechanisms = Vec::from_iter(hashes.map(Scram::of));
                mechanisms.sort();
                (user.user.to_string(), mechanisms)
            })))
        })
        .await
    }

    /// Creates the user, or changes its password, for both SCRAM mechanisms. The password itself is
    /// not sent, but what is sent would do to log in, so use TLS.
    pub async fn set_password(&self, user: &str, password: &str) -> Result<(), Error> {
        if password.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "a password cannot be empty"));
        }
        // Kafka takes one change for a user in a request.
        for hash in Hash::ALL {
            let (salt, iterations) = (random_text(), *SCRAM_ITERATIONS.start());
            let salted = hash.salted_password(password, salt.as_bytes(), iterations);
            let upsertion = ScramCredentialUpsertion::default()
                .with_name(string(user))
                .with_mechanism(hash as i8)
                .with_iterations(iterations as i32)
                .with_salt(salt.into())
                .with_salted_password(salted.into());
            let request = AlterUserScramCredentialsRequest::default();
            self.alter_user(user, request.with_upsertions(vec![upsertion])).await?;
        }
        Ok(())
    }

    /// Its ACLs, its quotas and its open connections stay.
    pub async fn delete_user(&self, user: &str) -> Result<(), Error> {
        let mut found =
            Err(Error::new(ErrorKind::NotFound, format_args!("user {user:?}: it does not exist")));
        for hash in Hash::ALL {
            let deletion = ScramCredentialDeletion::default()
                .with_name(string(user))
                .with_mechanism(hash as i8);
            let request =
                AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]);
            match self.alter_user(user, request).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => found = Ok(outcome?),
            }
        }
        found
    }

    async fn alter_user(
        &self,
        user: &str,
        request: AlterUserScramCredentialsRequest,
    ) -> Result<(), Error> {
        self.ask(Target::Controller, ANY_VERSION, self.cluster.deadline(), request, |response| {
            let told = only(response.results)?;
            Error::check(
                told.error_code,
                told.error_message.as_deref(),
                format_args!("user {user:?}"),
            )
        })
        .await
    }
}
