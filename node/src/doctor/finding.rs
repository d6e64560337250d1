//! What a check says about one thing.

use serde::Serialize;

use super::profile::Item;
use super::tree::Unread;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The node does not start, or a power cut can lose its records.
    Fail,
    /// `--apply` sets it.
    Change,
    /// It takes a person.
    Advice,
    Unknown,
    Ok,
    Info,
    /// The host has no such thing.
    Absent,
}

#[derive(Debug)]
pub struct Finding {
    pub status: Status,
    /// The knob, disk or mount, where the item has one.
    pub subject: Option<String>,
    pub found: String,
    /// With [`Status::Change`], what to write to the subject.
    pub wanted: Option<String>,
}

impl Status {
    pub fn needs_action(self) -> bool {
        matches!(self, Status::Fail | Status::Change | Status::Advice)
    }
}

impl Finding {
    pub(super) fn new(status: Status, found: impl ToString) -> Finding {
        Finding { status, subject: None, found: found.to_string(), wanted: None }
    }

    pub(super) fn about(self, subject: &str) -> Finding {
        Finding { subject: Some(subject.to_owned()), ..self }
    }
}

impl From<Unread> for Finding {
    fn from(unread: Unread) -> Finding {
        match unread {
            Unread::Absent(_) => Finding::new(Status::Absent, unread),
            Unread::Failed(_) => Finding::new(Status::Unknown, unread),
        }
    }
}

impl Item {
    pub(super) fn judge(
        &self,
        is_met: bool,
        found: impl ToString,
        wanted: impl ToString,
    ) -> Finding {
        let status = match &self.advice {
            _ if is_met => return Finding::new(Status::Ok, found),
            _ if self.required => Status::Fail,
            Some(_) => Status::Advice,
            None => Status::Change,
        };
        Finding { wanted: Some(wanted.to_string()), ..Finding::new(status, found) }
    }
}
