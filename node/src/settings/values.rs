//! Checks what was given against the table, and settles which value each setting has.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::str::FromStr;

use corelog_wire::sasl::Mechanism;

use super::kind::Kind;
use super::security_table::{self, FOR_LISTENERS};
use super::setting::{Effect, Name, Setting, nearest};
use super::sources::{Given, Origin};
use super::topic_table::FOR_TOPICS;
use super::{SettingsError, foreign, table};

/// A name this close to a safety setting's is taken for a misspelling of it.
const MISSPELLING_EDITS: usize = 2;

/// The checked value of every row of the table.
#[derive(Clone)]
pub struct Values {
    rows: BTreeMap<&'static str, Value>,
    /// What single listeners have in the place of those, by their names in upper case.
    by_listener: BTreeMap<String, BTreeMap<&'static str, Value>>,
    /// Also what a stronger source has replaced.
    given: Vec<Given>,
}

/// Some values are secrets.
impl Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Values")
    }
}

#[derive(Clone)]
struct Value {
    text: String,
    /// None for a default.
    given: Option<Given>,
    /// Each name that was given, with its value in that name's unit. The winner is first.
    by_name: Vec<(&'static str, String)>,
}

impl Values {
    /// Also adds to `warnings` whatever was given and will not be acted on.
    pub fn settle(given: Vec<Given>, warnings: &mut Vec<String>) -> Result<Values, SettingsError> {
        let mut unclaimed = strongest_by_name(given.clone(), warnings);
        let mut ignored = Vec::new();
        let mut values = Values { rows: BTreeMap::new(), by_listener: BTreeMap::new(), given };
        for setting in table::rows() {
            let value = claim(setting, &mut unclaimed)?;
            if let (Some(given), Effect::Meaningless) = (&value.given, setting.effect) {
                ignored.push(given.name.clone());
            }
            warnings.extend(value.given.iter().filter_map(|given| exposure(setting, given)));
            values.rows.insert(setting.name, value);
        }
        for given in unclaimed.into_values() {
            refuse_if_misspelt(&given)?;
            if let Some((listener, name)) = split_listener(&given.name) {
                if let Some(setting) = FOR_LISTENERS.iter().find(|row| row.name == name) {
                    warnings.extend(exposure(setting, &given));
                    values.set_for(listener, setting, given)?;
                    continue;
                }
                refuse_if_unsupported(name, &given)?;
                if foreign::is_ignored(name) {
                    ignored.push(given.name);
                    continue;
                }
            }
            refuse_if_unsupported(&given.name, &given)?;
            let turned_off = foreign::unsupported_names().any(|p| foreign::covers(p, &given.name));
            if turned_off || foreign::is_ignored(&given.name) {
                ignored.push(given.name);
            } else {
                warnings.push(describe_unknown(&given)?);
            }
        }
        if !ignored.is_empty() {
            let names = ignored.join(", ");
            warnings.push(format!("these Kafka settings have no effect in corelog: {names}"));
        }
        Ok(values)
    }

    fn set_for(
        &mut self,
        listener: String,
        setting: &Setting,
        given: Given,
    ) -> Result<(), SettingsError> {
        let text = setting.check(&given.value).map_err(|problem| invalid(&given, problem))?;
        let own = self.by_listener.entry(listener).or_default();
        if own.get(setting.name).is_some_and(|other| other.text != text) {
            return Err(unsupported(&given, "different values for one listener's mechanisms"));
        }
        own.insert(setting.name, Value { text, given: Some(given), by_name: Vec::new() });
        Ok(())
    }

    /// With that listener's own values in the place of the node's.
    pub fn for_listener(&self, listener: &str) -> Values {
        let mut values = self.clone();
        values.rows.extend(self.by_listener.get(listener).cloned().unwrap_or_default());
        values
    }

    pub fn is_set_for(&self, listener: &str, name: &str) -> bool {
        self.by_listener.get(listener).is_some_and(|own| own.contains_key(name))
    }

    /// A misspelt name would leave the listener that was meant without its setting.
    pub fn check_listeners(&self, exists: impl Fn(&str) -> bool) -> Result<(), SettingsError> {
        let mut strays = self.by_listener.iter().filter(|(listener, _)| !exists(listener));
        match strays.find_map(|(_, own)| own.values().next()?.given.as_ref()) {
            Some(given) => Err(misnamed(given, "no listener has that name".to_owned())),
            None => Ok(()),
        }
    }

    pub fn text(&self, name: &str) -> &str {
        &self.rows[name].text
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.rows[name].given.is_some()
    }

    /// The names under which a setting was given, and their values, the one in force first.
    pub fn given_names(&self, name: &str) -> impl Iterator<Item = (&'static str, &str)> {
        self.rows[name].by_name.iter().map(|(name, text)| (*name, text.as_str()))
    }

    /// Each value that any source has under this name, in force or not. Not all were checked.
    pub fn ever_given<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.given.iter().filter(move |it| it.name == name).map(|it| it.value.as_str())
    }

    /// The value in a type that the table's range guarantees it fits.
    pub fn get<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        self.text(name).parse().expect("the table checked the value")
    }

    /// Takes a value apart. A problem is reported with the place where the value was given.
    pub fn parse<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, SettingsError> {
        let Value { text, given, .. } = &self.rows[name];
        parse(text).map_err(|problem| match given {
            Some(given) => invalid(given, problem),
            None => SettingsError::Invalid {
                name: name.to_owned(),
                value: text.clone(),
                origin: "the default".to_owned(),
                problem,
            },
        })
    }
}

