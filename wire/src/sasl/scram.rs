//! SCRAM (RFC 5802 and 7677) as Kafka has it: names and passwords are not normalised.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::{SaslError, escape, split_header, text, unescape};
use crate::limits::SCRAM_ITERATIONS;

/// The numbers are those of Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

impl Hash {
    pub const ALL: [Hash; 2] = [Hash::Sha256, Hash::Sha512];

    pub fn from_code(code: i8) -> Option<Hash> {
        Hash::ALL.into_iter().find(|&hash| hash as i8 == code)
    }

    pub fn output_bytes(self) -> usize {
        match self {
            Hash::Sha256 => 32,
            Hash::Sha512 => 64,
        }
    }

    /// It takes milliseconds, by design.
    pub fn salted_password(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        let derive = match self {
            Hash::Sha256 => pbkdf2::pbkdf2_hmac::<Sha256>,
            Hash::Sha512 => pbkdf2::pbkdf2_hmac::<Sha512>,
        };
        let mut salted = vec![0; self.output_bytes()];
        derive(password.as_bytes(), salt, iterations, &mut salted);
        salted
    }

    pub fn hmac(self, key: &[u8], data: &[u8]) -> Vec<u8> {
        fn with<M: Mac + KeyInit>(key: &[u8], data: &[u8]) -> Vec<u8> {
            let mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
            mac.chain_update(data).finalize().into_bytes().to_vec()
        }
        match self {
            Hash::Sha256 => with::<Hmac<Sha256>>(key, data),
            Hash::Sha512 => with::<Hmac<Sha512>>(key, data),
        }
    }

    fn digest(self, data: &[u8]) -> Vec<u8> {
        match self {
            Hash::Sha256 => Sha256::digest(data).to_vec(),
            Hash::Sha512 => Sha512::digest(data).to_vec(),
        }
    }
}

/// What a server keeps in the place of a password. The metadata log stores it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub hash: Hash,
    pub iterations: u32,
    pub salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credential({:?}, {} iterations)", self.hash, self.iterations)
    }
}

impl Credential {
    pub fn new(hash: Hash, iterations: u32, salt: Vec<u8>, salted_password: &[u8]) -> Credential {
        let stored_key = hash.digest(&hash.hmac(salted_password, b"Client Key"));
        let server_key = hash.hmac(salted_password, b"Server Key");
        Credential { hash, iterations, salt, stored_key, server_key }
    }

    /// One that no password fits.
    pub fn decoy(hash: Hash, iterations: u32, salt: Vec<u8>) -> Credential {
        let nothing = vec![0; hash.output_bytes()];
        Credential { hash, iterations, salt, stored_key: nothing.clone(), server_key: nothing }
    }

    /// It takes milliseconds, by design.
    pub fn accepts(&self, password: &str) -> bool {
        let salted = self.hash.salted_password(password, &self.salt, self.iterations);
        self.has_client_key(&self.hash.hmac(&salted, b"Client Key"))
    }

    fn has_client_key(&self, key: &[u8]) -> bool {
        self.hash.digest(key).ct_eq(&self.stored_key).into()
    }

    fn masked(&self, key_or_proof: &[u8], transcript: &str) -> Vec<u8> {
        let signature = self.hash.hmac(&self.stored_key, transcript.as_bytes());
        key_or_proof.iter().zip(signature).map(|(byte, mask)| byte ^ mask).collect()
    }

    fn server_final(&self, transcript: &str) -> String {
        format!("v={}", STANDARD.encode(self.hash.hmac(&self.server_key, transcript.as_bytes())))
    }
}

/// Letters and digits for a salt or a nonce, as Kafka's own have, one for each random byte.
pub fn alphanumeric(random: &[u8]) -> String {
    random.iter().filter_map(|&byte| char::from_digit(u32::from(byte) % 36, 36)).collect()
}

/// A client's first message.
pub struct Opening {
    pub user: String,
    header: String,
    bare: String,
    nonce: String,
}

/// A server that has answered an [`Opening`].
pub struct Challenge {
    opening: Opening,
    credential: Credential,
    nonce: String,
    message: String,
}

