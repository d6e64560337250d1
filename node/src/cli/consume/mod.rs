//! `corelog consume`. It polls, writes what it got, and only then commits what was written.

mod format;
mod output;

use std::pin::pin;

use clap::{Args, ValueEnum};
use corelog_client::admin::Offsets;
use corelog_client::internals::EndAt;
use corelog_client::{
    BoxError, Client, Commits, Consumer, ErrorKind, GroupProtocol, Isolation, Position, Rebalance,
    RebalanceKind, StartAt,
};

use super::failure::{Failure, complain};
use super::remote::{Remote, partitions_of};
use super::syntax::{Delimiter, PLACE_HELP, Place};
use format::{Format, Piece, TEMPLATE_HELP};
use output::{Output, Stop, reader_left};

#[derive(Debug, Args)]
#[group(skip)]
pub struct Command {
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,
    #[arg(short, long, value_name = "PLACE", value_parser = Place::parse, default_value = "start")]
    #[arg(allow_hyphen_values = true, help = format!("Where to begin: {PLACE_HELP}"))]
    offset: Place,
    /// Only these partitions
    #[arg(short, long, value_name = "N,...", value_delimiter = ',', conflicts_with = "group")]
    partitions: Vec<i32>,
    /// Read as a member of this group, from its offsets, and commit what is written out
    #[arg(short, long)]
    group: Option<String>,
    /// The group's protocol
    #[arg(long, requires = "group", ignore_case = true, default_value = "classic")]
    protocol: Protocol,
    /// Leave out aborted transactions, and wait for open ones to end
    #[arg(long)]
    read_committed: bool,
    /// Stop after this many records
    #[arg(short = 'n', long = "num", value_name = "N")]
    count: Option<u64>,
    /// Stop at the end that the partitions have now
    #[arg(short, long)]
    exit: bool,
    #[arg(short, long, value_name = "TEMPLATE", value_parser = Format::parse, help = TEMPLATE_HELP)]
    #[arg(conflicts_with_all = ["json", "key_delimiter", "delimiter"])]
    format: Option<Format>,
    /// Write the key and this before the value
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = Delimiter::parse)]
    #[arg(conflicts_with = "json")]
    key_delimiter: Option<Delimiter>,
    /// What follows each value; \n, \r, \t, \0, \xNN and \\ are escapes
    #[arg(short = 'D', long, value_name = "TEXT", value_parser = Delimiter::parse)]
    #[arg(default_value = r"\n", conflicts_with = "json")]
    delimiter: Delimiter,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Protocol {
    Classic,
    Consumer,
}

impl Command {
    pub async fn run(self, remote: &Remote) -> Result<(), Failure> {
        let start_at = self.start_at()?;
        let mut output = Output::open(if remote.json { Format::Json } else { self.template() })?;
        let (mut consumer, ends) = self.open(&remote.connect().await?, start_at).await?;
        let mut stop = Stop::listen()?;
        let copied = self.copy(&mut consumer, ends, &mut output, &mut stop).await;
        let finish = async {
            // After a failed commit nothing is left, so a broker that is gone is waited for once.
            let committed = self.commit(&mut consumer, &mut output).await;
            committed.and(consumer.close().await.map_err(Failure::from))
        };
        let finished = tokio::select! {
            biased;
            finished = finish => finished,
            () = stop.asked() => Err(Failure::Failed("stopped while leaving the group".into())),
        };
        match copied {
            Ok(()) | Err(Failure::Unwanted) => finished,
            failed => failed,
        }
    }

    fn start_at(&self) -> Result<StartAt, Failure> {
        match (&self.group, self.offset) {
            // An offset outside the log is a mistake, or means that records were missed.
            (None, _) => Ok(StartAt::Fail),
            (Some(_), Place::At(Position::Start)) => Ok(StartAt::Start),
            (Some(_), Place::At(Position::End)) => Ok(StartAt::End),
            (Some(_), _) => Err(Failure::Usage(
                "in a group, --offset is start or end; `corelog group seek` moves a group".into(),
            )),
        }
    }

    fn template(&self) -> Format {
        self.format.clone().unwrap_or_else(|| {
            let literal = |delimiter: &Delimiter| Piece::Literal(delimiter.0.clone());
            let key = self.key_delimiter.iter().flat_map(|after| [Piece::Key, literal(after)]);
            Format::Template(key.chain([Piece::Value, literal(&self.delimiter)]).collect())
        })
    }

