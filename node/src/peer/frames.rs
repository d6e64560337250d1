//! Reads and writes whole frames on a control thread's link.

use std::io;

use bytes::Bytes;
use corelog_wire::peer::{HelloRefusal, PREFIX_BYTES, PeerError, PeerFrame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::error::Elapsed;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] PeerError),
    #[error(transparent)]
    Refused(#[from] HelloRefusal),
    #[error("TLS failed: {0}")]
    Tls(io::Error),
    #[error("it does not answer")]
    Silent(#[from] Elapsed),
}

/// Takes nothing beyond the frame from `stream`, and memory only for bytes that have arrived.
pub async fn read<F: PeerFrame>(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> Result<F, LinkError> {
    let mut prefix = [0; PREFIX_BYTES];
    stream.read_exact(&mut prefix).await?;
    let found = F::frame_bytes(&prefix)?;
    if found > limit {
        return Err(PeerError::TooLarge { what: "bytes", found, limit }.into());
    }
    let mut frame = prefix.to_vec();
    stream.take((found - PREFIX_BYTES) as u64).read_to_end(&mut frame).await?;
    if frame.len() < found {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    Ok(F::decode(&frame.into())?)
}

pub async fn write(stream: &mut (impl AsyncWrite + Unpin), pieces: &[Bytes]) -> io::Result<()> {
    for piece in pieces {
        stream.write_all(piece).await?;
    }
    stream.flush().await
}
