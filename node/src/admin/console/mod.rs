//! The console: read-only pages about the cluster.
//!
//! It is an ordinary client with its visitor's credentials, so the nodes themselves decide what may
//! be seen. This module runs on the admin thread, and only admits requests and hands them to the
//! console's own thread, which starts with the first.

mod desk;
mod dialer;
mod entrance;
mod html;
mod link;
mod pages;
mod problem;
mod scan;
mod sessions;

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use axum::body::{Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;

use self::desk::Job;
pub use self::entrance::Entrance;
use self::html::Frame;
use self::link::Link;
use self::problem::Problem;
use super::Readiness;
use super::listener::Peer;
use crate::limits::{ADMIN_REQUEST_TIMEOUT, MAX_CONSOLE_FORM_BYTES, MAX_CONSOLE_REQUESTS};
use crate::metrics::Metrics;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; \
                      frame-ancestors 'none'";

/// What a browser has asked for.
struct Call {
    link: Link,
    /// The body of a POST.
    form: Option<Bytes>,
    headers: HeaderMap,
    peer: IpAddr,
}

struct Console {
    /// The error says why the console is off.
    entrance: Result<Arc<Entrance>, &'static str>,
    readiness: Readiness,
    metrics: Metrics,
    places: Arc<Semaphore>,
    /// Each job holds one of the places, which bounds the queue.
    jobs: Mutex<Option<mpsc::UnboundedSender<Job>>>,
}

pub fn routes(
    entrance: Result<Entrance, &'static str>,
    readiness: Readiness,
    metrics: Metrics,
) -> Router {
    let places = Arc::new(Semaphore::new(MAX_CONSOLE_REQUESTS));
    let entrance = entrance.map(Arc::new);
    let console = Console { entrance, readiness, metrics, places, jobs: Mutex::new(None) };
    Router::new()
        .route("/console/", get(page).post(page))
        .route("/console/{page}", get(page).post(page))
        .with_state(Arc::new(console))
        .route("/", get(to_overview))
        .route("/console", get(to_overview))
        .route("/console/style.css", asset("text/css", include_str!("assets/style.css")))
        .route("/console/live.js", asset("text/javascript", include_str!("assets/live.js")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route_layer(map_response(harden))
}

/// Like every link of the console it is relative, so that a proxy may add to the path.
async fn to_overview() -> Redirect {
    Redirect::to("console/")
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter {
    get(move || async move { ([(CONTENT_TYPE, content_type)], text) })
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (X_FRAME_OPTIONS, "DENY"),
        (CACHE_CONTROL, "no-store"),
        // With "no-referrer", browsers would also hide the Origin of the console's own forms.
        (REFERRER_POLICY, "same-origin"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn page(
    State(console): State<Arc<Console>>,
    Extension(Peer(peer)): Extension<Peer>,
    request: Request,
) -> Response {
    let answer = console.answer(peer, request).await;
    answer.unwrap_or_else(|problem| Frame::default().problem(&problem))
}

impl Console {
    async fn answer(&self, peer: IpAddr, request: Request) -> Result<Response, Problem> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| Problem::Busy)?;
        let (head, body) = request.into_parts();
        let mut form = None;
        if head.method == Method::POST {
            let read = timeout(ADMIN_REQUEST_TIMEOUT, to_bytes(body, MAX_CONSOLE_FORM_BYTES)).await;
            let unread = || Problem::BadInput("The form is too large, or came too slowly.".into());
            form = Some(read.ok().and_then(Result::ok).ok_or_else(unread)?);
        }
        let off = |reason| Problem::Denied(format!("The console is off: {reason}."));
        let entrance = self.entrance.clone().map_err(off)?;
        let call = Call { link: Link::parse(&head.uri)?, form, headers: head.headers, peer };
        entrance.admit(&call)?;
        if !self.readiness.is_listening() {
            return Err(Problem::Unavailable("The node is starting or stopping.".into()));
        }
        let (reply, response) = oneshot::channel();
        self.hand_over(entrance, Job { call, reply, place });
        let no_thread = "The console cannot start: the node is short of threads or descriptors.";
        response.await.map_err(|_| Problem::Unavailable(no_thread.into()))
    }

    /// If the thread cannot start, the job is dropped, and the next one tries again.
    fn hand_over(&self, entrance: Arc<Entrance>, job: Job) {
        let mut jobs = self.jobs.lock().expect("nobody panics");
        let running = jobs.take().filter(|jobs| !jobs.is_closed());
        let sender = running.unwrap_or_else(|| desk::spawn(entrance, self.metrics.clone()));
        _ = jobs.insert(sender).send(job);
    }
}
