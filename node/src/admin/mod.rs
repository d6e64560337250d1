//! The admin HTTP listener: health probes, on one thread that sleeps between requests.

use std::io;
use std::net::TcpListener;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use corelog_shard::runtime::uptime;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;
use tokio::{runtime, time};

use crate::limits::{
    ACCEPT_PAUSE, ADMIN_CONNECTION_TIMEOUT, MAX_ADMIN_CONNECTIONS, MAX_ADMIN_REQUEST_BYTES,
};

/// Whether the node serves clients: it has started, is not stopping, and holds a lease.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<Option<Arc<AtomicU64>>>>);

impl Readiness {
    pub fn set_ready(&self, lease: Arc<AtomicU64>) {
        *self.lease() = Some(lease);
    }

    pub fn set_stopping(&self) {
        *self.lease() = None;
    }

    fn is_ready(&self) -> bool {
        let now = uptime().as_micros() as u64;
        self.lease().as_ref().is_some_and(|until| now < until.load(Ordering::Relaxed))
    }

    fn lease(&self) -> MutexGuard<'_, Option<Arc<AtomicU64>>> {
        self.0.lock().expect("nobody panics")
    }
}

/// Serves `listener` until the process ends.
pub fn spawn(listener: TcpListener, readiness: Readiness) -> io::Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let router = Router::new()
        .route("/health/live", get(async || "live\n"))
        .route("/health/ready", get(ready))
        .with_state(readiness);
    let run = move || runtime.block_on(accept(listener, router));
    thread::Builder::new().name("admin".into()).spawn(run).map(drop)
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, &'static str) {
    if readiness.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

async fn accept(listener: tokio::net::TcpListener, router: Router) {
    let places = Arc::new(Semaphore::new(MAX_ADMIN_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_ADMIN_REQUEST_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            // A probe that is slow or malformed is its sender's problem, and not worth a log line.
            let _ = time::timeout(ADMIN_CONNECTION_TIMEOUT, connection).await;
            drop(place);
        });
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn a_node_is_live_throughout_and_ready_only_while_it_serves() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let readiness = Readiness::default();
        spawn(listener, readiness.clone()).unwrap();
        let status = |path: &str| {
            let mut stream = TcpStream::connect(address).unwrap();
            write!(stream, "GET {path} HTTP/1.1\r\nHost: node\r\n\r\n").unwrap();
            let mut answer = String::new();
            stream.read_to_string(&mut answer).unwrap();
            answer.split(' ').nth(1).unwrap().to_owned()
        };
        assert_eq!(["/health/live", "/health/ready", "/"].map(status), ["200", "503", "404"]);
        let lease = Arc::new(AtomicU64::new(uptime().as_micros() as u64));
        readiness.set_ready(lease.clone());
        assert_eq!(status("/health/ready"), "503");
        lease.store(u64::MAX, Ordering::Relaxed);
        assert_eq!(status("/health/ready"), "200");
        readiness.set_stopping();
        assert_eq!(["/health/live", "/health/ready"].map(status), ["200", "503"]);
    }
}
