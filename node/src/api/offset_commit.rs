//! OffsetCommit, v2 to v9. It answers once the offsets are synced. A commit is in line at its
//! coordinator before the connection reads the next request, so many can share one sync.

use std::collections::BTreeSet;
use std::rc::Rc;

use bytes::Bytes;
use corelog_coordination::groups::{self as coordinator, Reply};
use corelog_wire::acl::Operation::Read;
use corelog_wire::frame::{self, FrameError};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use tokio::sync::oneshot;

use super::Request;
use crate::connection::Closing;
use crate::groups::{self, Outcome, Question};
use crate::limits::COMMIT_BYTES_PER_PARTITION;
use crate::security::{Client, Resource};
use crate::server::Shard;

/// A commit that is with its coordinator. It holds none of the request's memory.
pub struct Commit {
    partitions: usize,
    frame: oneshot::Receiver<Result<Bytes, FrameError>>,
}

pub fn start(shard: &Rc<Shard>, client: &Client, request: Request) -> Result<Commit, Closing> {
    let Request { version, correlation_id, body, .. } = request;
    let mut request: OffsetCommitRequest = frame::decode_body(body.clone(), version)?;
    let admitted = client.check(Read, Resource::Group(&request.group_id));
    let denied =
        admitted.map(|()| client.take_denied(Read, &mut request.topics, |topic| &topic.name));
    let mut denied = refuse(denied.unwrap_or_default(), ResponseError::TopicAuthorizationFailed);
    let has_nothing_left = request.topics.is_empty() && !denied.is_empty();
    let (partitions, (sender, frame)) =
        (body.len() / COMMIT_BYTES_PER_PARTITION, oneshot::channel());
    // A reply may have slices of the request. Encoding it at once frees the frame's grant, even if
    // the client has stopped reading.
    let encode = move |outcome: Outcome| {
        match outcome {
            Ok(Reply::OffsetCommit(response)) => denied.extend(response.topics),
            Ok(other) => groups::mismatched(other),
            Err(error) => {
                let mut asked = frame::decode_body::<OffsetCommitRequest>(body, version)?.topics;
                let answered = BTreeSet::from_iter(denied.iter().map(|topic| &topic.name));
                asked.retain(|topic| !answered.contains(&topic.name));
                denied.extend(refuse(asked, error));
            }
        }
        frame::encode_response(
            correlation_id,
            version,
            &OffsetCommitResponse::default().with_topics(denied),
        )
    };
    // The client may have gone.
    let answer = move |outcome| drop(sender.send(encode(outcome)));
    match admitted {
        Err(error) => answer(Err(error)),
        Ok(()) if has_nothing_left => answer(Ok(Reply::OffsetCommit(Default::default()))),
        Ok(()) => {
            let request = coordinator::Request::OffsetCommit(request);
            groups::submit(shard, Question::new(version, request), answer);
        }
    }
    Ok(Commit { partitions, frame })
}

impl Commit {
    /// About how many it names, judging by its size.
    pub fn partitions(&self) -> usize {
        self.partitions
    }

    /// Whether [`Self::finish`] would return at once.
    pub fn is_decided(&self) -> bool {
        !self.frame.is_empty()
    }

    /// Waits for the coordinator, and returns the frame to send.
    pub async fn finish(self) -> Result<Bytes, Closing> {
        Ok(self.frame.await.expect("every question is answered")?)
    }
}

fn refuse(
    topics: Vec<OffsetCommitRequestTopic>,
    error: ResponseError,
) -> Vec<OffsetCommitResponseTopic> {
    let topics = topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(error.code())
        });
        let row = OffsetCommitResponseTopic::default().with_partitions(partitions.collect());
        row.with_name(topic.name)
    });
    topics.collect()
}
