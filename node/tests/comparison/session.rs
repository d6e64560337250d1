//! One script, played against one broker in one version, and the transcript that it leaves.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Request, StrBytes};
use uuid::Uuid;

use crate::fields::{self, Fields};
use crate::support::{Connection, Topic, text, wait_until};

pub type Script = fn(&mut Session);

/// What both brokers' requests share, so that their answers can be equal.
pub struct Run {
    /// Begins every name.
    pub stem: String,
    pub now_ms: i64,
}

pub struct Session {
    /// For requests whose answers are not compared.
    pub client: Connection,
    pub version: i16,
    pub now_ms: i64,
    api: ApiKey,
    address: String,
    /// The listener for logins.
    pub secure_address: String,
    prefix: String,
    /// A broker's own name for something, and the script's.
    aliases: Vec<(String, String)>,
    steps: Vec<Step<String>>,
    has_asked: bool,
}

pub struct Step<A = Fields> {
    pub label: String,
    pub answer: A,
    pub excuses: Vec<Excuse>,
}

/// Allows the fields whose paths contain `path` to differ, for the reason in a row of the manual.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Excuse {
    pub row: &'static str,
    pub path: &'static str,
}

/// The steps, or why the script did not get through them.
pub type Transcript = Result<Vec<Step>, &'static str>;

impl Session {
    pub fn play(
        [address, secure_address]: &[String; 2],
        run: &Run,
        (api, version): (ApiKey, i16),
        (kind, script): (&str, Script),
    ) -> Transcript {
        let mut session = Session {
            client: Connection::open(address),
            version,
            now_ms: run.now_ms,
            api,
            address: address.to_owned(),
            secure_address: secure_address.clone(),
            prefix: format!("{}-{api:?}{version}{kind}-", run.stem),
            aliases: Vec::new(),
            steps: Vec::new(),
            has_asked: false,
        };
        catch_unwind(AssertUnwindSafe(|| script(&mut session))).map_err(|_| "panicked")?;
        let Session { steps, aliases, prefix, has_asked, .. } = session;
        let mask = |Step { label, answer, excuses }: Step<String>| {
            let answer = aliases.iter().fold(answer, |text, (own, alias)| text.replace(own, alias));
            Step { label, answer: fields::of(&answer.replace(&prefix, "")), excuses }
        };
        has_asked.then(|| steps.into_iter().map(mask).collect()).ok_or("sent no such request")
    }

    /// A name that only this script uses, and in this version.
    pub fn name<T: From<StrBytes>>(&self, name: &str) -> T {
        text(&format!("{}{name}", self.prefix))
    }

    pub fn owns(&self, name: &str) -> bool {
        name.starts_with(&self.prefix)
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.address)
    }

    /// Has the transcript say `alias` wherever the broker said `own`.
    pub fn alias(&mut self, own: &str, alias: &str) {
        if !own.is_empty() {
            self.aliases.push((own.to_owned(), format!("<{alias}>")));
        }
    }

    pub fn topic(&mut self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        let topic = self.client.create_named(&self.name(name), partitions, settings);
        self.alias(&topic.id.to_string(), &format!("id of {name}"));
        topic
    }

    pub fn missing_topic(&self) -> Topic {
        Topic { name: self.name("missing"), id: Uuid::new_v4() }
    }

    /// Records the answer. The script's own API is asked in its version, any other in the newest.
    pub fn ask<R>(&mut self, label: &str, request: &R) -> R::Response
    where
        R: Request<Response: Debug + Default>,
    {
        self.ask_and_trim(label, request, |_, _| {})
    }

    /// Asks again for as long as `is_busy`, and records only the last answer.
    pub fn ask_and_retry<R: Request<Response: Debug + Default>>(
        &mut self,
        label: &str,
        request: &R,
        is_busy: impl Fn(&R::Response) -> bool,
    ) -> R::Response {
        let (mut response, steps) = (R::Response::default(), self.steps.len());
        wait_until("the broker is no longer busy", || {
            self.steps.truncate(steps);
            response = self.ask(label, request);
            !is_busy(&response)
        });
        response
    }

    /// `trim` takes out of the answer what belongs to other scripts, or cannot be compared as it is.
    pub fn ask_and_trim<R: Request<Response: Debug + Default>>(
        &mut self,
        label: &str,
        request: &R,
        trim: impl FnOnce(&Session, &mut R::Response),
    ) -> R::Response {
        let is_own = R::KEY == self.api as i16;
        self.has_asked |= is_own;
        let pending =
            self.client.send_in(if is_own { self.version } else { R::VERSIONS.max }, request);
        if self.was_closed(label) {
            return R::Response::default();
        }
        let mut response = self.client.receive(pending);
        trim(self, &mut response);
        self.note(label, &response);
        response
    }

    /// Sends a request that has a header and no body, and records the bytes of the answer, with
    /// the last two apart.
    pub fn ask_without_body(&mut self, label: &str, version: i16) {
        self.has_asked |= version == self.version;
        // The length, the API, its version, the correlation id, an empty client id and no tags.
        let header = [0, 11, self.api as i16, version, 0, 1, 0].map(i16::to_be_bytes).concat();
        self.client.write(&[&header[..], &[0]].concat());
        if !self.was_closed(label) {
            let frame = self.client.read_frame();
            self.note(label, (frame.slice(..frame.len() - 2), frame.slice(frame.len() - 2..)));
        }
    }

    fn was_closed(&mut self, label: &str) -> bool {
        let closed = match self.client.stream.peek(&mut [0]) {
            Ok(bytes) => bytes == 0,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => true,
            Err(error) => panic!("no answer to {:?} {label:?}: {error}", self.api),
        };
        if closed {
            self.note(label, "the connection is closed");
            self.client = self.connect();
        }
        closed
    }

    /// Records anything else that both brokers must agree on.
    pub fn note(&mut self, label: &str, value: impl Debug) {
        let answer = format!("{value:#?}");
        self.steps.push(Step { label: label.to_owned(), answer, excuses: Vec::new() });
    }

    /// Says that the last answer differs on purpose, in the fields whose paths contain one of
    /// `paths`. Each of those must differ in at least one version.
    pub fn differs(&mut self, row: &'static str, paths: &[&'static str]) {
        let excuses = paths.iter().map(|path| Excuse { row, path });
        self.steps.last_mut().expect("an answer comes first").excuses.extend(excuses);
    }
}
