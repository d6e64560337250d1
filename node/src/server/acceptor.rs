//! Accepts connections, on a plain thread for each listener. Each goes to a shard that has the
//! fewest, after its TLS handshake if it has one.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use corelog_shard::runtime;
use rustls::InvalidMessage;
use tokio_rustls::TlsAcceptor;
use tracing::{debug, warn};

use super::placement;
use super::places::{Place, Places};
use super::shards::Mailboxes;
use crate::connection::{self, Arrival, Transport};
use crate::limits::ACCEPT_PAUSE;
use crate::security::{ANONYMOUS, Gate, Workers, audit};

pub struct Acceptor {
    pub mailboxes: Mailboxes,
    pub places: Arc<Places>,
    pub workers: Arc<Workers>,
    pub login_timeout: Duration,
    /// Each of a shard's connections holds a clone of its token.
    pub tokens: Vec<Arc<()>>,
}

impl Acceptor {
    pub fn spawn(self: &Arc<Self>, listener: TcpListener, gate: Arc<Gate>) -> io::Result<()> {
        if gate.tls.is_some() || gate.sasl.is_some() {
            self.workers.runtime();
        }
        let acceptor = self.clone();
        let accept = move || loop {
            match listener.accept() {
                Ok((tcp, peer)) => acceptor.admit(tcp, peer, gate.clone()),
                Err(error) => {
                    warn!("cannot accept a connection: {error}");
                    thread::sleep(ACCEPT_PAUSE);
                }
            }
        };
        thread::Builder::new().name("accept".into()).spawn::<_, ()>(accept).map(drop)
    }

    fn admit(self: &Arc<Self>, tcp: TcpStream, peer: SocketAddr, gate: Arc<Gate>) {
        let Some(place) = self.places.take(peer.ip()) else { return };
        let deadline = Instant::now() + self.login_timeout;
        if gate.tls.is_none() {
            let (transport, user) = (Transport { tcp, tls: None }, ANONYMOUS.to_owned());
            return self.hand_over(Arrival { transport, peer, gate, user, deadline }, place);
        }
        let acceptor = self.clone();
        self.workers.runtime().spawn(async move {
            let shaken = tokio::time::timeout_at(deadline.into(), shake_hands(tcp, &gate)).await;
            match shaken.map_err(io::Error::from).flatten() {
                Ok((transport, user)) => {
                    acceptor.hand_over(Arrival { transport, peer, gate, user, deadline }, place);
                }
                Err(error) => report(&gate, peer, &error),
            }
        });
    }

    fn hand_over(&self, arrival: Arrival, place: Place) {
        let counts = self.tokens.iter().map(Arc::strong_count);
        let id = placement::with_fewest(counts, &mut fastrand::Rng::new());
        let token = self.tokens[id.0].clone();
        self.mailboxes.send(id, move |shard| {
            let shard = shard.clone();
            runtime::spawn(async move {
                connection::serve(shard, arrival).await;
                drop((place, token));
            });
        });
    }
}

async fn shake_hands(tcp: TcpStream, gate: &Gate) -> io::Result<(Transport, String)> {
    let tls = gate.tls.as_ref().expect("the listener has TLS");
    tcp.set_nonblocking(true)?;
    tcp.set_nodelay(true)?;
    let accepting = TlsAcceptor::from(tls.current()).accept(tokio::net::TcpStream::from_std(tcp)?);
    let (tcp, connection) = accepting.await?.into_inner();
    let user = match gate.sasl {
        Some(_) => ANONYMOUS.to_owned(),
        None => {
            tls.settings.rules.user_of(connection.peer_certificates()).map_err(io::Error::other)?
        }
    };
    Ok((Transport { tcp: tcp.into_std()?, tls: Some(Box::new(connection.into())) }, user))
}

fn report(gate: &Gate, peer: SocketAddr, error: &io::Error) {
    let reason = match (error.kind(), error.get_ref().and_then(|inner| inner.downcast_ref())) {
        // As a load balancer's probe does.
        (ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset, _) => {
            return debug!("{peer} left during the TLS handshake");
        }
        (ErrorKind::TimedOut, _) => {
            "it took longer than connection.authentication.timeout.ms".into()
        }
        (_, Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType))) => {
            "it sent plaintext to a TLS port; set the client's security.protocol".to_owned()
        }
        _ => error.to_string(),
    };
    audit::failed_login(&gate.name, peer, "TLS", None, &reason);
}
