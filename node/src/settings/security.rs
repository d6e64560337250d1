//! The settings for encryption, logins, rights and limits on clients. No file is read here.

use std::collections::BTreeSet;
use std::time::Duration;

use corelog_client::internals::http::file_path;
use corelog_client::internals::stores::{self, Stores};
use corelog_coordination::metadata::security::{Unlisted, check_user_name};
use corelog_wire::sasl::Mechanism;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use super::SettingsError;
use super::kind::items;
use super::security_table::FOR_LISTENERS;
use super::values::Values;
use crate::security::MappingRules;

#[derive(Clone, Debug)]
pub struct TlsSettings {
    pub stores: Stores,
    pub client_auth: ClientAuth,
    pub rules: MappingRules,
    pub versions: Vec<&'static SupportedProtocolVersion>,
    pub suites: Vec<SupportedCipherSuite>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

#[derive(Clone, Debug)]
pub struct SaslSettings {
    pub mechanisms: Vec<Mechanism>,
    pub max_session: Option<Duration>,
    /// Present exactly with OAUTHBEARER.
    pub tokens: Option<TokenSettings>,
}

#[derive(Clone, Debug)]
pub struct TokenSettings {
    pub keys_url: String,
    pub stores: Stores,
    pub refresh: Duration,
    pub issuer: String,
    pub audiences: Vec<String>,
    pub user_claim: String,
    pub skew: Duration,
}

/// What holds for the clients of every listener.
#[derive(Debug)]
pub struct AccessSettings {
    /// `None` without an authorizer.
    pub unlisted: Option<Unlisted>,
    /// Without `User:`.
    pub super_users: BTreeSet<String>,
    /// The name, and the file with the password.
    pub first_user: Option<(String, String)>,
    pub max_login_frame_bytes: usize,
    pub login_timeout: Duration,
    pub failed_login_delay: Duration,
    pub max_per_address: usize,
    pub max_per_host: Vec<(String, usize)>,
    /// For how long a client can save up its quota.
    pub quota_burst: Duration,
}

impl TlsSettings {
    pub fn read(values: &Values, heeds_clients: bool) -> Result<TlsSettings, SettingsError> {
        let client_auth = match values.text("ssl.client.auth") {
            "required" if heeds_clients => ClientAuth::Required,
            "requested" if heeds_clients => ClientAuth::Requested,
            _ => ClientAuth::None,
        };
        let versions = values.parse("ssl.enabled.protocols", |text| {
            let known = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)].into_iter();
            let chosen = known.filter(|(name, _)| items(text).any(|item| item == *name));
            let versions = Vec::from_iter(chosen.map(|(_, version)| version));
            Some(versions)
                .filter(|all| !all.is_empty())
                .ok_or("it must have TLSv1.2 or TLSv1.3".into())
        })?;
        let suites = values.parse("ssl.cipher.suites", |text| {
            let name = |suite: &SupportedCipherSuite| {
                format!("{:?}", suite.suite()).replace("TLS13", "TLS")
            };
            let mut suites = stores::provider().cipher_suites.clone();
            suites.retain(|suite| versions.contains(&suite.version()));
            let all = Vec::from_iter(suites.iter().map(name)).join(", ");
            suites.retain(|it| {
                text.is_empty() || items(text).any(|item| item.eq_ignore_ascii_case(&name(it)))
            });
            Some(suites).filter(|left| !left.is_empty()).ok_or(format!("it must have one of {all}"))
        })?;
        let rules = values.parse("ssl.principal.mapping.rules", str::parse)?;
        Ok(TlsSettings { stores: stores_of(values), client_auth, rules, versions, suites })
    }
}

fn stores_of(values: &Values) -> Stores {
    let names = FOR_LISTENERS.iter().map(|row| row.name).filter(|name| name.starts_with("ssl."));
    Stores(names.map(|name| (name.to_owned(), values.text(name).to_owned())).collect())
}

impl SaslSettings {
    pub fn read(values: &Values) -> Result<SaslSettings, SettingsError> {
        let mechanisms: Vec<Mechanism> = values.parse("sasl.enabled.mechanisms", |text| {
            items(text).next().ok_or("it must name a mechanism")?;
            items(text).map(str::parse).collect()
        })?;
        let has_tokens = mechanisms.contains(&Mechanism::OAuthBearer);
        let max_session = Duration::from_millis(values.get("connections.max.reauth.ms"));
        Ok(SaslSettings {
            mechanisms,
            max_session: Some(max_session).filter(|it| !it.is_zero()),
            tokens: has_tokens.then(|| TokenSettings::read(values)).transpose()?,
        })
    }
}

