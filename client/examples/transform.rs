//! Copies what is new in one topic to another, in capitals and exactly once.
//!
//!     cargo run --example transform -- 127.0.0.1:9092 FROM TO NAME
//!
//! NAME is both the group and the transactional id. An error ends the program: the next run aborts
//! what this one left open, and goes on after the last commit.

use corelog_client::{BoxError, Client, Commits, Error, Isolation, Record};

async fn transform(address: &str, from: &str, to: &str, name: &str) -> Result<(), Error> {
    let client = Client::connect(address).await?;
    let mut producer = client.producer().create_topics(true).build_transactional(name).await?;
    let builder = client.consumer().group(name).commits(Commits::Manual);
    let mut consumer = builder.isolation(Isolation::ReadCommitted).build()?;
    consumer.subscribe([from])?;
    while let Some(records) = consumer.poll_to_end().await? {
        let records: Vec<_> = records.collect();
        producer.begin()?;
        for record in &records {
            let value = record.value().map(<[u8]>::to_ascii_uppercase);
            producer.enqueue(Record::new(to, value).key(record.key())).await?;
        }
        producer.add_offsets(&mut consumer, &records).await?;
        producer.commit().await?;
    }
    consumer.close().await
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [address, from, to, name] => Ok(transform(address, from, to, name).await?),
        _ => Err("usage: transform HOST:PORT FROM TO NAME".into()),
    }
}

#[tokio::test]
async fn each_run_copies_what_is_new() -> Result<(), Error> {
    use corelog_client::{Position, TopicPartition, admin::NewTopic};

    let address = corelog_testbed::shared(corelog_testbed::Kind::Corelog).address();
    let client = Client::connect(address).await?;
    for topic in ["quiet", "loud"] {
        client.admin().create_topic(NewTopic::new(topic).partitions(1)).await?;
    }
    let producer = client.producer().build()?;
    let mut copies = client.consumer().isolation(Isolation::ReadCommitted).build()?;
    copies.assign([(TopicPartition::new("loud", 0), Position::Start)])?;
    for value in ["first", "second"] {
        producer.send(Record::new("quiet", value)).await?;
        transform(address, "quiet", "loud", "shouter").await?;
        assert_eq!(copies.recv().await?.value_as::<String>()?, value.to_uppercase());
    }
    Ok(())
}
