//! Encodes a Fetch response around its records, which the node sends from the cache or by splice.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::protocol::Encodable;

use super::{FrameError, LENGTH_BYTES, encode_response, length_prefix};
use crate::varint;

/// From this version on, lengths are varints and every structure ends with its tagged fields.
const FIRST_FLEXIBLE_VERSION: i16 = 12;

/// The frame of `response`, cut wherever records belong.
///
/// Every partition has `records: None`, and `record_lengths` gives the size of each one's records,
/// in order. With n sizes above zero there are n + 1 pieces, to be sent as piece, records, piece and
/// so on. Before version 12 the last piece may be empty. Records are never null on the wire.
pub fn encode_fetch_response(
    correlation_id: i32,
    version: i16,
    response: &FetchResponse,
    record_lengths: &[usize],
) -> Result<Vec<Bytes>, FrameError> {
    let partitions = || response.responses.iter().flat_map(|topic| &topic.partitions);
    if partitions().count() != record_lengths.len()
        || partitions().any(|partition| partition.records.is_some())
    {
        return Err(FrameError::unencodable("each partition needs a record length and no records"));
    }
    // kafka-protocol writes everything, with null records; each null is then replaced by a length.
    let template = encode_response(correlation_id, version, response)?;
    let null_bytes = if version >= FIRST_FLEXIBLE_VERSION { 1 } else { 4 };
    let mut frame = Vec::with_capacity(template.len() + 4 * record_lengths.len());
    let mut cuts = Vec::new();
    let mut copied_bytes = 0;
    let mut absent_bytes = 0;
    for (null_end, &length) in
        records_field_ends(response, version)?.into_iter().zip(record_lengths)
    {
        let fixed_width = length_prefix(length)?;
        frame.put_slice(&template[copied_bytes..null_end - null_bytes]);
        copied_bytes = null_end;
        if version >= FIRST_FLEXIBLE_VERSION {
            varint::put_unsigned(&mut frame, length as u64 + 1);
        } else {
            frame.put_slice(&fixed_width);
        }
        if length > 0 {
            cuts.push(frame.len());
            absent_bytes += length;
        }
    }
    frame.put_slice(&template[copied_bytes..]);
    cuts.push(frame.len());
    let prefix = length_prefix(frame.len() - LENGTH_BYTES + absent_bytes)?;
    frame[..LENGTH_BYTES].copy_from_slice(&prefix);

    let frame = Bytes::from(frame);
    let mut start = 0;
    Ok(cuts.into_iter().map(|end| frame.slice(std::mem::replace(&mut start, end)..end)).collect())
}

/// Where each partition's null records end in the frame of `response`.
///
/// Records are a partition's last untagged field, as partitions are a topic's and topics the
/// response's. So each starts after its parent's other untagged fields, whose size is measured on a
/// bare copy of the parent: that way no version's layout is spelled out here.
fn records_field_ends(response: &FetchResponse, version: i16) -> Result<Vec<usize>, FrameError> {
    let flexible = version >= FIRST_FLEXIBLE_VERSION;
    let no_tags_bytes = usize::from(flexible);
    // What an array's length takes beyond that of an empty one.
    let count_growth = |count: usize| {
        if flexible { (count + 1).ilog2() as usize / 7 } else { 0 }
    };

    let header_bytes = LENGTH_BYTES + size_of::<i32>() + no_tags_bytes;
    let mut topic_start = header_bytes + size(&FetchResponse::default(), version)? - no_tags_bytes
        + count_growth(response.responses.len());
    let bare_partition_bytes =
        size(&PartitionData::default().with_records(None), version)? - no_tags_bytes;
    let mut ends = Vec::new();
    for topic in &response.responses {
        let bare_topic = FetchableTopicResponse::default().with_topic(topic.topic.clone());
        let mut start = topic_start + size(&bare_topic, version)? - no_tags_bytes
            + count_growth(topic.partitions.len());
        for partition in &topic.partitions {
            let aborted = partition.aborted_transactions.as_deref().unwrap_or_default();
            let mut end = start + bare_partition_bytes + count_growth(aborted.len());
            for transaction in aborted {
                end += size(transaction, version)?;
            }
            ends.push(end);
            start += size(partition, version)?;
        }
        topic_start += size(topic, version)?;
    }
    Ok(ends)
}

fn size(part: &impl Encodable, version: i16) -> Result<usize, FrameError> {
    part.compute_size(version).map_err(FrameError::unencodable)
}