/// The listener and the setting in `listener.name.LISTENER.[MECHANISM.]SETTING`.
fn split_listener(name: &str) -> Option<(String, &str)> {
    let (listener, name) = name.strip_prefix("listener.name.")?.split_once('.')?;
    let without_mechanism =
        name.split_once('.').filter(|(first, _)| first.parse::<Mechanism>().is_ok());
    Some((listener.to_uppercase(), without_mechanism.map_or(name, |(_, rest)| rest)))
}

fn exposure(setting: &Setting, Given { name, origin, .. }: &Given) -> Option<String> {
    let is_exposed = matches!((setting.kind, origin), (Kind::Secret, Origin::Set));
    is_exposed.then(|| format!("{name} shows in the process list; put it in the file of --config"))
}

fn strongest_by_name(mut given: Vec<Given>, warnings: &mut Vec<String>) -> BTreeMap<String, Given> {
    given.sort_by_key(|given| given.origin.rank());
    let mut by_name = BTreeMap::<String, Given>::new();
    for later in given {
        if let Some(earlier) = by_name.get(&later.name)
            && matches!(later.origin, Origin::File { .. })
            && earlier.value.trim() != later.value.trim()
        {
            let Given { name, origin, .. } = &later;
            warnings.push(format!("{name} is set more than once; the value at {origin} is used"));
        }
        by_name.insert(later.name.clone(), later);
    }
    by_name
}

/// Takes every name of `setting` out of `unclaimed`, and returns the strongest value.
fn claim(
    setting: &Setting,
    unclaimed: &mut BTreeMap<String, Given>,
) -> Result<Value, SettingsError> {
    let mut best = Value { text: setting.default.to_owned(), given: None, by_name: Vec::new() };
    for name in setting.node_names() {
        let Some(given) = unclaimed.remove(name.text) else {
            continue;
        };
        let text = setting.check(&given.value).map_err(|problem| invalid(&given, problem))?;
        if best.given.as_ref().is_none_or(|best| given.origin.rank() > best.origin.rank()) {
            best.by_name.insert(0, (name.text, text.clone()));
            (best.text, best.given) = (in_base_unit(text, name), Some(given));
        } else {
            best.by_name.push((name.text, text));
        }
    }
    Ok(best)
}

fn in_base_unit(text: String, name: Name) -> String {
    match text.parse::<i64>() {
        // A negative number is not an amount but a meaning, such as "never".
        Ok(amount @ 0..) if name.scale > 1 => amount.saturating_mul(name.scale).to_string(),
        _ => text,
    }
}

fn refuse_if_unsupported(name: &str, given: &Given) -> Result<(), SettingsError> {
    let feature = foreign::unsupported_feature(name, &given.value);
    feature.map_or(Ok(()), |feature| Err(unsupported(given, feature)))
}

fn unsupported(Given { name, origin, .. }: &Given, feature: &'static str) -> SettingsError {
    SettingsError::Unsupported { name: name.clone(), origin: origin.to_string(), feature }
}

fn misnamed(Given { name, origin, .. }: &Given, problem: String) -> SettingsError {
    SettingsError::Misnamed { name: name.clone(), origin: origin.to_string(), problem }
}

/// Passing over a misspelt security setting would leave the node open.
fn refuse_if_misspelt(given: &Given) -> Result<(), SettingsError> {
    let name = split_listener(&given.name).map_or(given.name.as_str(), |(_, name)| name);
    let names = security_table::rows().flat_map(Setting::node_names).map(|name| name.text);
    match nearest(name, names) {
        (1..=MISSPELLING_EDITS, nearest) => {
            Err(misnamed(given, format!("the nearest is {nearest}")))
        }
        (0, nearest) if nearest != name => Err(misnamed(given, format!("write it as {nearest}"))),
        _ => Ok(()),
    }
}

fn describe_unknown(given: &Given) -> Result<String, SettingsError> {
    let Given { name, origin, .. } = given;
    if let Some(setting) = FOR_TOPICS.iter().find(|row| row.name == name) {
        let advice = match setting.synonyms.first() {
            Some(synonym) => format!("set {} to change it for every topic", synonym.text),
            None => "give it when the topic is created".to_owned(),
        };
        return Ok(format!("{name} ({origin}) is a topic setting, and is ignored here; {advice}"));
    }
    let ours = table::rows().flat_map(Setting::node_names).map(|name| name.text);
    let kafkas = foreign::IGNORED.iter().copied().chain(foreign::unsupported_names());
    let (edits, nearest) = nearest(name, ours.chain(kafkas.filter(|name| !name.ends_with('.'))));
    refuse_if_unsupported(&name.to_lowercase(), given)?;
    if edits <= MISSPELLING_EDITS {
        refuse_if_unsupported(nearest, given)?;
    }
    Ok(format!("{name} ({origin}) is not a setting, and is ignored; the nearest is {nearest}"))
}

fn invalid(given: &Given, problem: String) -> SettingsError {
    SettingsError::Invalid {
        name: given.name.clone(),
        value: super::excerpt(given.value.trim()),
        origin: given.origin.to_string(),
        problem,
    }
}
