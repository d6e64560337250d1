//! The console's URLs, both ways.
//!
//! Names go in the query and never in the path, where a browser would resolve a group called `..`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use axum::http::Uri;

use super::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page {
    Overview,
    Topics,
    Topic,
    Settings,
    Records,
    Groups,
    Group,
    /// The counters behind the plots, in JSON.
    Pulse,
    Logout,
}

const PATHS: [(Page, &str); 9] = [
    (Page::Overview, ""),
    (Page::Topics, "topics"),
    (Page::Topic, "topic"),
    (Page::Settings, "settings"),
    (Page::Records, "records"),
    (Page::Groups, "groups"),
    (Page::Group, "group"),
    (Page::Pulse, "pulse"),
    (Page::Logout, "logout"),
];

/// The fields of a query or a form.
#[derive(Clone, Default)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Fields {
        Fields(form_urlencoded::parse(encoded).into_owned().collect())
    }

    /// A missing field is empty.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn is_set(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    /// It is not negative.
    pub fn number(&self, name: &str) -> Result<Option<i64>, Problem> {
        let text = self.text(name).trim();
        match text.parse::<i64>() {
            _ if text.is_empty() => Ok(None),
            Ok(number @ 0..) => Ok(Some(number)),
            _ => Err(Problem::BadInput(format!(
                "{name} must be a whole number of 0 or more, and not {text:?}."
            ))),
        }
    }
}

/// It is displayed relative to any page of the console.
#[derive(Clone)]
pub struct Link {
    pub page: Page,
    pub fields: Fields,
}

impl Link {
    pub fn to(page: Page) -> Link {
        Link { page, fields: Fields::default() }
    }

    pub fn parse(uri: &Uri) -> Result<Link, Problem> {
        let asked = uri.path().strip_prefix("/console/");
        let Some((page, _)) = PATHS.into_iter().find(|(_, path)| asked == Some(*path)) else {
            return Err(Problem::NotFound("The console has no such page.".into()));
        };
        Ok(Link { page, fields: Fields::parse(uri.query().unwrap_or("").as_bytes()) })
    }

    pub fn with(&self, name: &str, value: impl Display) -> Link {
        let mut link = self.clone();
        link.fields.0.insert(name.to_owned(), value.to_string());
        link
    }
}

impl Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, path) = PATHS.into_iter().find(|it| it.0 == self.page).expect("each has a path");
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (name, value) in &self.fields.0 {
            query.append_pair(name, value);
        }
        let query = query.finish();
        let mark = if query.is_empty() { "" } else { "?" };
        write!(f, "./{path}{mark}{query}")
    }
}