impl Opening {
    pub fn new(user: &str, nonce: &str) -> Opening {
        let bare = format!("n={},r={nonce}", escape(user));
        Opening { user: user.to_owned(), header: "n,,".to_owned(), bare, nonce: nonce.to_owned() }
    }

    pub fn encode(&self) -> Vec<u8> {
        format!("{}{}", self.header, self.bare).into_bytes()
    }

    pub fn parse(message: &[u8]) -> Result<Opening, SaslError> {
        let message = text(message)?;
        let (acting_for, bare) = split_header(message)?;
        let [user, nonce] = attributes(bare, ["n=", "r="])?;
        let user = unescape(user)?;
        if acting_for.is_some_and(|other| other != user) {
            return Err(SaslError::OtherIdentity);
        }
        if bare.split(',').any(|extension| extension == "tokenauth=true") {
            return Err(SaslError::Unsupported);
        }
        let header = message[..message.len() - bare.len()].to_owned();
        Ok(Opening { user, header, bare: bare.to_owned(), nonce: nonce.to_owned() })
    }

    /// The server's step.
    pub fn challenge(self, credential: Credential, own_nonce: &str) -> Challenge {
        let (nonce, salt) = (self.nonce.clone() + own_nonce, STANDARD.encode(&credential.salt));
        let message = format!("r={nonce},s={salt},i={}", credential.iterations);
        Challenge { opening: self, credential, nonce, message }
    }

    /// The client's step: its final message, and the one that a true server answers it with. It
    /// takes milliseconds, by design.
    pub fn prove(
        &self,
        hash: Hash,
        password: &str,
        challenge: &[u8],
    ) -> Result<(String, String), SaslError> {
        let challenge = text(challenge)?;
        let [nonce, salt, iterations] = attributes(challenge, ["r=", "s=", "i="])?;
        if nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err(SaslError::Malformed);
        }
        let iterations = iterations.parse().ok().filter(|count| SCRAM_ITERATIONS.contains(count));
        let (iterations, salt) = (iterations.ok_or(SaslError::Iterations)?, binary(salt)?);
        let salted = hash.salted_password(password, &salt, iterations);
        let credential = Credential::new(hash, iterations, salt, &salted);
        let unproved = format!("c={},r={nonce}", STANDARD.encode(&self.header));
        let transcript = format!("{},{challenge},{unproved}", self.bare);
        let proof = credential.masked(&hash.hmac(&salted, b"Client Key"), &transcript);
        Ok((
            format!("{unproved},p={}", STANDARD.encode(proof)),
            credential.server_final(&transcript),
        ))
    }
}

impl Challenge {
    pub fn message(&self) -> &[u8] {
        self.message.as_bytes()
    }

    /// Returns the server's final message, if the client's proves that it has the password.
    pub fn verify(&self, message: &[u8]) -> Result<String, SaslError> {
        let (unproved, proof) = text(message)?.rsplit_once(",p=").ok_or(SaslError::Malformed)?;
        let ([header, nonce], proof) = (attributes(unproved, ["c=", "r="])?, binary(proof)?);
        // Before version 2.6.1, librdkafka puts its own nonce in front once more.
        if binary(header)? != self.opening.header.as_bytes()
            || !nonce.ends_with(&self.nonce)
            || proof.len() != self.credential.hash.output_bytes()
        {
            return Err(SaslError::Malformed);
        }
        let transcript = format!("{},{},{unproved}", self.opening.bare, self.message);
        let is_right = self.credential.has_client_key(&self.credential.masked(&proof, &transcript));
        is_right.then(|| self.credential.server_final(&transcript)).ok_or(SaslError::WrongProof)
    }
}

/// The values of the leading attributes, which must be these and not be empty.
fn attributes<'a, const N: usize>(
    message: &'a str,
    names: [&str; N],
) -> Result<[&'a str; N], SaslError> {
    let mut parts = message.split(',');
    let values = names.map(|name| parts.next().and_then(|it| it.strip_prefix(name)).unwrap_or(""));
    if values.contains(&"") { Err(SaslError::Malformed) } else { Ok(values) }
}

fn binary(base64: &str) -> Result<Vec<u8>, SaslError> {
    STANDARD.decode(base64).map_err(|_| SaslError::Malformed)
}
