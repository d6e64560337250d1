use fastrand::Rng;

use super::requests::*;
use super::rig::*;
use crate::groups::{Coordinator, ReplayError, partition_for};

#[test]
fn a_group_lives_on_the_partition_that_kafka_chooses() {
    // Java's hash codes: 99162322, the least integer, a negative one, and one over two UTF-16 units.
    let ids = ["hello", "polygenelubricants", "Hello World", "😀", ""];
    assert_eq!(ids.map(|id| partition_for(id, 50)), [22, 0, 862_545_276 % 50, 1_772_899 % 50, 0]);
}

#[test]
fn an_offset_is_stored_in_kafkas_format() {
    let mut rig = Rig::new(config());
    rig.commit(commit("", -1, "t", &[(3, 258)]));
    let (key, value) = &rig.log[0];
    assert_eq!(**key, *b"\0\x01\0\x01g\0\x01t\0\0\0\x03");
    let topic_id = rig.image.topic("t").unwrap().id.0;
    let fields: [&[u8]; 7] = [
        &4_i16.to_be_bytes(),
        &258_i64.to_be_bytes(),
        &(-1_i32).to_be_bytes(),
        &[1],
        &rig.now_ms.to_be_bytes(),
        &[1, 0, 16],
        topic_id.as_bytes(),
    ];
    assert_eq!(value.as_deref(), Some(&*fields.concat()));
}

#[test]
fn a_damaged_or_newer_record_is_an_error_and_never_a_panic() {
    let mut rig = Rig::new(config());
    rig.stable_pair();
    rig.beat(first_beat("a", &[]).with_subscribed_topic_regex(Some("t".into())));
    rig.commit(commit("a", 3, "t", &[(0, 1)]));
    let mut coordinator = Coordinator::new(config(), 0);
    let mut random = Rng::with_seed(1);
    for (key, value) in rig.log.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
        assert_eq!(coordinator.replay(key, Some(&value[..3])), Err(ReplayError::Malformed));
        let newer = coordinator.replay(key, Some(&[0, 9]));
        assert!(matches!(newer, Err(ReplayError::UnknownVersion { version: 9, .. })));
        for _ in 0..500 {
            let mut damaged = value.to_vec();
            damaged[random.usize(..value.len())] = random.u8(..);
            let _ = coordinator.replay(key, Some(&damaged));
        }
    }
    assert_eq!(coordinator.replay(b"\0\x63\0\x01g", None), Err(ReplayError::UnknownType(99)));
}
