//! One consumer: it fetches every partition from its leader and shows each batch to the ledger.
//!
//! Its positions are the ledger's, so after any failure it can start afresh from there.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Instant;

use bytes::Bytes;
use corelog_client::Position;
use corelog_client::internals::{Connection, Reply};
use corelog_wire::NodeId;
use corelog_wire::batch::{self, BatchError, BatchHeader};
use futures_util::future::try_join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::{Load, log_ends_early};
use crate::check::Seen;
use crate::clock::Nanos;
use crate::failure::Failure;
use crate::limits::{FETCH_BYTES, FETCH_PARTITION_BYTES, FETCH_WAIT};
use crate::topic::is_probe;

struct Consumer<'a> {
    load: &'a Load,
    reader: usize,
    /// When it last had records, or was owed none.
    progress: Cell<Instant>,
}

/// The fetches from one leader. Within a session, each names only the partitions that have moved.
struct Session {
    connection: Connection,
    id: i32,
    epoch: i32,
}

pub async fn run(load: &Load, reader: usize) -> Failure {
    let consumer = Consumer { load, reader, progress: Cell::new(Instant::now()) };
    loop {
        let Err(failure) = consumer.follow_leaders().await;
        if let Err(lasting) = load.topic.patience.bear(failure, consumer.progress.get()).await {
            return lasting;
        }
    }
}

