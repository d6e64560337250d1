//! The SASL messages, against the examples of their RFCs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use corelog_wire::sasl::scram::{Challenge, Credential, Hash, Opening};
use corelog_wire::sasl::{SaslError, bearer, plain};

// The exchange of RFC 7677, section 3.
const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
const PROOF: &str = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
const SERVER_FINAL: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

fn credential(hash: Hash) -> Credential {
    let salt = STANDARD.decode(SALT).unwrap();
    let salted = hash.salted_password("pencil", &salt, 4096);
    Credential::new(hash, 4096, salt, &salted)
}

fn challenge(hash: Hash, opening: &Opening) -> Challenge {
    Opening::parse(&opening.encode()).unwrap().challenge(credential(hash), SERVER_NONCE)
}

#[test]
fn both_ends_of_scram_say_what_the_rfc_does() {
    let opening = Opening::new("user", NONCE);
    let challenge = challenge(Hash::Sha256, &opening);
    assert_eq!(challenge.message(), format!("r={NONCE}{SERVER_NONCE},s={SALT},i=4096").as_bytes());
    let (proof, expected) = opening.prove(Hash::Sha256, "pencil", challenge.message()).unwrap();
    assert_eq!(proof, format!("c=biws,r={NONCE}{SERVER_NONCE},p={PROOF}"));
    assert_eq!(expected, SERVER_FINAL);
    assert_eq!(challenge.verify(proof.as_bytes()).unwrap(), SERVER_FINAL);
}

#[test]
fn no_other_password_and_no_changed_proof_passes() {
    for hash in Hash::ALL {
        assert!(credential(hash).accepts("pencil") && !credential(hash).accepts("Pencil"));
        let opening = Opening::new("a=b,c", NONCE);
        let challenge = challenge(hash, &opening);
        let prove = |password| opening.prove(hash, password, challenge.message()).unwrap().0;
        assert_eq!(challenge.verify(prove("pen").as_bytes()), Err(SaslError::WrongProof));
        let right = prove("pencil").into_bytes();
        assert!(challenge.verify(&right).is_ok());
        for at in 0..right.len() {
            let mut changed = right.clone();
            changed[at] ^= 1;
            assert!(challenge.verify(&changed).is_err(), "byte {at}");
            assert!(challenge.verify(&right[..at]).is_err(), "{at} bytes");
        }
    }
}

#[test]
fn a_proof_is_good_for_one_challenge_only() {
    let opening = Opening::new("user", NONCE);
    let first = challenge(Hash::Sha256, &opening);
    let proof = opening.prove(Hash::Sha256, "pencil", first.message()).unwrap().0;
    let second = opening.challenge(credential(Hash::Sha256), "another");
    assert!(second.verify(proof.as_bytes()).is_err());
}

#[test]
fn an_opening_names_its_user_or_its_fault() {
    for (message, expected) in [
        ("n,,n=a=2Cb=3D2C,r=x", Ok("a,b=2C")),
        ("y,a=ada,n=ada,r=x,other=1", Ok("ada")),
        ("n,a=root,n=ada,r=x", Err(SaslError::OtherIdentity)),
        ("p=tls-unique,,n=ada,r=x", Err(SaslError::Unsupported)),
        ("n,,n=ada,r=x,tokenauth=true", Err(SaslError::Unsupported)),
        ("n,,m=1,n=ada,r=x", Err(SaslError::Malformed)),
        ("n,,n=a=b,r=x", Err(SaslError::Malformed)),
        ("n,,n=,r=x", Err(SaslError::Malformed)),
        ("", Err(SaslError::Malformed)),
    ] {
        let user = Opening::parse(message.as_bytes()).map(|opening| opening.user);
        assert_eq!(user, expected.map(str::to_owned), "{message}");
    }
}

#[test]
fn a_client_refuses_a_weak_or_foreign_challenge() {
    let prove = |challenge: String| {
        Opening::new("user", NONCE).prove(Hash::Sha256, "pencil", challenge.as_bytes()).err()
    };
    assert_eq!(prove(format!("r={NONCE}x,s={SALT},i=1")), Some(SaslError::Iterations));
    assert_eq!(prove(format!("r={NONCE}x,s={SALT},i=4000000000")), Some(SaslError::Iterations));
    assert_eq!(prove(format!("r={NONCE},s={SALT},i=4096")), Some(SaslError::Malformed));
    assert_eq!(prove(format!("r=other,s={SALT},i=4096")), Some(SaslError::Malformed));
}

#[test]
fn plain_and_bearer_messages_are_taken_apart() {
    let user = |message: &'static str| plain::Login::parse(message.as_bytes()).map(|it| it.user);
    assert_eq!((user("\0ada\0pw"), user("ada\0ada\0pw")), (Ok("ada"), Ok("ada")));
    assert_eq!(user("root\0ada\0pw"), Err(SaslError::OtherIdentity));
    for malformed in ["ada\0pw", "\0ada\0", "\0\0pw", "\0ada\0pw\0"] {
        assert_eq!(user(malformed), Err(SaslError::Malformed), "{malformed:?}");
    }
    let login = bearer::Login::parse(b"n,a=ada,\x01host=h\x01auth=bearer  t.o.k\x01\x01").unwrap();
    assert_eq!((login.acting_for.as_deref(), login.token), (Some("ada"), "t.o.k"));
    assert_eq!(bearer::Login::parse(&bearer::encode("t")).unwrap().token, "t");
    assert!(bearer::Login::parse(b"n,,\x01auth=Basic t\x01\x01").is_err());
}

#[test]
fn a_credential_prints_no_secret() {
    assert_eq!(format!("{:?}", credential(Hash::Sha512)), "Credential(Sha512, 4096 iterations)");
}
