//! Java properties files, and the security settings of Kafka's `client.properties`.

#![allow(missing_docs, reason = "public only to corelog's own tools")]

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use corelog_wire::sasl::Mechanism;
use java_properties::{LineContent, PropertiesIter};
use regex_lite::Regex;

use super::stores::{self, Stores};
use super::{Sasl, Scram, Tls, http};
use crate::limits::TOKEN_REUSE;
use crate::{BoxError, ClientBuilder};

pub struct Property {
    pub name: String,
    pub value: String,
    pub line: usize,
}

/// Reads UTF-8, unless a byte-order mark says otherwise.
pub fn parse(bytes: &[u8]) -> Result<Vec<Property>, String> {
    // The parser's own decoder panics on a file that ends inside a character.
    let ((text, ..), mut properties) = (encoding_rs::UTF_8.decode(bytes), Vec::new());
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let line = line.map_err(|error| error.to_string())?;
        let number = line.line_number();
        if let LineContent::KVPair(name, value) = line.consume_content() {
            // Passing over a line such as this could pass over a setting that it hides.
            if let Some(odd) = name.chars().find(|c| !c.is_ascii_graphic()) {
                return Err(format!("the name on line {number} holds U+{:04X}", u32::from(odd)));
            }
            properties.push(Property { name, value, line: number });
        }
    }
    Ok(properties)
}

/// The one line of a file that holds a password or a token.
pub fn secret_in(bytes: &[u8]) -> Result<String, &'static str> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    match Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()))[..] {
        _ if is_garbled => Err("it is not valid UTF-8"),
        [line] => Ok(line.to_owned()),
        [] => Err("it is empty"),
        _ => Err("it has more than one line"),
    }
}

/// Applies the file's security settings and `client.id`, and passes over its other settings.
pub fn configure(builder: ClientBuilder, file: &Path) -> Result<ClientBuilder, String> {
    let path = file.to_string_lossy();
    let read = parse(&stores::read(&path)?).and_then(|properties| {
        let pairs =
            properties.into_iter().map(|it| (it.name.to_lowercase(), it.value.trim().into()));
        apply(builder, Stores(pairs.collect()))
    });
    read.map_err(|problem| format!("cannot use {path}: {problem}"))
}

fn apply(mut builder: ClientBuilder, mut settings: Stores) -> Result<ClientBuilder, String> {
    translate_librdkafka(&mut settings.0);
    let is_secure = |name: &String| name.starts_with("ssl.") || name.starts_with("sasl.");
    let protocol = match settings.get("security.protocol") {
        None if settings.0.keys().any(is_secure) => {
            return Err("it has ssl or sasl settings, but no security.protocol".to_owned());
        }
        protocol => protocol.unwrap_or("PLAINTEXT").to_uppercase(),
    };
    if !["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"].contains(&&*protocol) {
        return Err("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL".into());
    }
    if let Some(id) = settings.get("client.id") {
        builder = builder.client_id(id);
    }
    if protocol.starts_with("SASL") {
        builder = builder.sasl(sasl(&settings)?);
    }
    // In a file, a location that is left empty names no store.
    settings.0.retain(|name, value| !(name.ends_with(".location") && value.is_empty()));
    Ok(if protocol.ends_with("SSL") { builder.tls(Tls(settings)) } else { builder })
}

/// kcat's file has other names for the same things.
fn translate_librdkafka(settings: &mut BTreeMap<String, String>) {
    for (theirs, store) in
        [("ssl.ca.location", "ssl.truststore"), ("ssl.certificate.location", "ssl.keystore")]
    {
        if let Some(path) = settings.remove(theirs) {
            settings.insert(format!("{store}.location"), path);
            settings.insert(format!("{store}.type"), "PEM".to_owned());
        }
    }
    if let Some(mechanism) = settings.remove("sasl.mechanisms") {
        settings.insert("sasl.mechanism".to_owned(), mechanism);
    }
    let check = settings.get_mut("ssl.endpoint.identification.algorithm");
    check.into_iter().filter(|it| it.eq_ignore_ascii_case("none")).for_each(String::clear);
}

