//! Splits what a broker sends into frames. A large one is read straight into a buffer of its size.

use std::io;
use std::mem;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use corelog_wire::frame::LENGTH_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::limits::{MAX_POOLED_BUFFER_BYTES, MAX_RESPONSE_BYTES, POOLED_BUFFERS, READ_BYTES};

const CORRELATION_ID_BYTES: usize = 4;
/// As a length it would be more than any response has.
const TLS_ALERT: [u8; 2] = [0x15, 0x03];

#[derive(Default)]
pub(super) struct Frames {
    /// What has been read and is not part of `large`.
    small: BytesMut,
    /// A frame that has begun, and its length.
    large: Option<(BytesMut, usize)>,
    /// The empty ends of large frames, oldest first. Each gets its memory back once its frame is dropped.
    pool: Vec<BytesMut>,
}

impl Frames {
    /// The next frame, without its length. It is an error unless it has the awaited correlation id,
    /// which is checked before its length is believed. Safe to cancel.
    pub async fn next(
        &mut self,
        reader: &mut (impl AsyncRead + Unpin),
        awaited_id: Option<i32>,
    ) -> io::Result<Bytes> {
        while self.large.is_none() {
            if self.small.starts_with(&TLS_ALERT) {
                return Err(io::Error::other("it expects TLS"));
            }
            if let Some(mut start) = self.small.get(..LENGTH_BYTES + CORRELATION_ID_BYTES) {
                let length = start.get_u32() as usize;
                if Some(start.get_i32()) != awaited_id || length < CORRELATION_ID_BYTES {
                    return Err(io::Error::other(
                        "its answer is not in Kafka's plaintext protocol",
                    ));
                }
                if length > MAX_RESPONSE_BYTES {
                    let text = format!("a response of {length} bytes, over {MAX_RESPONSE_BYTES}");
                    return Err(io::Error::other(text));
                }
                if self.small.len() >= LENGTH_BYTES + length {
                    self.small.advance(LENGTH_BYTES);
                    return Ok(self.small.split_to(length).freeze());
                }
                if length > READ_BYTES {
                    let mut frame = self.buffer(length);
                    frame.put_slice(&self.small[LENGTH_BYTES..]);
                    self.small.clear();
                    self.large = Some((frame, length));
                    break;
                }
            }
            if self.small.capacity() - self.small.len() < READ_BYTES / 4 {
                self.small.reserve(READ_BYTES);
            }
            read(reader, &mut self.small).await?;
        }

        let (frame, length) = self.large.as_mut().expect("the loop ends with a large frame");
        while frame.len() < *length {
            let missing = *length - frame.len();
            read(reader, &mut frame.limit(missing)).await?;
        }
        let whole = frame.split().freeze();
        if whole.len() <= MAX_POOLED_BUFFER_BYTES {
            if self.pool.len() == POOLED_BUFFERS {
                self.pool.remove(0);
            }
            self.pool.push(mem::take(frame));
        }
        self.large = None;
        Ok(whole)
    }

    fn buffer(&mut self, length: usize) -> BytesMut {
        match self.pool.iter_mut().position(|buffer| buffer.try_reclaim(length)) {
            Some(index) => self.pool.remove(index),
            // Rounded up, so that it also fits the next response of about this size.
            None => BytesMut::with_capacity(length.next_power_of_two()),
        }
    }
}

async fn read(reader: &mut (impl AsyncRead + Unpin), into: &mut impl BufMut) -> io::Result<()> {
    match reader.read_buf(into).await? {
        0 => Err(io::Error::other("the broker closed it")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn frames_of_any_size_come_out_whole_however_the_bytes_arrive() {
        let mut random = fastrand::Rng::with_seed(1);
        for pipe_bytes in [3, 1000, 1 << 20] {
            let sent: Vec<Vec<u8>> = (0..60)
                .map(|id: i32| {
                    let length =
                        [0, 100, READ_BYTES - 4, READ_BYTES - 3, 50_000][random.usize(..5)];
                    id.to_be_bytes().into_iter().chain((0..length).map(|_| random.u8(..))).collect()
                })
                .collect();
            let (mut near, mut far) = duplex(pipe_bytes);
            let write = async {
                for frame in &sent {
                    far.write_u32(frame.len() as u32).await.unwrap();
                    far.write_all(frame).await.unwrap();
                }
            };
            let read = async {
                let mut frames = Frames::default();
                let mut kept = Vec::new();
                for (id, expected) in (0..).zip(&sent) {
                    let frame = frames.next(&mut near, Some(id)).await.unwrap();
                    assert_eq!(frame, expected);
                    kept.extend((id % 3 == 0).then_some((frame, expected)));
                }
                assert!(kept.iter().all(|(frame, expected)| frame == *expected));
            };
            tokio::join!(write, read);
        }
    }

    #[tokio::test]
    async fn another_protocol_is_refused_before_its_length_is_believed() {
        let mut answer = &b"HTTP/1.1 400 Bad Request\r\n"[..];
        let error = Frames::default().next(&mut answer, Some(0)).await.unwrap_err();
        assert!(error.to_string().contains("not in Kafka's plaintext protocol"), "{error}");
    }
}
