//! A shard's ACLs, and the decisions that it has made by them.

use std::cell::RefCell;
use std::sync::Arc;

use corelog_coordination::limits::MAX_TOPIC_NAME_BYTES;
use corelog_coordination::metadata::security::{Acls, Operations, Subject};
use corelog_wire::acl::Operation::Write;
use corelog_wire::acl::ResourceType;
use foldhash::HashMap;

use crate::limits::{DECISION_BYTES, MAX_DECISIONS_BYTES};

/// The kinds of decisions.
const TOPICS: usize = 0;
const GROUPS: usize = 1;
const ANY_TOPIC: usize = 2;

pub struct Authorizer(RefCell<State>);

struct State {
    acls: Arc<Acls>,
    decisions: HashMap<Subject, [HashMap<Box<str>, Operations>; 3]>,
    bytes: usize,
}

impl Authorizer {
    pub fn new(acls: Arc<Acls>) -> Authorizer {
        Authorizer(RefCell::new(State { acls, decisions: HashMap::default(), bytes: 0 }))
    }

    /// From now on every connection is judged by these.
    pub fn follow(&self, acls: &Arc<Acls>) {
        let mut state = self.0.borrow_mut();
        if !Arc::ptr_eq(&state.acls, acls) {
            *state = State { acls: acls.clone(), decisions: HashMap::default(), bytes: 0 };
        }
    }

    pub(super) fn may_write_any_topic(&self, subject: &Subject) -> bool {
        let decide = |acls: &Acls| match acls.allows_any(subject, ResourceType::Topic, Write) {
            true => Operations::of(&[Write]),
            false => Operations::default(),
        };
        self.remember(subject, ANY_TOPIC, "", decide).has(Write)
    }

    pub(super) fn allowed(
        &self,
        subject: &Subject,
        resource: ResourceType,
        name: &str,
    ) -> Operations {
        let decide = |acls: &Acls| acls.allowed(subject, resource, name);
        match resource {
            _ if name.len() > MAX_TOPIC_NAME_BYTES => decide(&self.0.borrow().acls),
            ResourceType::Topic => self.remember(subject, TOPICS, name, decide),
            ResourceType::Group => self.remember(subject, GROUPS, name, decide),
            _ => decide(&self.0.borrow().acls),
        }
    }

    fn remember(
        &self,
        subject: &Subject,
        kind: usize,
        name: &str,
        decide: impl FnOnce(&Acls) -> Operations,
    ) -> Operations {
        let state = &mut *self.0.borrow_mut();
        if let Some(&known) = state.decisions.get(subject).and_then(|own| own[kind].get(name)) {
            return known;
        }
        if state.bytes > MAX_DECISIONS_BYTES {
            (state.decisions, state.bytes) = Default::default();
        }
        let allowed = decide(&state.acls);
        let own = state.decisions.entry(subject.clone()).or_insert_with(|| {
            state.bytes += 8 * DECISION_BYTES + subject.principal.len();
            Default::default()
        });
        own[kind].insert(name.into(), allowed);
        state.bytes += DECISION_BYTES + name.len();
        allowed
    }
}
