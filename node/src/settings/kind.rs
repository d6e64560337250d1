//! The types and ranges that a setting can have.

use std::fmt;

use crate::limits::MAX_SETTING_VALUE_BYTES;

/// What a setting's value must look like.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Bool,
    /// A whole number in an inclusive range.
    Int(i64, i64),
    /// As `Int`, or -1 with a meaning of its own.
    IntOrMinusOne(i64, i64),
    Ratio,
    OneOf(&'static [&'static str]),
    /// As `OneOf`, in any letter case.
    AnyCase(&'static [&'static str]),
    ListOf(&'static [&'static str]),
    /// `*`, or a list of `PARTITION:NODE`.
    Replicas,
    /// Text of the form described, which the code that uses it takes apart.
    Text(&'static str),
    /// Any text. It is never refused, so no message repeats it.
    Secret,
}

impl Kind {
    /// Returns the value in its one stored spelling, or says what it should have been.
    pub fn check(self, value: &str) -> Result<String, String> {
        if value.len() > MAX_SETTING_VALUE_BYTES && !matches!(self, Kind::Secret) {
            return Err(format!("it must be at most {MAX_SETTING_VALUE_BYTES} bytes long"));
        }
        let value = value.trim();
        let number = value.parse::<i64>().ok();
        let joined = || Vec::from_iter(items(value)).join(",");
        let checked = match self {
            Kind::Bool => value.to_lowercase().parse::<bool>().ok().map(|flag| flag.to_string()),
            Kind::Int(min, max) => {
                number.filter(|n| (min..=max).contains(n)).map(|n| n.to_string())
            }
            Kind::IntOrMinusOne(min, max) => {
                number.filter(|n| *n == -1 || (min..=max).contains(n)).map(|n| n.to_string())
            }
            Kind::Ratio => {
                let valid = value.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio));
                valid.then(|| value.to_owned())
            }
            Kind::OneOf(choices) => choices.contains(&value).then(|| value.to_owned()),
            Kind::AnyCase(choices) => {
                choices.iter().find(|it| it.eq_ignore_ascii_case(value)).map(|&it| it.to_owned())
            }
            Kind::ListOf(choices) => items(value).all(|item| choices.contains(&item)).then(joined),
            Kind::Replicas => (value == "*" || items(value).all(is_replica)).then(joined),
            Kind::Text(_) if value.starts_with(['"', '\'']) => {
                return Err("quotes would become part of the value, so leave them out".to_owned());
            }
            Kind::Text(_) if value.contains(" #") => {
                return Err("a comment must be on a line of its own".to_owned());
            }
            Kind::Text(_) if value.contains(char::REPLACEMENT_CHARACTER) => {
                return Err("it is not valid UTF-8, so save the file in that encoding".to_owned());
            }
            Kind::Text(_) | Kind::Secret => Some(value.to_owned()),
        };
        checked.ok_or_else(|| format!("it must be {self}"))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Kind::Bool => write!(f, "true or false"),
            Kind::Int(i64::MIN, i64::MAX) => write!(f, "a whole number"),
            Kind::Int(min, i64::MAX) => write!(f, "a whole number of {min} or more"),
            Kind::Int(min, max) => write!(f, "a whole number from {min} to {max}"),
            Kind::IntOrMinusOne(min, max) => write!(f, "-1, or {}", Kind::Int(min, max)),
            Kind::Ratio => write!(f, "a number from 0 to 1"),
            Kind::OneOf(["", choices @ ..]) | Kind::AnyCase(["", choices @ ..]) => {
                write!(f, "empty, or {}", choices.join(" or "))
            }
            Kind::OneOf(choices) | Kind::AnyCase(choices) => {
                write!(f, "one of {}", choices.join(", "))
            }
            Kind::ListOf(choices) => write!(f, "a list drawn from {}", choices.join(", ")),
            Kind::Replicas => write!(f, "`*`, or a list of PARTITION:NODE"),
            Kind::Text(form) => f.write_str(form),
            Kind::Secret => write!(f, "a secret"),
        }
    }
}

/// The items of a comma-separated list.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn is_replica(item: &str) -> bool {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    item.split_once(':').is_some_and(|(partition, node)| is_number(partition) && is_number(node))
}
