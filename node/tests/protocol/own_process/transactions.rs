//! Transactions across restarts, and the ways in which they end without their producer.

use kafka_protocol::messages::DeleteTopicsRequest;

use crate::support::*;

pub const FEW_PARTITIONS: &str = "transaction.state.log.num.partitions=2";

fn restart(node: &mut Process, group: &Group, producer: &Transactor) -> Connection {
    node.start_again();
    let mut client = node.connect();
    client.await_coordinator(group);
    client.await_transaction_coordinator(producer);
    client
}

#[test]
fn open_committed_and_aborted_transactions_outlive_a_kill_and_a_stop() {
    let mut node = Process::start(&[FEW_PARTITIONS, "offsets.topic.num.partitions=2"]);
    let ends: [fn(&mut Broker); 2] = [Broker::kill, Broker::stop];
    for (protocol, end) in Protocol::ALL.into_iter().flat_map(|it| ends.map(|end| (it, end))) {
        let mut client = node.connect();
        let (topic, group) = (client.create_topic(1, &[]), client.new_group());
        let mut producer = client.new_transactor(protocol);
        for (key, offset, outcome) in [("kept", 3, Outcome::Commit), ("lost", 5, Outcome::Abort)] {
            client.append_in(&mut producer, &topic, &[key]);
            client.commit_in(&producer, &group, &topic, offset);
            client.end_transaction(&mut producer, outcome);
        }
        let first_open = client.append_in(&mut producer, &topic, &["open"]);
        client.commit_in(&producer, &group, &topic, 7);

        end(&mut node);
        client = restart(&mut node, &group, &producer);
        assert_eq!(client.transaction_state(&producer), "Ongoing");
        assert_eq!(client.fetch_committed(&topic, 0, 0).last_stable_offset, first_open);
        assert_eq!(client.read_committed(&topic), ["kept"]);
        assert_eq!(client.stable_offset(&group, &topic), Err(UnstableOffsetCommit));
        assert_eq!(client.committed(&group, &topic, 0), 3);
        client.append_in(&mut producer, &topic, &["later"]);
        client.end_transaction(&mut producer, Outcome::Commit);

        end(&mut node);
        client = restart(&mut node, &group, &producer);
        assert_eq!(client.transaction_state(&producer), "CompleteCommit");
        assert_eq!(client.read_committed(&topic), ["kept", "open", "later"]);
        assert_eq!(client.stable_offset(&group, &topic), Ok(7));
    }
}

#[test]
fn a_plain_commit_after_a_pending_one_wins_also_after_a_kill() {
    let mut node = Process::start(&[FEW_PARTITIONS, "offsets.topic.num.partitions=2"]);
    let mut client = node.connect();
    let (topic, group) = (client.create_topic(1, &[]), client.new_group());
    let mut producer = client.new_transactor(Protocol::Implicit);
    client.commit_in(&producer, &group, &topic, 9);
    assert_eq!(client.commit(&group.commit(&topic, &[(0, 4)])), [None]);
    client.end_transaction(&mut producer, Outcome::Commit);
    assert_eq!(client.stable_offset(&group, &topic), Ok(4));
    node.kill();
    assert_eq!(restart(&mut node, &group, &producer).stable_offset(&group, &topic), Ok(4));
}

#[test]
fn of_two_transactions_offsets_the_later_wins_whichever_ends_first() {
    let node = Process::start(&[FEW_PARTITIONS, "offsets.topic.num.partitions=2"]);
    let mut client = node.connect();
    for order in [[0, 1], [1, 0]] {
        let (topic, group) = (client.create_topic(1, &[]), client.new_group());
        let mut producers = [(); 2].map(|()| client.new_transactor(Protocol::Implicit));
        client.commit_in(&producers[0], &group, &topic, 100);
        client.commit_in(&producers[1], &group, &topic, 200);
        for which in order {
            client.end_transaction(&mut producers[which], Outcome::Commit);
        }
        assert_eq!(client.stable_offset(&group, &topic), Ok(200));
    }
}

#[test]
fn what_was_not_added_is_refused_with_an_error_that_the_version_knows() {
    let node = Process::start(&[FEW_PARTITIONS, "offsets.topic.num.partitions=2"]);
    let mut client = node.connect();
    let (topic, group) = (client.create_topic(1, &[]), client.new_group());
    let mut producer = client.new_transactor(Protocol::Explicit);
    let records = producer.produce(&topic, 0, &["a"]);
    let offsets = producer.commit_offsets(&group, &topic, &[(0, 1)]);
    for (produce, commit, expected) in [(10, 3, InvalidTxnState), (11, 4, TransactionAbortable)] {
        let codes = [
            client.call_in(produce, &records).responses[0].partition_responses[0].error_code,
            client.call_in(commit, &offsets).topics[0].partitions[0].error_code,
        ];
        assert_eq!(codes.map(error), [Some(expected); 2]);
    }
}

