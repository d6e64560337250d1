//! What went wrong, in words for people and as a kind for programs.

use std::fmt::{self, Display};
use std::sync::Arc;

use kafka_protocol::ResponseError;

/// A failed operation. Its text names the cause and what it concerns.
///
/// The client has already retried what it could within its timeouts.
///
/// ```
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// use corelog_client::{Client, ErrorKind};
///
/// let error = Client::connect("no port").await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidInput);
/// assert!(!error.is_retriable());
/// # });
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    code: Option<ResponseError>,
    text: Arc<str>,
    may_be_written: bool,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A broker could not be reached, or the connection to it broke.
    Connection,
    /// A login failed, or one end refused the other's certificate.
    Authentication,
    /// The ACLs do not allow it. The topic or group may or may not exist.
    Denied,
    /// A deadline passed. The operation may or may not have taken effect.
    Timeout,
    /// The topic, partition, group, broker, user or transaction does not exist.
    NotFound,
    /// The topic exists already.
    AlreadyExists,
    /// A record is larger than the producer or the topic allows.
    TooLarge,
    /// An argument, a setting or a record is not acceptable.
    InvalidInput,
    /// The broker lacks an API or a version that is needed.
    Unsupported,
    /// A position is below the log's start or beyond its end.
    OffsetOutOfRange,
    /// Records that the consumer has read are no longer in the log.
    Truncated,
    /// A topic that the consumer was reading has been deleted and created again.
    Recreated,
    /// A batch failed its checksum, or a response makes no sense.
    Corrupt,
    /// A serializer or a deserializer refused a key or a value.
    Serialization,
    /// The group has moved on without this member, which no longer owns the partitions.
    Rebalanced,
    /// Another consumer has taken this one's instance id, or another producer its transactional id,
    /// which ends this one. To a send, a transaction that has timed out looks the same.
    Fenced,
    /// The transaction cannot be committed. After an abort the producer can begin another.
    Abortable,
    /// The rebalance listener has failed, which ends its consumer.
    Listener,
    /// The producer or consumer has been closed, or its runtime has shut down.
    Closed,
    /// Another refusal by the broker; [`Error::code`] says which. A later release may give it a kind
    /// of its own.
    Broker,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, text: impl Display) -> Error {
        Error { kind, code: None, text: text.to_string().into(), may_be_written: false }
    }

    /// Turns a response's error code into a result. `subject` is what it concerns, such as
    /// `topic "orders"`, and `message` is the broker's own text.
    pub(crate) fn check(
        code: i16,
        message: Option<&str>,
        subject: impl Display,
    ) -> Result<(), Error> {
        ResponseError::try_from_code(code)
            .map_or(Ok(()), |code| Err(Error::refusal(code, message, subject)))
    }

    pub(crate) fn refusal(
        code: ResponseError,
        message: Option<&str>,
        subject: impl Display,
    ) -> Error {
        let text = match message.filter(|message| !message.is_empty()) {
            Some(message) => format!("{subject}: {message}"),
            None => format!("{subject}: {code}"),
        };
        Error { code: Some(code), ..Error::new(kind_of(code), text) }
    }

    /// The same error, with `context` before its text.
    pub(crate) fn context(self, context: impl Display) -> Error {
        Error { text: format!("{context}: {}", self.text).into(), ..self }
    }

    /// The same error, about records that may be in the log after all.
    pub(crate) fn in_doubt(self) -> Error {
        Error { may_be_written: true, ..self }
    }

    pub(crate) fn response_error(&self) -> Option<ResponseError> {
        self.code
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Kafka's error code, if a broker gave one.
    pub fn code(&self) -> Option<i16> {
        self.code.map(|code| code.code())
    }

    /// Whether a record that a producer failed to send may be in the log after all, so that sending
    /// it again could double it. After a commit, whether the transaction may be committed after all.
    pub fn may_be_written(&self) -> bool {
        self.may_be_written
    }

    /// Whether the same call may succeed later, with nothing changed by the caller. It is false for
    /// a record that [may be written](Self::may_be_written).
    pub fn is_retriable(&self) -> bool {
        match self.kind {
            _ if self.may_be_written => false,
            ErrorKind::Connection | ErrorKind::Timeout => true,
            ErrorKind::Broker => self.code.is_some_and(|code| {
                code.is_retriable() || matches!(code, ResponseError::ConcurrentTransactions)
            }),
            _ => false,
        }
    }
}

fn kind_of(code: ResponseError) -> ErrorKind {
    use ResponseError::*;
    match code {
        RequestTimedOut => ErrorKind::Timeout,
        UnknownTopicOrPartition
        | UnknownTopicId
        | GroupIdNotFound
        | BrokerIdNotRegistered
        | TransactionalIdNotFound
        | ResourceNotFound => ErrorKind::NotFound,
        SaslAuthenticationFailed | UnsupportedSaslMechanism | IllegalSaslState => {
            ErrorKind::Authentication
        }
        TopicAuthorizationFailed
        | GroupAuthorizationFailed
        | ClusterAuthorizationFailed
        | TransactionalIdAuthorizationFailed => ErrorKind::Denied,
        TopicAlreadyExists => ErrorKind::AlreadyExists,
        MessageTooLarge | RecordListTooLarge | OffsetMetadataTooLarge => ErrorKind::TooLarge,
        InvalidTopicException
        | InvalidPartitions
        | InvalidReplicationFactor
        | InvalidReplicaAssignment
        | InvalidConfig
        | InvalidRecord
        | InvalidTimestamp
        | InvalidGroupId
        | InvalidRequest
        | InvalidSessionTimeout
        | InvalidTransactionTimeout
        | UnacceptableCredential
        | PolicyViolation => ErrorKind::InvalidInput,
        UnsupportedVersion | UnsupportedCompressionType | SecurityDisabled => {
            ErrorKind::Unsupported
        }
        OffsetOutOfRange => ErrorKind::OffsetOutOfRange,
        FencedInstanceId | ProducerFenced | InvalidProducerEpoch | InvalidProducerIdMapping => {
            ErrorKind::Fenced
        }
        TransactionAbortable => ErrorKind::Abortable,
        CorruptMessage => ErrorKind::Corrupt,
        IllegalGeneration | UnknownMemberId | RebalanceInProgress | FencedMemberEpoch
        | StaleMemberEpoch => ErrorKind::Rebalanced,
        _ => ErrorKind::Broker,
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Error {}
