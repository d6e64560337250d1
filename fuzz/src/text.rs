//! The messages of logins, and clients' files of settings.

use std::sync::LazyLock;

use corelog_client::internals::properties;
use corelog_wire::sasl::scram::{Credential, Hash, Opening};
use corelog_wire::sasl::{bearer, plain};

static CREDENTIAL: LazyLock<Credential> =
    LazyLock::new(|| Credential::new(Hash::Sha256, 4096, b"salt".into(), &[7; 32]));

/// Two messages, with a line break between. No input may pass for a proof.
pub fn sasl(input: &[u8]) {
    let mut messages = input.splitn(2, |&byte| byte == b'\n');
    let [first, second] = [(); 2].map(|()| messages.next().unwrap_or_default());
    _ = bearer::Login::parse(first);
    if let Ok(login) = plain::Login::parse(first) {
        assert_eq!(plain::Login::parse(&login.encode()).unwrap().password, login.password);
    }
    if let Ok(opening) = Opening::parse(first) {
        assert_eq!(
            Opening::parse(&Opening::new(&opening.user, "n").encode()).unwrap().user,
            opening.user
        );
        assert!(opening.challenge(CREDENTIAL.clone(), "s").verify(second).is_err());
    }
    _ = Opening::new("ada", "n").prove(Hash::Sha256, "password", first);
}

pub fn properties(input: &[u8]) {
    _ = properties::secret_in(input);
    for property in properties::parse(input).into_iter().flatten() {
        properties::jaas_options(&property.value);
    }
}
