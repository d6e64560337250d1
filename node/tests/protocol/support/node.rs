//! The broker under test: a process of the test's own, or the one that `CORELOG_TEST_BROKER` names.

use super::{Connection, Process};

pub enum TestNode {
    Own(Process),
    /// Shared by all tests, which therefore use topics with unique names.
    External(String),
}

impl TestNode {
    pub fn start() -> TestNode {
        match std::env::var("CORELOG_TEST_BROKER") {
            Ok(address) => TestNode::External(address),
            Err(_) => TestNode::Own(Process::start(&[])),
        }
    }

    pub fn address(&self) -> &str {
        match self {
            TestNode::Own(process) => process.address(),
            TestNode::External(address) => address,
        }
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address())
    }
}