impl TokenSettings {
    fn read(values: &Values) -> Result<TokenSettings, SettingsError> {
        let needed = |name| {
            values.parse(name, |text| {
                items(text).next().map(|_| text.to_owned()).ok_or("OAUTHBEARER needs it".into())
            })
        };
        let keys_url = values.parse("sasl.oauthbearer.jwks.endpoint.url", |url| {
            let is_http = url.starts_with("https://") || url.starts_with("http://");
            let problem = "OAUTHBEARER needs a file:, https: or http: URL";
            (is_http || file_path(url).is_some()).then(|| url.to_owned()).ok_or(problem.into())
        })?;
        Ok(TokenSettings {
            keys_url,
            stores: stores_of(values),
            refresh: Duration::from_millis(values.get("sasl.oauthbearer.jwks.endpoint.refresh.ms")),
            issuer: needed("sasl.oauthbearer.expected.issuer")?,
            audiences: items(&needed("sasl.oauthbearer.expected.audience")?)
                .map(Into::into)
                .collect(),
            user_claim: needed("sasl.oauthbearer.sub.claim.name")?,
            skew: Duration::from_secs(values.get("sasl.oauthbearer.clock.skew.seconds")),
        })
    }
}

impl AccessSettings {
    pub fn read(
        values: &Values,
        warnings: &mut Vec<String>,
    ) -> Result<AccessSettings, SettingsError> {
        let is_open = values.get("allow.everyone.if.no.acl.found");
        let unlisted = (!values.text("authorizer.class.name").is_empty()).then_some(if is_open {
            Unlisted::Open
        } else {
            Unlisted::Closed
        });
        let first_user = read_first_user(values)?;
        let mut super_users = values.parse("super.users", parse_super_users)?;
        super_users.extend(first_user.iter().map(|(name, _)| name.clone()));
        if unlisted.is_none()
            && (!super_users.is_empty() || values.is_given("allow.everyone.if.no.acl.found"))
        {
            warnings
                .push("every client may do everything until authorizer.class.name is set".into());
        }
        let window = Duration::from_secs(values.get("quota.window.size.seconds"));
        Ok(AccessSettings {
            unlisted,
            super_users,
            first_user,
            max_login_frame_bytes: values.get("sasl.server.max.receive.size"),
            login_timeout: Duration::from_millis(
                values.get("connection.authentication.timeout.ms"),
            ),
            failed_login_delay: Duration::from_millis(
                values.get("connection.failed.authentication.delay.ms"),
            ),
            max_per_address: values.get("max.connections.per.ip"),
            max_per_host: values.parse("max.connections.per.ip.overrides", |text| {
                items(text).map(parse_override).collect()
            })?,
            quota_burst: window * (values.get::<u32>("quota.window.num") - 1),
        })
    }
}

fn read_first_user(values: &Values) -> Result<Option<(String, String)>, SettingsError> {
    let file = values.text("sasl.bootstrap.password.file");
    values.parse("sasl.bootstrap.user", |name| match (name, file) {
        ("", "") => Ok(None),
        ("", _) | (_, "") => Err("it and sasl.bootstrap.password.file go together".to_owned()),
        _ => {
            check_user_name(name).map_err(|refusal| refusal.message)?;
            Ok(Some((name.to_owned(), file.to_owned())))
        }
    })
}

fn parse_super_users(text: &str) -> Result<BTreeSet<String>, String> {
    let name = |item: &str| match item.strip_prefix("User:") {
        Some(name) if name.contains(",User:") || name.contains(", User:") => {
            Err("semicolons go between the users".to_owned())
        }
        Some(name) => Ok(name.to_owned()),
        None => Err(format!("{item:?} is not User:NAME")),
    };
    text.split(';').map(str::trim).filter(|item| !item.is_empty()).map(name).collect()
}

fn parse_override(item: &str) -> Result<(String, usize), String> {
    let parts = item.rsplit_once(':').and_then(|(host, count)| {
        Some((host.trim().trim_matches(['[', ']']).to_owned(), count.trim().parse().ok()?))
    });
    parts.ok_or_else(|| format!("{item:?} is not HOST:COUNT"))
}
