//! What a row of the table of settings holds.

use super::kind::Kind;

/// The largest values of Java's types.
pub const INT: i64 = i32::MAX as i64;
pub const LONG: i64 = i64::MAX;

pub const MIB: i64 = 1 << 20;
pub const MINUTE_MS: i64 = 60_000;
pub const HOUR_MS: i64 = 60 * MINUTE_MS;

#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub scope: Scope,
    pub effect: Effect,
    pub help: &'static str,
    /// Other names in a node's settings, the strongest first. For a topic setting they set the
    /// default of every topic.
    pub synonyms: &'static [Name],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Node,
    Topic,
}

/// What the node does with a valid value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Applied,
    /// Stores it. It tunes something that this node does not have.
    Meaningless,
    /// Refuses anything but the default, since someone might rely on it.
    DefaultOnly,
}

/// A name for a setting, perhaps in a larger unit.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub text: &'static str,
    pub scale: i64,
}

impl Name {
    pub const fn of(text: &'static str) -> Name {
        Name::scaled(text, 1)
    }

    pub const fn scaled(text: &'static str, scale: i64) -> Name {
        Name { text, scale }
    }
}

pub const fn node(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    help: &'static str,
) -> Setting {
    Setting { scope: Scope::Node, ..topic(name, kind, default, Effect::Applied, help) }
}

pub const fn topic(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    effect: Effect,
    help: &'static str,
) -> Setting {
    Setting { name, kind, default, scope: Scope::Topic, effect, help, synonyms: &[] }
}

impl Setting {
    pub const fn with_synonyms(self, synonyms: &'static [Name]) -> Setting {
        Setting { synonyms, ..self }
    }

    /// The names that set this in a node's file or on its command line, the strongest first.
    pub fn node_names(&self) -> impl Iterator<Item = Name> {
        let own = (self.scope == Scope::Node).then_some(Name::of(self.name));
        own.into_iter().chain(self.synonyms.iter().copied())
    }

    /// Returns the value as it is stored, or says what is wrong with it.
    pub fn check(&self, value: &str) -> Result<String, String> {
        let value = self.kind.check(value)?;
        if self.effect == Effect::DefaultOnly && value != self.default {
            return Err(format!("corelog supports only {}", self.default));
        }
        Ok(value)
    }
}

/// The known name that is closest to `name`, and the number of edits between them.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> (usize, &'a str) {
    // No known name is this long, and the comparison is quadratic.
    let name: String = name.chars().take(crate::limits::MAX_QUOTED_CHARS).collect();
    let name = name.to_lowercase();
    known
        .map(|known| (strsim::osa_distance(&name, known), known))
        .min()
        .expect("the table is not empty")
}
