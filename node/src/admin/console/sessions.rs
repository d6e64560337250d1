//! Who is logged in, and who is trying to. All of it is in memory, and ends with the process.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::time::Instant;

use corelog_client::Sasl;

use crate::limits::{
    CONSOLE_SESSION_LIFETIME, MAX_CONSOLE_LOGINS, MAX_CONSOLE_SESSIONS,
    MAX_CONSOLE_SESSIONS_PER_USER,
};
use crate::security::random_text;

/// The default is anonymous.
#[derive(Default)]
pub struct Visitor {
    pub user: Option<String>,
    pub sasl: Option<Sasl>,
    /// When it last logged in and had Describe on the cluster.
    pub checked_at: Cell<Option<Instant>>,
}

#[derive(Default)]
pub struct Sessions {
    /// With their ends. The hash has a secret key, so a look-up's time tells nothing of a token.
    by_token: RefCell<HashMap<String, (Instant, Rc<Visitor>)>>,
    attempts: RefCell<Vec<Weak<IpAddr>>>,
}

impl Sessions {
    /// A place for one login, until it is dropped.
    pub fn attempt(&self, from: IpAddr) -> Option<Rc<IpAddr>> {
        let mut attempts = self.attempts.borrow_mut();
        attempts.retain(|attempt| attempt.strong_count() > 0);
        let is_trying = attempts.iter().filter_map(Weak::upgrade).any(|other| *other == from);
        if is_trying || attempts.len() >= MAX_CONSOLE_LOGINS {
            return None;
        }
        let attempt = Rc::new(from);
        attempts.push(Rc::downgrade(&attempt));
        Some(attempt)
    }

    /// Returns the token. At a bound the oldest session ends.
    pub fn begin(&self, user: &str, sasl: Sasl, now: Instant) -> String {
        let mut sessions = self.by_token.borrow_mut();
        let is_own = |visitor: &Visitor| visitor.user.as_deref() == Some(user);
        let has_most = sessions.values().filter(|(_, visitor)| is_own(visitor)).count()
            >= MAX_CONSOLE_SESSIONS_PER_USER;
        if has_most || sessions.len() >= MAX_CONSOLE_SESSIONS {
            let candidates = sessions.iter().filter(|(_, session)| !has_most || is_own(&session.1));
            let oldest = candidates.min_by_key(|(_, session)| session.0).map(|it| it.0.clone());
            sessions.remove(&oldest.expect("there are sessions"));
        }
        let visitor =
            Visitor { user: Some(user.to_owned()), sasl: Some(sasl), checked_at: Cell::new(None) };
        let token = random_text();
        sessions.insert(token.clone(), (now + CONSOLE_SESSION_LIFETIME, Rc::new(visitor)));
        token
    }

    pub fn find(&self, token: &str, now: Instant) -> Option<Rc<Visitor>> {
        let mut sessions = self.by_token.borrow_mut();
        sessions.retain(|_, session| now < session.0);
        sessions.get(token).map(|session| session.1.clone())
    }

    pub fn end(&self, token: &str) {
        self.by_token.borrow_mut().remove(token);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_session_ends_with_its_lifetime_or_as_the_oldest_at_a_bound() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        let begin = |user: &str, second: usize| {
            sessions.begin(user, Sasl::plain(user, ""), start + Duration::from_secs(second as u64))
        };
        let lasts = |token: &String| sessions.find(token, start).is_some();
        let first = begin("ada", 0);
        let others = Vec::from_iter((1..=MAX_CONSOLE_SESSIONS).map(|second| begin("bob", second)));
        assert!(lasts(&first) && !lasts(&others[0]));
        assert_eq!(others.iter().filter(|it| lasts(it)).count(), MAX_CONSOLE_SESSIONS_PER_USER);

        let crowd = Vec::from_iter((0..MAX_CONSOLE_SESSIONS).map(|n| begin(&n.to_string(), 1000)));
        assert!(!lasts(&first) && crowd.iter().all(lasts));
        let end = start + Duration::from_secs(1000) + CONSOLE_SESSION_LIFETIME;
        assert!(sessions.find(&crowd[0], end).is_none());
    }

    #[test]
    fn an_address_tries_one_login_at_a_time_and_few_addresses_at_once() {
        let sessions = Sessions::default();
        let attempt = |host: usize| sessions.attempt(IpAddr::from([192, 0, 2, host as u8]));
        let first = attempt(0);
        assert!(first.is_some() && attempt(0).is_none());
        let others = Vec::from_iter((1..=MAX_CONSOLE_LOGINS).filter_map(attempt));
        assert_eq!(others.len(), MAX_CONSOLE_LOGINS - 1);
        drop(first);
        assert!(attempt(0).is_some());
    }
}
