//! Turns a certificate into a user's name, by Kafka's `ssl.principal.mapping.rules`.

use std::str::FromStr;

use corelog_coordination::metadata::security::check_user_name;
use regex_lite::Regex;
use rustls::pki_types::CertificateDer;
use x509_cert::Certificate;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::{Decode, Encode};

/// The user of a client that has neither a certificate nor a login.
pub const ANONYMOUS: &str = "ANONYMOUS";

/// The attributes that Java writes by name (RFC 2253).
const NAMED: [&str; 9] = ["CN", "L", "ST", "O", "OU", "C", "STREET", "DC", "UID"];

#[derive(Clone, Debug)]
pub struct MappingRules(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    pattern: Regex,
    replacement: String,
    case: fn(&str) -> String,
}

impl FromStr for MappingRules {
    type Err = String;

    fn from_str(mut text: &str) -> Result<MappingRules, String> {
        let one = r"^(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,\s*|$)";
        let [one, token] = [one, r"\\(.)|\$(\d+)"].map(|it| Regex::new(it).expect("it is valid"));
        let mut rules = Vec::new();
        while !text.is_empty() || rules.is_empty() {
            let number = rules.len() + 1;
            let found = one.captures(text).ok_or_else(|| {
                format!("rule {number} is neither RULE:PATTERN/REPLACEMENT/ nor DEFAULT")
            })?;
            let part = |group, default| found.get(group).map_or(default, |it| it.as_str());
            let pattern = Regex::new(&format!("^(?s:{})$", part(1, ".*")));
            // Java reads $1x as a group and a letter, and \$ as a dollar sign.
            let replacement =
                token.replace_all(part(2, "$0"), |it: &regex_lite::Captures| match it.get(1) {
                    Some(literal) => literal.as_str().replace('$', "$$"),
                    None => format!("${{{}}}", &it[2]),
                });
            rules.push(Rule {
                pattern: pattern.map_err(|error| format!("rule {number}: {error}"))?,
                replacement: replacement.into_owned(),
                case: match part(3, "") {
                    "L" => str::to_lowercase,
                    "U" => str::to_uppercase,
                    _ => str::to_owned,
                },
            });
            text = &text[found[0].len()..];
        }
        Ok(MappingRules(rules))
    }
}

impl MappingRules {
    pub fn user_of(&self, chain: Option<&[CertificateDer<'_>]>) -> Result<String, String> {
        let Some([own, ..]) = chain else { return Ok(ANONYMOUS.to_owned()) };
        let subject =
            subject_of(own).map_err(|error| format!("its certificate is damaged: {error}"))?;
        let user = self.apply(&subject).filter(|user| check_user_name(user).is_ok());
        user.ok_or_else(|| format!("ssl.principal.mapping.rules gives no name for {subject}"))
    }

    fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| {
            let mut user = String::new();
            rule.pattern.captures(subject)?.expand(&rule.replacement, &mut user);
            Some((rule.case)(&user))
        })
    }
}

/// As Java writes it, so that a Kafka cluster's ACLs and rules fit.
fn subject_of(certificate: &[u8]) -> x509_cert::der::Result<String> {
    let attribute = |it: &AttributeTypeAndValue| match it.to_string().split_once('=') {
        Some((name, value)) if NAMED.contains(&name) => {
            Ok(format!("{name}={}", value.replace('=', "\\=")))
        }
        _ => {
            let hex =
                String::from_iter(it.value.to_der()?.iter().map(|byte| format!("{byte:02x}")));
            Ok(format!("{}=#{hex}", it.oid))
        }
    };
    let mut parts = Vec::new();
    for part in Certificate::from_der(certificate)?.tbs_certificate().subject().iter_rdn() {
        let attributes: x509_cert::der::Result<Vec<_>> = part.iter().map(attribute).collect();
        parts.push(attributes?.join("+"));
    }
    parts.reverse();
    Ok(parts.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_the_whole_subject_names_the_user() {
        let rules =
            r"RULE:^CN=(.*?),OU=Services.*$/$1/, RULE:CN=(\w+),O=(\w+)/$1x@$2\$/L,RULE:O=a\/b/ab/U";
        let user = |rules: &str, subject| rules.parse::<MappingRules>().unwrap().apply(subject);
        assert_eq!(user(rules, "CN=Billing,OU=Services,O=Shop").unwrap(), "Billing");
        assert_eq!(user(rules, "CN=Ada,O=Shop").unwrap(), "adax@shop$");
        assert_eq!(user(rules, "O=a/b").unwrap(), "AB");
        assert_eq!(user(rules, "CN=Ada,O=Shop,C=NZ"), None);
        assert_eq!(
            user(&format!("{rules},DEFAULT"), "CN=Ada,O=Shop,C=NZ").unwrap(),
            "CN=Ada,O=Shop,C=NZ"
        );
        for bad in ["", "RULE:a/b", "DEFAULT,nonsense", "RULE:(/b/"] {
            assert!(bad.parse::<MappingRules>().is_err(), "{bad}");
        }
    }
}
