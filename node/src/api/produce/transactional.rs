//! Asks a transaction's coordinator before its first batch enters a partition. The connection reads
//! no further request meanwhile, so the producer's batches keep their order.

use std::mem;
use std::rc::Rc;

use corelog_coordination::transactions::{Enlisted, Producer};
use corelog_shard::Append;
use corelog_wire::PartitionId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;

use super::{Intake, Offered};
use crate::server::Shard;
use crate::server::shards::{ByOwner, ShardId};
use crate::transactions::{self, Enlist};

const FIRST_WITH_ABORTABLE: i16 = 11;
/// From here on a produce adds its partition to the transaction (KIP-890).
const FIRST_THAT_ADDS: i16 = 12;

/// Each with its owner and its place among the answers.
type Batches = Vec<(ShardId, usize, Append)>;
type Answers = [(PartitionProduceResponse, Offered)];

impl Intake<'_> {
    /// Moves each of `batches` to `appends`, or refuses it.
    pub(super) async fn enlist(
        &self,
        batches: &mut Batches,
        appends: &mut ByOwner<Append>,
        answers: &mut Answers,
    ) {
        if !batches.is_empty() {
            Box::pin(self.enlist_some(mem::take(batches), appends, answers)).await;
        }
    }

    async fn enlist_some(
        &self,
        batches: Batches,
        appends: &mut ByOwner<Append>,
        answers: &mut Answers,
    ) {
        let (producer, mut looks) = (Producer::of(&batches[0].2.batch.header), ByOwner::default());
        for (place, (owner, _, append)) in batches.iter().enumerate() {
            looks.push(*owner, place, append.partition);
        }
        let look = move |owner: Rc<Shard>, ids: Vec<PartitionId>| async move {
            let is_new = |id| {
                owner.replicas.leads(id).is_some() && !owner.store.is_in_transaction(id, producer)
            };
            ids.into_iter().map(is_new).collect()
        };
        let (mut are_new, mut partitions) = (vec![false; batches.len()], Vec::new());
        for (place, is_new) in looks.call(self.shard, look).await {
            are_new[place] = is_new;
            partitions.extend(is_new.then_some(batches[place].2.partition));
        }
        let verdict = self.ask(producer, partitions).await;
        for ((owner, place, mut append), is_new) in batches.into_iter().zip(are_new) {
            let number = match &verdict {
                _ if Producer::of(&append.batch.header) != producer => {
                    Err(ResponseError::InvalidRecord)
                }
                _ if !is_new => Ok(None),
                Ok(Some(it)) if it.strangers.binary_search(&append.partition).is_ok() => {
                    Err(match self.version {
                        FIRST_WITH_ABORTABLE.. => ResponseError::TransactionAbortable,
                        _ => ResponseError::InvalidTxnState,
                    })
                }
                Ok(enlisted) => Ok(enlisted.as_ref().map(|it| it.number)),
                Err(error) => Err(*error),
            };
            match number {
                Ok(number) => {
                    append.transaction = number;
                    appends.push(owner, place, append);
                }
                Err(error) => answers[place].0.error_code = error.code(),
            }
        }
    }

    /// Without a verdict the owner turns the batch away, and with it those that follow.
    async fn ask(
        &self,
        producer: Producer,
        partitions: Vec<PartitionId>,
    ) -> Result<Option<Enlisted>, ResponseError> {
        if partitions.is_empty() || self.is_unanswered.get() {
            return Ok(None);
        }
        let id = self.transactional_id.expect("its batches were accepted").to_owned();
        let adds = self.version >= FIRST_THAT_ADDS;
        match (Enlist { id, producer, partitions, adds }).anywhere(self.shard).await {
            Err(error) if transactions::may_pass(error) => {
                self.is_unanswered.set(true);
                Ok(None)
            }
            verdict => verdict.map(Some),
        }
    }
}
