//! The console's own thread, at a low priority. It finds out who is asking, and gives each page its
//! turn, its client and its deadline. Between requests it holds no connection and has no timer.

use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{COOKIE, LOCATION, SET_COOKIE};
use axum::response::{IntoResponse, Response};
use tokio::runtime::Builder;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::Call;
use super::dialer::Dialer;
use super::entrance::Entrance;
use super::html::Frame;
use super::link::{Fields, Link, Page};
use super::pages::{self, groups, overview, records, topics};
use super::problem::Problem;
use super::sessions::{Sessions, Visitor};
use crate::host::lower_priority;
use crate::limits::{
    CONSOLE_LOGIN_PAUSE, CONSOLE_NICENESS, CONSOLE_PAGE_TIMEOUT, CONSOLE_RECHECK_INTERVAL,
    CONSOLE_TURNS,
};
use crate::metrics::Metrics;

pub struct Job {
    pub call: Call,
    pub reply: oneshot::Sender<Response>,
    pub place: OwnedSemaphorePermit,
}

struct Desk {
    entrance: Arc<Entrance>,
    metrics: Metrics,
    dialer: Dialer,
    sessions: Sessions,
    anonymous: Rc<Visitor>,
    turns: Semaphore,
}

/// The queue is closed if the thread cannot start.
pub fn spawn(entrance: Arc<Entrance>, metrics: Metrics) -> mpsc::UnboundedSender<Job> {
    let (sender, jobs) = mpsc::unbounded_channel();
    let run = move || {
        lower_priority(CONSOLE_NICENESS);
        let mut builder = Builder::new_current_thread();
        builder.enable_io().enable_time().thread_name("console");
        if let Ok(runtime) = builder.max_blocking_threads(CONSOLE_TURNS).build() {
            LocalSet::new().block_on(&runtime, serve(entrance, metrics, jobs));
        }
    };
    _ = thread::Builder::new().name("console".into()).spawn(run);
    sender
}

async fn serve(entrance: Arc<Entrance>, metrics: Metrics, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let desk = Rc::new(Desk {
        dialer: Dialer::new(&entrance),
        entrance,
        metrics,
        sessions: Sessions::default(),
        anonymous: Rc::default(),
        turns: Semaphore::new(CONSOLE_TURNS),
    });
    while let Some(Job { call, reply, place }) = jobs.recv().await {
        let desk = desk.clone();
        spawn_local(async move {
            _ = reply.send(desk.answer(&call).await);
            drop(place);
        });
    }
}

impl Desk {
    async fn answer(&self, call: &Call) -> Response {
        let (token, link) = (self.token(call), &call.link);
        let visitor = match (&call.form, self.entrance.needs_login()) {
            (None, false) => Some(self.anonymous.clone()),
            (None, true) => self.sessions.find(&token, Instant::now()),
            (Some(_), false) => {
                let problem = Problem::Denied("This console has no login.".into());
                return Frame::default().problem(&problem);
            }
            (Some(_), true) if link.page == Page::Logout => {
                self.sessions.end(&token);
                return self.with_cookie("; Max-Age=0", &Link::to(Page::Overview));
            }
            // The login form stands in for the page that was asked for, and is sent to its URL.
            (Some(form), true) => return self.log_in(call, &Fields::parse(form)).await,
        };
        let Some(visitor) = visitor else { return ask_for_login(link) };
        let frame = Frame {
            place: Some((self.entrance.node_id, link.page)),
            user: visitor.user.as_deref(),
        };
        let shown = timeout(CONSOLE_PAGE_TIMEOUT, self.show(&visitor, link, &frame)).await;
        match shown.unwrap_or(Err(Problem::Late)) {
            Ok(response) => response,
            // The user has been deleted, or has another password.
            Err(Problem::WrongPassword) => {
                self.sessions.end(&token);
                ask_for_login(link)
            }
            Err(problem) => frame.problem(&problem),
        }
    }

    async fn show(
        &self,
        visitor: &Visitor,
        link: &Link,
        frame: &Frame<'_>,
    ) -> Result<Response, Problem> {
        let checked_at = visitor.checked_at.get();
        let is_checked = checked_at.is_some_and(|at| at.elapsed() < CONSOLE_RECHECK_INTERVAL);
        if link.page == Page::Pulse && is_checked {
            return self.pulse().await;
        }
        let _turn = self.turns.acquire().await;
        let client = self.dialer.connect(visitor.sasl.as_ref()).await?;
        let body = match link.page {
            Page::Overview | Page::Logout => overview::page(&client, self.entrance.node_id).await?,
            Page::Topics => topics::list(&client, link).await?,
            Page::Topic => topics::partitions(&client, link).await?,
            Page::Settings => topics::settings(&client, link).await?,
            Page::Records => records::page(&client, link).await?,
            Page::Groups => groups::list(&client, link).await?,
            Page::Group => groups::one(&client, link).await?,
            Page::Pulse => {
                overview::check_may_watch(&client).await?;
                visitor.checked_at.set(Some(Instant::now()));
                return self.pulse().await;
            }
        };
        Ok(frame.page(StatusCode::OK, &body))
    }

    async fn pulse(&self) -> Result<Response, Problem> {
        let pulse = self.metrics.pulse().await.ok_or(Problem::Late)?;
        Ok(Json(pulse).into_response())
    }

    async fn log_in(&self, call: &Call, form: &Fields) -> Response {
        let Some(_attempt) = self.sessions.attempt(call.peer) else {
            return pages::login(Some(&Problem::Busy));
        };
        let (user, password) = (form.text("user"), form.text("password"));
        let check = async {
            let _turn = self.turns.acquire().await;
            self.dialer.log_in(user, password).await
        };
        let checked = timeout(CONSOLE_PAGE_TIMEOUT, check).await;
        match checked.unwrap_or(Err(Problem::Late)) {
            Ok(sasl) => {
                self.sessions.end(&self.token(call));
                self.with_cookie(&self.sessions.begin(user, sasl, Instant::now()), &call.link)
            }
            Err(problem) => {
                sleep(CONSOLE_LOGIN_PAUSE).await;
                pages::login(Some(&problem))
            }
        }
    }

    /// Empty if the request has none.
    fn token(&self, call: &Call) -> String {
        let prefix = format!("{}=", self.entrance.cookie_name);
        // Other programs on this host may have set cookies that are not ASCII.
        let cookies = call.headers.get(COOKIE).map(|it| String::from_utf8_lossy(it.as_bytes()));
        let cookies = cookies.unwrap_or_default();
        let token = cookies.split(';').find_map(|it| it.trim().strip_prefix(prefix.as_str()));
        token.unwrap_or("").to_owned()
    }

    /// Sets the cookie, and sends the browser on. With no path given, it is for the console's own.
    fn with_cookie(&self, value: &str, next: &Link) -> Response {
        let secure = if self.entrance.is_https { "; Secure" } else { "" };
        let name = &self.entrance.cookie_name;
        let cookie = format!("{name}={value}; HttpOnly; SameSite=Strict{secure}");
        let headers = [(SET_COOKIE, cookie), (LOCATION, next.to_string())];
        (StatusCode::SEE_OTHER, headers).into_response()
    }
}

fn ask_for_login(link: &Link) -> Response {
    match link.page {
        Page::Pulse => StatusCode::FORBIDDEN.into_response(),
        // A form there would log its sender out.
        Page::Logout => (StatusCode::SEE_OTHER, [(LOCATION, "./")]).into_response(),
        _ => pages::login(None),
    }
}
