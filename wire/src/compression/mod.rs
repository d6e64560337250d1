//! Kafka's four codecs, in the framings that its clients use.
//!
//! Decompression always has an output bound, checked before memory is taken. It accepts only whole,
//! well-ended streams: a stored batch that some consumer cannot read would block that consumer.

mod gzip;
mod lz4;
mod output;
mod snappy;
mod zstd;

use std::cell::Cell;

use output::Output;

/// How the records of a batch are compressed. The values are those of the batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compression {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecompressError {
    #[error("the records decompress to more than {max_bytes} bytes")]
    TooLarge { max_bytes: usize },
    #[error("the records are not a valid {0:?} stream")]
    Malformed(Compression),
}

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Compression {
    /// Every codec, in the order of their ids.
    pub const ALL: [Compression; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub fn from_id(id: i16) -> Option<Compression> {
        Self::ALL.get(usize::try_from(id).ok()?).copied()
    }

    /// Appends the compressed form of `plain` to `out`.
    ///
    /// # Panics
    /// If `plain` is 4 GiB or more, which no batch can be.
    pub fn compress(self, plain: &[u8], out: &mut Vec<u8>) {
        self.compress_at(None, plain, out);
    }

    /// `None` for a codec without levels.
    pub(crate) fn default_level(self) -> Option<i32> {
        match self {
            Self::Gzip => Some(gzip::DEFAULT_LEVEL),
            Self::Zstd => Some(zstd::DEFAULT_LEVEL),
            Self::None | Self::Snappy | Self::Lz4 => None,
        }
    }

    /// [`compress`](Self::compress) at `level`, or the nearest that the codec has.
    pub(crate) fn compress_at(self, level: Option<i32>, plain: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::None => out.extend_from_slice(plain),
            Self::Gzip => gzip::compress(level.unwrap_or(gzip::DEFAULT_LEVEL), plain, out),
            Self::Snappy => snappy::compress(plain, out),
            Self::Lz4 => lz4::compress(plain, out),
            Self::Zstd => zstd::compress(level.unwrap_or(zstd::DEFAULT_LEVEL), plain, out),
        }
    }

    /// Lends `read` the plain form of `input`, from a buffer that this thread reuses.
    /// Uncompressed input takes no memory, so it is lent as it is, whatever `max_bytes` says.
    #[inline]
    pub fn with_decompressed<T>(
        self,
        input: &[u8],
        max_bytes: usize,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, DecompressError> {
        let decompress = match self {
            Self::None => return Ok(read(input)),
            Self::Gzip => gzip::decompress,
            Self::Snappy => snappy::decompress,
            Self::Lz4 => lz4::decompress,
            Self::Zstd => zstd::decompress,
        };
        let mut output = Output::new(SCRATCH.take(), max_bytes);
        let result = decompress(input, &mut output).map(|()| read(output.filled()));
        SCRATCH.set(output.into_scratch());
        result
    }
}
