//! The bytes between a client and a broker, with or without TLS.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::Options;
use crate::{Error, ErrorKind};

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub(super) type Stream = Box<dyn Duplex>;

#[cfg_attr(not(feature = "tls"), allow(unused_variables))]
pub(super) async fn connect(address: &str, options: &Options) -> io::Result<Stream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    #[cfg(feature = "tls")]
    if let Some(config) = &options.tls {
        // rustls reads 4 KiB at a time.
        let stream = tokio::io::BufReader::with_capacity(crate::limits::TLS_BUFFER_BYTES, stream);
        let stream = crate::Tls::connect(config.clone(), address, stream).await;
        return Ok(Box::new(stream.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
                io::Error::other("it closed the connection in the TLS handshake; is it a TLS port?")
            }
            _ => cause,
        })?));
    }
    Ok(Box::new(stream))
}

#[cfg_attr(not(feature = "tls"), allow(unused_variables))]
pub(super) fn kind_of(cause: &io::Error) -> ErrorKind {
    #[cfg(feature = "tls")]
    if crate::security::is_about_certificates(cause) {
        return ErrorKind::Authentication;
    }
    ErrorKind::Connection
}

/// The error of a connection that was open.
pub(super) fn broken(address: &str, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::TimedOut => {
            Error::new(ErrorKind::Timeout, format_args!("{address} did not answer in time"))
        }
        _ => Error::new(kind_of(&cause), format_args!("connection to {address}: {cause}")),
    }
}