#[test]
fn a_transaction_that_times_out_is_aborted_and_cannot_commit() {
    let node = Process::start(&[FEW_PARTITIONS]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let producers = Protocol::ALL.map(|protocol| {
        let mut producer = Transactor { timeout_ms: 1000, ..Transactor::unique(protocol) };
        client.init_transactor(&mut producer);
        client.append_in(&mut producer, &topic, &["late"]);
        producer
    });
    client.append(&topic, 0, timed(Compression::None, &[now_ms()]));
    for producer in &producers {
        wait_until("it is aborted", || client.transaction_state(producer) == "CompleteAbort");
        let version = producer.protocol.version(IMPLICIT_END);
        assert_ne!(error(client.call_in(version, &producer.end(Outcome::Commit)).error_code), None);
    }
    assert_eq!(client.read_committed(&topic), ["key"]);
}

#[test]
fn a_timeout_above_the_maximum_is_refused() {
    let node = Process::start(&[FEW_PARTITIONS, "transaction.max.timeout.ms=5000"]);
    let (mut client, producer) = (node.connect(), Transactor::unique(Protocol::Implicit));
    client.await_transaction_coordinator(&producer);
    for (timeout_ms, expected) in [(5001, Some(InvalidTransactionTimeout)), (5000, None)] {
        let request = producer.init().with_transaction_timeout_ms(timeout_ms);
        assert_eq!(error(client.call(&request).error_code), expected);
    }
}

#[test]
fn an_idle_id_expires_and_one_with_an_open_transaction_does_not() {
    let node = Process::start(&[FEW_PARTITIONS, "transactional.id.expiration.ms=1000"]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let mut busy = client.new_transactor(Protocol::Implicit);
    client.append_in(&mut busy, &topic, &["open"]);
    let mut idle = client.new_transactor(Protocol::Implicit);
    wait_until("the id is forgotten", || {
        error(client.describe_transaction(&idle).error_code) == Some(TransactionalIdNotFound)
    });
    assert_eq!(client.transaction_state(&busy), "Ongoing");
    let old_id = idle.producer_id;
    client.init_transactor(&mut idle);
    assert_ne!(idle.producer_id, old_id);
    assert_eq!(idle.epoch, 0);
}

#[test]
fn an_operator_can_abort_a_transaction_but_not_commit_it() {
    let node = Process::start(&[FEW_PARTITIONS]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let mut producer = client.new_transactor(Protocol::Explicit);
    client.append_in(&mut producer, &topic, &["hanging"]);
    client.append(&topic, 0, timed(Compression::None, &[now_ms()]));
    for (outcome, expected, stable) in
        [(Outcome::Commit, Some(InvalidRequest), 0), (Outcome::Abort, None, 3)]
    {
        let markers = client.call(&producer.markers(&topic, &[0], outcome)).markers;
        assert_eq!(error(markers[0].topics[0].partitions[0].error_code), expected);
        assert_eq!(client.fetch_committed(&topic, 0, 0).last_stable_offset, stable);
    }
    assert_eq!(client.read_committed(&topic), ["key"]);
}

#[test]
fn clients_cannot_write_to_grow_or_delete_the_transaction_log() {
    let node = Process::start(&[FEW_PARTITIONS]);
    let mut client = node.connect();
    let found = client.call_in(3, &Transactor::unique(Protocol::Implicit).find_coordinator());
    assert_eq!(error(found.error_code), None);
    let described = client.describe(&text(TRANSACTIONS_TOPIC));
    assert!(described.is_internal);
    let log = Topic { name: text(TRANSACTIONS_TOPIC), id: described.topic_id };
    let keyed = timed(Compression::None, &[now_ms()]);
    assert_eq!(client.try_append(&log, keyed), Err(InvalidTopicException));
    assert_eq!(error(client.call(&log.grow_to(3)).results[0].error_code), Some(InvalidRequest));
    let delete = DeleteTopicsRequest::default().with_topic_names(vec![log.name.clone()]);
    assert_eq!(error(client.call_in(5, &delete).responses[0].error_code), Some(InvalidRequest));
    assert_eq!(client.describe(&log.name).partitions.len(), 2);
}