    /// Also gives the ends to stop at, for `--exit`.
    async fn open(
        &self,
        client: &Client,
        start_at: StartAt,
    ) -> Result<(Consumer, Option<Offsets>), Failure> {
        let admin = client.admin();
        let partitions = partitions_of(&admin, &self.topics, &self.partitions).await?;
        let ends = partitions.iter().map(|partition| (partition.clone(), Position::End));
        let ends = if self.exit { Some(admin.offsets(ends).await?) } else { None };
        // The output's own bound is what ends a poll's records.
        let builder = client.consumer().max_poll_records(usize::MAX);
        let (isolation, end_at) = match self.read_committed {
            true => (Isolation::ReadCommitted, EndAt::LastStable),
            false => (Isolation::ReadUncommitted, EndAt::HighWatermark),
        };
        let builder = builder.commits(Commits::Manual).start_at(start_at).isolation(isolation);
        let Some(group) = &self.group else {
            let mut consumer = builder.build()?;
            consumer.assign(self.offset.in_each(partitions, &admin).await?)?;
            return Ok((consumer, ends));
        };
        let protocol = match self.protocol {
            Protocol::Classic => GroupProtocol::Classic,
            Protocol::Consumer => GroupProtocol::Consumer,
        };
        let mut builder = builder.group(group).group_protocol(protocol);
        if start_at == StartAt::End {
            let (client, group) = (client.clone(), group.clone());
            builder = builder.on_rebalance(move |change| {
                commit_ends(client.clone(), group.clone(), end_at, change)
            });
        }
        let mut consumer = builder.build()?;
        consumer.subscribe(&self.topics)?;
        Ok((consumer, ends))
    }

    async fn copy(
        &self,
        consumer: &mut Consumer,
        ends: Option<Offsets>,
        output: &mut Output,
        stop: &mut Stop,
    ) -> Result<(), Failure> {
        let mut reader_left = pin!(reader_left());
        let mut wanted = self.count.unwrap_or(u64::MAX);
        while wanted > 0 {
            self.commit_unless_stopped(consumer, output, stop).await?;
            let poll = async {
                if self.exit {
                    consumer.poll_to_end().await
                } else {
                    consumer.poll().await.map(Some)
                }
            };
            let records = tokio::select! {
                biased;
                () = stop.asked() => break,
                () = &mut reader_left => break,
                records = poll => records?,
            };
            let Some(records) = records else { break };
            let mut finished = None;
            for record in records {
                let partition = record.topic_partition();
                // Without this, a partition that is written faster than it is read would never end.
                if ends.as_ref().is_some_and(|ends| ends.get(partition) <= Some(&record.offset())) {
                    finished = Some(partition.clone());
                    break;
                }
                output.push(&record);
                wanted -= 1;
                if wanted == 0 || output.is_full() {
                    break;
                }
            }
            if let Some(partition) = finished {
                // It fails only if the partition has just been lost, which also ends its records.
                _ = consumer.pause(&partition);
            }
            output.flush(stop).await?;
        }
        Ok(())
    }

    /// A commit that is interrupted is made again on the way out.
    async fn commit_unless_stopped(
        &self,
        consumer: &mut Consumer,
        output: &mut Output,
        stop: &mut Stop,
    ) -> Result<(), Failure> {
        tokio::select! {
            committed = self.commit(consumer, output) => committed,
            () = stop.asked() => Err(Failure::Unwanted),
        }
    }

    async fn commit(&self, consumer: &mut Consumer, output: &mut Output) -> Result<(), Failure> {
        if self.group.is_none() || output.uncommitted.is_empty() {
            return Ok(());
        }
        let committed = consumer.commit_offsets(output.uncommitted.values().cloned()).await;
        output.uncommitted.clear();
        match committed {
            Err(error) if error.kind() == ErrorKind::Rebalanced => {
                complain("warning", format_args!("some records will be read again: {error}"));
                Ok(())
            }
            committed => Ok(committed?),
        }
    }
}

/// Commits the end of each assigned partition that has no offset. Otherwise the next owner of a quiet
/// partition would start at a later end, and skip what came between.
async fn commit_ends(
    client: Client,
    group: String,
    end_at: EndAt,
    change: Rebalance,
) -> Result<(), BoxError> {
    if change.kind() != RebalanceKind::Assigned {
        return Ok(());
    }
    let admin = client.admin();
    let committed = admin.group_offsets(&group).await?;
    let new = change.partitions().iter().filter(|partition| !committed.contains_key(partition));
    let new: Vec<_> = new.map(|partition| (partition.clone(), Position::End)).collect();
    let found = client.cluster().offsets(&new, end_at, client.cluster().deadline()).await;
    let mut ends = Offsets::new();
    for ((partition, _), found) in new.into_iter().zip(found) {
        ends.insert(partition, found?.offset);
    }
    match change.commit_offsets(ends).await {
        // They are lost already, before anything was read.
        Err(error) if error.kind() == ErrorKind::Rebalanced => Ok(()),
        committed => Ok(committed?),
    }
}
