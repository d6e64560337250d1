//! Opens a data link. Names are resolved and peers awaited on a thread that lasts for one attempt,
//! so that a peer which does not answer holds up neither the shard nor its file operations.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;

use corelog_client::internals::server_name;
use corelog_coordination::metadata::Node;
use corelog_wire::peer::{Hello, Identity, PREFIX_BYTES, PeerFrame, Purpose};
use nix::sys::socket::{setsockopt, sockopt};
use rustls::ClientConnection;
use tokio::sync::oneshot;

use super::LinkError;
use crate::connection::Transport;
use crate::limits::{DIAL_PATIENCE, LINK_PATIENCE};
use crate::security::PeerTls;

pub(super) async fn dial(
    from: Identity,
    to: Node,
    tls: Option<Arc<PeerTls>>,
) -> Result<Transport, LinkError> {
    let (tell, outcome) = oneshot::channel();
    let attempt = move || drop(tell.send(open(from, &to, tls.as_deref())));
    thread::Builder::new().name("dial".into()).spawn(attempt)?;
    outcome.await.expect("the thread always answers")
}

fn open(from: Identity, to: &Node, tls: Option<&PeerTls>) -> Result<Transport, LinkError> {
    let mut tcp = connect(&to.peer_address)?;
    tcp.set_read_timeout(Some(DIAL_PATIENCE))?;
    tcp.set_nodelay(true)?;
    watch_over(&tcp)?;
    let Some(tls) = tls else {
        greet(&mut tcp, from, to)?;
        return Ok(Transport { tcp, tls: None });
    };
    let connection = ClientConnection::new(tls.client(), server_name(&to.peer_address)?);
    let mut connection = connection.map_err(io::Error::other)?;
    while connection.is_handshaking() {
        connection.complete_io(&mut tcp)?;
    }
    tls.admit(&connection)?;
    greet(&mut rustls::Stream::new(&mut connection, &mut tcp), from, to)?;
    Ok(Transport { tcp, tls: Some(Box::new(connection.into())) })
}

fn greet(stream: &mut (impl Read + Write), from: Identity, to: &Node) -> Result<(), LinkError> {
    let ours = Hello::new(from, to.id, Purpose::Data);
    stream.write_all(&ours.encode()?.concat())?;
    let mut prefix = [0; PREFIX_BYTES];
    stream.read_exact(&mut prefix)?;
    let mut frame = prefix.to_vec();
    frame.resize(Hello::frame_bytes(&prefix)?, 0);
    stream.read_exact(&mut frame[PREFIX_BYTES..])?;
    let theirs = Hello::decode(&frame.into())?;
    ours.agree(&theirs)?;
    if (&theirs.from.cluster, theirs.from.directory) != (&ours.from.cluster, to.directory) {
        return Err(LinkError::Stranger);
    }
    Ok(())
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, DIAL_PATIENCE));
    }
    outcome
}

/// Has the kernel end a link whose other end has vanished, whether or not it is in use.
pub(super) fn watch_over(stream: &TcpStream) -> io::Result<()> {
    let seconds = LINK_PATIENCE.as_secs() as u32;
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &seconds)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &1)?;
    Ok(setsockopt(stream, sockopt::TcpUserTimeout, &(1000 * seconds))?)
}
