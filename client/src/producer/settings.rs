//! A producer's settings, checked once when it is built.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use corelog_wire::compression::Compression as Codec;

use super::limits::*;
use super::{Partitioning, Producer, TransactionalProducer};
use crate::cluster::IfMissing;
use crate::limits::MAX_TIMEOUT;
use crate::{Client, Error, ErrorKind};

/// Who must have a record before it counts as sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acks {
    /// Every in-sync replica.
    #[default]
    All,
    /// The partition's leader.
    Leader,
    /// Nobody: it is enough that it was written to the socket. Refusals go unnoticed.
    None,
}

/// How batches are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the codecs' names say it all")]
pub enum Compression {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub acks: Acks,
    /// `None` follows `acks`.
    idempotent: Option<bool>,
    pub codec: Codec,
    pub linger: Duration,
    pub batch_bytes: usize,
    pub max_record_bytes: usize,
    pub memory_bytes: usize,
    pub delivery_timeout: Duration,
    pub partitioning: Partitioning,
    pub if_missing: IfMissing,
    pub transactional_id: Option<Arc<str>>,
    pub transaction_timeout: Duration,
}

impl Settings {
    pub fn is_idempotent(&self) -> bool {
        self.idempotent.unwrap_or(self.acks == Acks::All)
    }

    pub fn is_transactional(&self) -> bool {
        self.transactional_id.is_some()
    }

    fn check(&self) -> Result<(), String> {
        if let Some(id) = &self.transactional_id {
            if id.is_empty() || i16::try_from(id.len()).is_err() {
                return Err(format!("a transactional id must have 1 to {} bytes", i16::MAX));
            }
            if !self.is_idempotent() {
                return Err("a transactional producer needs idempotence and Acks::All".to_owned());
            }
        }
        if self.is_idempotent() && self.acks != Acks::All {
            return Err(format!("an idempotent producer needs Acks::All, not {:?}", self.acks));
        }
        let sizes =
            [("batch_bytes", self.batch_bytes), ("max_record_bytes", self.max_record_bytes)];
        if let Some((name, bytes)) = sizes.iter().find(|(_, bytes)| *bytes > MAX_BATCH_BYTES) {
            return Err(format!("{name} is {bytes}, and can be at most {MAX_BATCH_BYTES}"));
        }
        if self.memory_bytes < MIN_MEMORY_BYTES {
            let bytes = self.memory_bytes;
            return Err(format!(
                "memory_bytes is {bytes}, and must be at least {MIN_MEMORY_BYTES}"
            ));
        }
        if self.delivery_timeout.is_zero() {
            return Err("delivery_timeout must not be zero".to_owned());
        }
        Ok(())
    }
}

/// The settings of a [`Producer`].
#[derive(Clone)]
#[must_use]
pub struct ProducerBuilder {
    client: Client,
    settings: Settings,
}

impl Client {
    /// Begins a [`Producer`].
    pub fn producer(&self) -> ProducerBuilder {
        let settings = Settings {
            acks: Acks::All,
            idempotent: None,
            codec: Codec::None,
            linger: DEFAULT_LINGER,
            batch_bytes: DEFAULT_BATCH_BYTES,
            max_record_bytes: DEFAULT_MAX_RECORD_BYTES,
            memory_bytes: DEFAULT_MEMORY_BYTES,
            delivery_timeout: DEFAULT_DELIVERY_TIMEOUT,
            partitioning: Partitioning::Sticky,
            if_missing: IfMissing::Report,
            transactional_id: None,
            transaction_timeout: DEFAULT_TRANSACTION_TIMEOUT,
        };
        ProducerBuilder { client: self.clone(), settings }
    }
}

impl ProducerBuilder {
    /// The default is [`Acks::All`].
    pub fn acks(mut self, acks: Acks) -> ProducerBuilder {
        self.settings.acks = acks;
        self
    }

    /// Whether retries are kept from doubling records. It needs [`Acks::All`], and is the default
    /// with that. Without it, a partition has one batch in flight at a time, which keeps the order.
    pub fn idempotent(mut self, idempotent: bool) -> ProducerBuilder {
        self.settings.idempotent = Some(idempotent);
        self
    }

    /// The default is [`Compression::None`].
    pub fn compression(mut self, compression: Compression) -> ProducerBuilder {
        self.settings.codec = match compression {
            Compression::None => Codec::None,
            Compression::Gzip => Codec::Gzip,
            Compression::Snappy => Codec::Snappy,
            Compression::Lz4 => Codec::Lz4,
            Compression::Zstd => Codec::Zstd,
        };
        self
    }

    /// The longest that a record waits for others to share its batch. The default is 5 ms.
    pub fn linger(mut self, linger: Duration) -> ProducerBuilder {
        self.settings.linger = linger.min(MAX_TIMEOUT);
        self
    }

    /// The size, before compression, at which a batch is full. The default is 512 KiB. No more than
    /// a quarter of the memory is used for one. A larger record gets a batch of its own.
    pub fn batch_bytes(mut self, bytes: usize) -> ProducerBuilder {
        self.settings.batch_bytes = bytes;
        self
    }

    /// The most that a record's key, value and headers may hold together. The default is 1 MiB.
    pub fn max_record_bytes(mut self, bytes: usize) -> ProducerBuilder {
        self.settings.max_record_bytes = bytes;
        self
    }

    /// The memory for batches that are not acknowledged yet. When it is used up,
    /// [`Producer::enqueue`] waits. The default is 32 MiB.
    pub fn memory_bytes(mut self, bytes: usize) -> ProducerBuilder {
        self.settings.memory_bytes = bytes;
        self
    }

    /// How long a batch is retried once it has lingered, and how long [`Producer::enqueue`] waits
    /// for memory. The default is 120 s.
    pub fn delivery_timeout(mut self, timeout: Duration) -> ProducerBuilder {
        self.settings.delivery_timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// A [`Partitioning`], or a [`Partitioner`](crate::Partitioner) of the user's own. The default
    /// is [`Partitioning::Sticky`].
    pub fn partitioner(mut self, partitioning: impl Into<Partitioning>) -> ProducerBuilder {
        self.settings.partitioning = partitioning.into();
        self
    }

    /// Whether to ask the broker to create a missing topic, which its `auto.create.topics.enable`
    /// must allow. The default is not to.
    pub fn create_topics(mut self, create: bool) -> ProducerBuilder {
        self.settings.if_missing = if create { IfMissing::Create } else { IfMissing::Report };
        self
    }

    /// How long after its first write the broker aborts a transaction that has not ended. The
    /// default is 60 s.
    pub fn transaction_timeout(mut self, timeout: Duration) -> ProducerBuilder {
        self.settings.transaction_timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// As [`build`](Self::build), for a producer that writes in transactions. Returns once earlier
    /// producers with this transactional id are fenced, and what they left open has ended.
    pub async fn build_transactional(mut self, id: &str) -> Result<TransactionalProducer, Error> {
        self.settings.transactional_id = Some(id.into());
        TransactionalProducer::start(self.build()?, id).await
    }

    /// Checks the settings, and starts the producer's task on the current tokio runtime.
    pub fn build(self) -> Result<Producer, Error> {
        let invalid = |text| Error::new(ErrorKind::InvalidInput, text);
        self.settings.check().map_err(invalid)?;
        let runtime =
            tokio::runtime::Handle::try_current().map_err(|cause| invalid(cause.to_string()))?;
        Ok(Producer::start(self.client.cluster, self.settings, &runtime))
    }
}

impl fmt::Debug for ProducerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProducerBuilder").field(&self.settings).finish()
    }
}