fn sasl(settings: &Stores) -> Result<Sasl, String> {
    let jaas = jaas_options(settings.get("sasl.jaas.config").unwrap_or(""));
    let find = |setting: &str, option: &str| {
        let value = settings.get(setting).or(jaas.get(option).map(String::as_str));
        value.ok_or_else(|| format!("it needs {option} in sasl.jaas.config, or {setting}"))
    };
    let login = || {
        Ok::<_, String>((find("sasl.username", "username")?, find("sasl.password", "password")?))
    };
    match settings.get("sasl.mechanism").ok_or("it needs sasl.mechanism")?.parse()? {
        Mechanism::Scram(hash) => {
            login().map(|(user, password)| Sasl::scram(Scram::of(hash), user, password))
        }
        Mechanism::Plain => login().map(|(user, password)| Sasl::plain(user, password)),
        Mechanism::OAuthBearer => {
            let url = settings.get("sasl.oauthbearer.token.endpoint.url");
            let url = url.ok_or("it needs sasl.oauthbearer.token.endpoint.url")?.to_owned();
            if let Some(path) = http::file_path(&url).map(str::to_owned) {
                return Ok(bearer(move || Ok(secret_in(&stores::read(&path)?)?.trim().to_owned())));
            }
            let id = find("sasl.oauthbearer.client.credentials.client.id", "clientId")?;
            let secret = find("sasl.oauthbearer.client.credentials.client.secret", "clientSecret")?;
            let basic = format!("Basic {}", STANDARD.encode(format!("{id}:{secret}")));
            let scope = find("sasl.oauthbearer.scope", "scope").ok().map(str::to_owned);
            let agent = http::agent(settings)?;
            Ok(bearer(move || {
                let scope = scope.as_deref().map(|scope| ("scope", scope));
                let form = [("grant_type", "client_credentials")].into_iter().chain(scope);
                let body =
                    http::body(agent.post(&url).header("Authorization", &basic).send_form(form));
                let body = body.map_err(|cause| format!("{url} gave no token: {cause}"))?;
                let answer: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
                Ok(answer["access_token"].as_str().ok_or("the answer has no access_token")?.into())
            }))
        }
    }
}

/// Connections that open together share one token.
fn bearer(fetch: impl Fn() -> Result<String, BoxError> + Send + Sync + 'static) -> Sasl {
    let shared = Arc::new((fetch, Mutex::new(None::<(Instant, String)>)));
    Sasl::oauth_bearer(move || {
        let shared = shared.clone();
        let get = move || {
            let mut last = shared.1.lock().expect("nobody panics");
            let fresh = last.take().filter(|(at, _)| at.elapsed() < TOKEN_REUSE);
            let fresh = fresh.map_or_else(|| shared.0().map(|token| (Instant::now(), token)), Ok);
            Ok::<_, BoxError>(last.insert(fresh?).1.clone())
        };
        async { tokio::task::spawn_blocking(get).await? }
    })
}

/// The `name="value"` pairs of a login module's entry.
pub fn jaas_options(entry: &str) -> BTreeMap<String, String> {
    let pair = r#"([^\s=]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#;
    let [pair, escaped] = [pair, r"\\(.)"].map(|it| Regex::new(it).expect("it is valid"));
    BTreeMap::from_iter(pair.captures_iter(entry).map(|found| {
        let value = (2..=4).find_map(|group| found.get(group)).map_or("", |it| it.as_str());
        (found[1].to_owned(), escaped.replace_all(value, "$1").into_owned())
    }))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_file_may_end_inside_a_character() {
        assert_eq!(parse(b"a=1\n# caf\xe9").unwrap()[0].value, "1");
        assert_eq!(parse(b"\xde").err().unwrap(), "the name on line 1 holds U+FFFD");
    }
}
