//! The admin port's connections, on one thread that sleeps between requests.
//!
//! A connection carries one request. When every place is taken, those that are silent or slow give
//! way, so a probe never waits for long.

use std::cell::Cell;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use axum::Router;
use axum::http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime;
use tokio::sync::{Semaphore, watch};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::limits::{
    ACCEPT_PAUSE, ADMIN_CONNECTION_GRACE, ADMIN_CONNECTION_TIMEOUT, ADMIN_REQUEST_TIMEOUT,
    MAX_ADMIN_CONNECTIONS, MAX_ADMIN_REQUEST_BYTES,
};
use crate::security::Reloading;

pub type Tls = Reloading<ServerConfig>;

/// Where a request came from. Each has it among its extensions.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

struct Connection {
    peer: Peer,
    routes: Router,
    /// Whether the client waits for the node, and not the node for the client.
    is_worked_for: Rc<Cell<bool>>,
}

/// Serves `listener` until the process ends.
pub fn spawn(listener: TcpListener, tls: Option<Tls>, routes: Router) -> io::Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let run = move || LocalSet::new().block_on(&runtime, accept(listener, tls, routes));
    thread::Builder::new().name("admin".into()).spawn(run).map(drop)
}

async fn accept(listener: tokio::net::TcpListener, tls: Option<Tls>, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_ADMIN_CONNECTIONS));
    let is_crowded = watch::Sender::new(false);
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        is_crowded.send_replace(places.available_permits() == 0);
        let place = places.clone().acquire_owned().await.expect("nobody closes it");
        is_crowded.send_replace(false);
        let peer = Peer(peer.ip().to_canonical());
        let connection = Connection { peer, routes: routes.clone(), is_worked_for: Rc::default() };
        let acceptor = tls.as_ref().map(|tls| TlsAcceptor::from(tls.current()));
        let is_crowded = is_crowded.subscribe();
        spawn_local(async move {
            // A slow or malformed request is its sender's problem, and not worth a log line.
            tokio::select! {
                biased;
                () = connection.serve(stream, acceptor) => {}
                () = connection.give_way(is_crowded) => {}
                () = sleep(ADMIN_CONNECTION_TIMEOUT) => {}
            }
            drop(place);
        });
    }
}

impl Connection {
    async fn serve(&self, stream: TcpStream, acceptor: Option<TlsAcceptor>) {
        let Some(acceptor) = acceptor else { return self.answer(stream).await };
        if let Ok(Ok(stream)) = timeout(ADMIN_REQUEST_TIMEOUT, acceptor.accept(stream)).await {
            self.answer(stream).await;
        }
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin + 'static) {
        let routes = TowerToHyperService::new(self.routes.clone());
        let (peer, is_worked_for) = (self.peer, self.is_worked_for.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer);
            is_worked_for.set(true);
            let (response, is_worked_for) = (routes.call(request), is_worked_for.clone());
            async move {
                let response = response.await;
                is_worked_for.set(false);
                response
            }
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_ADMIN_REQUEST_BYTES)
            .timer(TokioTimer::new())
            .header_read_timeout(ADMIN_REQUEST_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service);
        _ = connection.await;
    }

    /// Returns once another connection has a better claim to the place.
    async fn give_way(&self, mut is_crowded: watch::Receiver<bool>) {
        loop {
            sleep(ADMIN_CONNECTION_GRACE).await;
            let is_wanted = is_crowded.wait_for(|it| *it).await.is_ok();
            if is_wanted && !self.is_worked_for.get() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{SocketAddr, TcpStream};
    use std::time::{Duration, Instant};

    use corelog_shard::runtime::uptime;

    use super::*;
    use crate::admin::Readiness;
    use crate::control::Lease;

    fn start(readiness: &Readiness) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        spawn(listener, None, readiness.routes()).unwrap();
        address
    }

    fn status(address: SocketAddr, path: &str) -> String {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: node\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer.split(' ').nth(1).unwrap().to_owned()
    }

    #[test]
    fn a_node_is_live_throughout_and_ready_only_while_it_serves() {
        let readiness = Readiness::default();
        let address = start(&readiness);
        let status = |path: &str| status(address, path);
        assert_eq!(["/health/live", "/health/ready", "/"].map(status), ["200", "503", "404"]);
        let lease = Lease::default();
        readiness.set_ready(lease.clone());
        assert_eq!(status("/health/ready"), "503");
        lease.extend(uptime() + Duration::from_secs(3600));
        assert_eq!(status("/health/ready"), "200");
        readiness.set_stopping();
        assert_eq!(["/health/live", "/health/ready"].map(status), ["200", "503"]);
    }

    #[test]
    fn silent_connections_give_way_to_a_probe() {
        let (address, began) = (start(&Readiness::default()), Instant::now());
        let connect = |_| TcpStream::connect(address).unwrap();
        let _silent = Vec::from_iter((0..2 * MAX_ADMIN_CONNECTIONS).map(connect));
        assert_eq!(status(address, "/health/live"), "200");
        assert!(began.elapsed() < ADMIN_REQUEST_TIMEOUT);
    }
}
