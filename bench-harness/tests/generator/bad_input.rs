//! Wrong files, flags and addresses each end in a message that names the cause.

use std::net::TcpListener;

use corelog_testbed::{Broker, Kind, shared};

use crate::program::{Bench, topic_count};

#[test]
fn an_unreachable_broker_is_named() {
    let mut node = Broker::start(Kind::Corelog, &[]);
    node.kill();
    Bench::run(node.address(), "").fails(1, &["cannot connect", node.address()]);
}

#[test]
fn what_the_broker_refuses_is_explained_and_leaves_no_topic() {
    let node = Broker::start(Kind::Corelog, &[]);
    Bench::run(node.address(), "--record-size 2MiB").fails(1, &["too large", "max.message.bytes"]);
    Bench::run(node.address(), "--set topic.retenshun=1").fails(1, &["cannot create", "retenshun"]);
    Bench::run(node.address(), "--set replicas=3").fails(1, &["cannot create"]);
    assert_eq!(topic_count(node.address()), 0);
}

#[test]
fn wrong_files_and_flags_are_refused_before_any_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    for (text, cause) in [
        ("partitons = 4", "unknown key \"partitons\"; the nearest is partitions"),
        ("", "sets no key"),
        ("rate = \x1b[2J", "rate = \\u{1b}[2J"),
        ("partitions = 0", "partitions = \"0\" must be a whole number from 1"),
        ("partitions = [1]", "partitions = \"[1]\" must be"),
        ("rate = 1\nRate = 2", "given twice"),
        ("rate = 'fast'", "rate = \"fast\" must give"),
        ("rate = nan", "must give"),
        ("duration = 30", "duration = \"30\" must be a time"),
        ("duration = 30s", "line 1"),
        ("record_size = 3", "must be a size from 24 B"),
        ("compression = 'zip'", "must be one of none, gzip"),
        ("acks = 1\nidempotent = true", "needs acks"),
        ("in_flight = 6", "at most 5"),
        ("total = '1GB'\nduration = '1s'", "contradicts duration"),
        ("backlog = '1GB'", "needs a fixed rate"),
        ("[topic]\nrate = 5", "move it above [topic]"),
        ("[topic]\ncleanup.policy = 'compact'", "must be delete"),
    ] {
        let arguments = format!("run mine.toml -b {address}");
        Bench::start_with(&[("mine.toml", text.as_bytes())], &arguments)
            .fails(1, &["mine.toml: ", cause]);
    }
    for (arguments, cause) in [
        ("blk", "blk: no such file or built-in workload (bulk, "),
        ("--rate 0", "the command line: rate"),
        ("--hdr missing/run.hlog", "cannot write missing/run.hlog"),
        ("--watch-pid 0", "cannot watch process 0"),
        ("--ledger acked", "consumers = 0"),
        ("--fault true --fault-node 1", "--fault: it needs replicas of 2"),
        ("--reuse-topic orders", "no run made the topic"),
    ] {
        Bench::run(&address, arguments).fails(1, &[cause]);
    }
    assert!(listener.accept().is_err());
}

#[test]
fn a_printed_workload_runs_as_windows_saves_it() {
    let mut printed = Bench::start_with(&[], "workload recovery");
    printed.exits_with(0);
    let text = printed.text("stdout").replace("10GiB", "1MiB").replace("1000", "3");
    let text = format!("\u{feff}{}", text.to_uppercase().replace('\n', "\r\n"));
    let arguments =
        format!("run mine.toml -b {} --json result.json", shared(Kind::Corelog).address());
    let result = Bench::start_with(&[("mine.toml", text.as_bytes())], &arguments).passes();
    assert_eq!((&result["name"], &result["produced"]["records"]), (&"mine".into(), &1024.into()));
}
