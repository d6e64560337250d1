//! The admin port: health probes, metrics and the console.
//!
//! Nothing here runs on a shard, and nothing that the console does can hold up a probe.

mod console;
mod listener;
mod readiness;

use std::error::Error;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tracing::{info, warn};

use self::console::Entrance;
use self::listener::Tls;
pub use self::readiness::Readiness;
use crate::host;
use crate::metrics::{self, Metrics};
use crate::security::server_config;
use crate::settings::{Address, AdminListen, Settings};

/// The admin port, before it is opened.
pub struct AdminPort<'a> {
    settings: &'a Settings,
    tls: Option<Tls>,
}

impl<'a> AdminPort<'a> {
    /// Reads the certificate, if the port has TLS. An error names the file.
    pub fn load(settings: &'a Settings) -> Result<AdminPort<'a>, String> {
        let tls = settings.admin_tls.as_ref().map(|tls| Tls::new(tls, server_config));
        let tls = tls.transpose().map_err(|problem| format!("admin.ssl.enable: {problem}"))?;
        Ok(AdminPort { settings, tls })
    }

    /// Serves until the process ends. `advertised` has an address for each listener for clients.
    pub fn open(
        self,
        advertised: &[Address],
        metrics: &Metrics,
    ) -> Result<Readiness, Box<dyn Error>> {
        let AdminPort { settings, tls } = self;
        let readiness = Readiness::default();
        let (AdminListen::Default(address) | AdminListen::Chosen(address)) = &settings.admin_listen;
        let socket = match (host::bind(address, "--admin-listen"), &settings.admin_listen) {
            (Ok(socket), _) => socket,
            // Several nodes on one machine should start without each needing this flag.
            (Err(error), AdminListen::Default(_)) => {
                warn!("running without health probes, metrics and the console: {error}");
                return Ok(readiness);
            }
            (Err(error), AdminListen::Chosen(_)) => return Err(error.into()),
        };
        let bound = socket.local_addr()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        info!("health probes are at {scheme}://{bound}/health/ready");
        let entrance = Entrance::new(settings, advertised, bound.port());
        match &entrance {
            Ok(_) => info!("the console is at {scheme}://{bound}/console/"),
            Err(reason) => info!("the console is off: {reason}"),
        }
        let routes = Router::new()
            .route("/metrics", get(scrape))
            .with_state(metrics.clone())
            .merge(readiness.routes())
            .merge(console::routes(entrance, readiness.clone(), metrics.clone()));
        listener::spawn(socket, tls, routes)
            .map_err(|error| format!("cannot start the admin listener's thread: {error}"))?;
        Ok(readiness)
    }
}

async fn scrape(State(source): State<Metrics>) -> Response {
    let text = source.scrape().await;
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response()
}