impl Consumer<'_> {
    async fn follow_leaders(&self) -> Result<Infallible, Failure> {
        let moved = self.load.leaders_moved.notified();
        let shares = self.load.topic.leaders().await?;
        let follows = shares.into_iter().map(|(node, share)| self.follow(node, share));
        tokio::select! {
            ended = try_join_all(follows) => Ok(ended?[0]),
            () = moved => Err(Failure::Passing("the leaders keep moving".into())),
        }
    }

    async fn follow(&self, node: NodeId, mut share: Vec<usize>) -> Result<Infallible, Failure> {
        let connection = self.load.topic.connect(node).await?;
        let mut session = Session { connection, id: 0, epoch: 0 };
        let position = |index| (index, self.load.ledger.borrow().position(self.reader, index));
        let mut reply = self.fetch(&session, share.iter().copied().map(position))?;
        let mut last_served = Instant::now();
        loop {
            let response = reply.await?;
            let at = self.load.clock.now();
            Failure::from_code(response.error_code, "a fetch failed")?;
            (session.id, session.epoch) = match response.session_id {
                0 => (0, 0),
                id => (id, session.epoch % i32::MAX + 1),
            };
            let served = self.served(response).await?;

            // The next fetch goes out first, so that the broker works while these batches are checked.
            let moved = served.iter().filter_map(|(index, records)| {
                Some((*index, batches(records).map_while(Result::ok).last()?.0.end_offset().0))
            });
            if session.id != 0 {
                reply = self.fetch(&session, moved)?;
                tokio::task::yield_now().await;
                self.check(&served, at)?;
            } else {
                self.check(&served, at)?;
                // Otherwise the first partitions could fill every response.
                let turn = served.len() % share.len();
                share.rotate_left(turn);
                reply = self.fetch(&session, share.iter().copied().map(position))?;
            }

            let is_owed = |index: &&usize| self.load.ledger.borrow().is_owed(self.reader, **index);
            match served.is_empty().then(|| share.iter().find(is_owed)).flatten() {
                None => {
                    last_served = Instant::now();
                    self.progress.set(last_served);
                }
                Some(&index) if last_served.elapsed() > self.load.topic.patience.timeout => {
                    let finding = "lost: the broker answers fetches, but does not serve it";
                    return Err(Failure::check(index, position(index).1, finding));
                }
                Some(_) => {}
            }
        }
    }

    fn fetch(
        &self,
        session: &Session,
        positions: impl Iterator<Item = (usize, i64)>,
    ) -> Result<Reply<FetchResponse>, Failure> {
        let partition = |(index, offset)| {
            FetchPartition::default()
                .with_partition(index as i32)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(FETCH_PARTITION_BYTES)
        };
        let topic = FetchTopic::default()
            .with_topic(self.load.topic.wire_name.clone())
            .with_partitions(positions.map(partition).collect());
        let request = FetchRequest::default()
            .with_max_wait_ms(FETCH_WAIT.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(FETCH_BYTES)
            .with_session_id(session.id)
            .with_session_epoch(session.epoch)
            .with_topics(if topic.partitions.is_empty() { Vec::new() } else { vec![topic] });
        // Later versions name a topic by its id.
        let version = session.connection.version::<FetchRequest>(7..=12)?;
        Ok(session.connection.send(version, &request, self.load.topic.cluster().deadline()))
    }

    /// The partitions that came with records.
    async fn served(&self, response: FetchResponse) -> Result<Vec<(usize, Bytes)>, Failure> {
        let mut served = Vec::new();
        for told in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            let index = told.partition_index as usize;
            if index >= self.load.topic.partitions {
                return Err(Failure::fatal("a fetch", "the answer names an unknown partition"));
            }
            if told.error_code == ResponseError::OffsetOutOfRange.code() {
                self.explain_out_of_range(index).await?;
            }
            Failure::from_code(told.error_code, format_args!("cannot fetch partition {index}"))?;
            served
                .extend(told.records.filter(|bytes| !bytes.is_empty()).map(|bytes| (index, bytes)));
        }
        Ok(served)
    }

    async fn explain_out_of_range(&self, index: usize) -> Result<Infallible, Failure> {
        let position = self.load.ledger.borrow().position(self.reader, index);
        let offset =
            async |of| self.load.topic.offsets([index].into_iter(), of).await.map(|it| it[0]);
        let start = offset(Position::Start).await?;
        if start > position {
            return Err(Failure::Fatal(format!(
                "deletion overtook a consumer: it was at offset {position} of partition {index}, \
                 whose log now starts at {start}; raise the topic's retention or lower the rate"
            )));
        }
        Err(log_ends_early(index, offset(Position::End).await?.min(position - 1), position))
    }

    fn check(&self, served: &[(usize, Bytes)], at: Nanos) -> Result<(), Failure> {
        let (mut ledger, mut meter) = (self.load.ledger.borrow_mut(), self.load.meter.borrow_mut());
        for &(index, ref records) in served {
            for batch in batches(records) {
                let whole = batch.and_then(|(_, bytes)| Ok((batch::verify(bytes)?, bytes)));
                let position = ledger.position(self.reader, index);
                let (header, bytes) = whole.map_err(|cause| {
                    Failure::check(index, position, format_args!("altered: {cause}"))
                })?;
                let (offset, records) = (header.base_offset.0, header.last_offset_delta as u32 + 1);
                let is_beyond = offset == position && offset >= ledger.end(index);
                let may_be_foreign = self.load.allows_later_writes.get();
                if is_beyond && (may_be_foreign || records == 1 && is_probe(bytes)) {
                    ledger.skip(self.reader, index, records);
                    continue;
                }
                meter.consumed(records.into());
                let seen = Seen { offset, records, crc: header.crc, at };
                ledger.read(self.reader, index, seen, |due, at| meter.delivered(due, at))?;
            }
        }
        self.load.caught_up.notify_waiters();
        Ok(())
    }
}

/// The whole batches in a partition's records. A broker may cut the last one short.
fn batches(mut rest: &[u8]) -> impl Iterator<Item = Result<(BatchHeader, &[u8]), BatchError>> {
    std::iter::from_fn(move || match BatchHeader::parse(rest) {
        Ok(header) => Some(Ok((header, rest.split_off(..header.size_bytes)?))),
        Err(BatchError::Truncated { .. }) => None,
        Err(error) => Some(Err(error)),
    })
}
