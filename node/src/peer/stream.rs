//! A control thread's end of a link, with mutual TLS if the node has that.

use std::io::{self, ErrorKind};

use corelog_client::internals::server_name;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::frames::LinkError;
use crate::connection::Transport;
use crate::security::PeerTls;

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

impl Stream {
    pub async fn accept(tcp: TcpStream, tls: Option<&PeerTls>) -> Result<Stream, LinkError> {
        let Some(tls) = tls else { return Ok(Stream::Plain(tcp)) };
        Stream::admit(tls, TlsAcceptor::from(tls.server()).accept(tcp).await.map(Into::into))
    }

    pub async fn connect(
        tcp: TcpStream,
        address: &str,
        tls: Option<&PeerTls>,
    ) -> Result<Stream, LinkError> {
        let Some(tls) = tls else { return Ok(Stream::Plain(tcp)) };
        let connecting = TlsConnector::from(tls.client()).connect(server_name(address)?, tcp);
        Stream::admit(tls, connecting.await.map(Into::into))
    }

    fn admit(tls: &PeerTls, shaken: io::Result<TlsStream<TcpStream>>) -> Result<Stream, LinkError> {
        match shaken.and_then(|stream| tls.admit(stream.get_ref().1).map(|()| stream)) {
            Ok(stream) => Ok(Stream::Tls(Box::new(stream))),
            Err(error) if error.kind() == ErrorKind::InvalidData => Err(LinkError::Tls(error)),
            Err(error) => Err(error.into()),
        }
    }

    pub fn duplex(&mut self) -> &mut dyn Duplex {
        match self {
            Stream::Plain(tcp) => tcp,
            Stream::Tls(stream) => stream,
        }
    }

    /// For a shard to go on with.
    pub fn into_transport(self) -> io::Result<Transport> {
        let (tcp, tls) = match self {
            Stream::Plain(tcp) => (tcp, None),
            Stream::Tls(stream) => {
                let TlsStream::Server(stream) = *stream else {
                    unreachable!("shards dial their own")
                };
                let (tcp, connection) = stream.into_inner();
                (tcp, Some(Box::new(connection.into())))
            }
        };
        Ok(Transport { tcp: tcp.into_std()?, tls })
    }
}
