//! `cluster status` and `cluster safe-to-stop`. When in doubt, a node is not safe to stop.

use corelog_client::TopicPartition;
use corelog_client::admin::{Admin, PartitionInfo, QuorumInfo, QuorumMember};
use corelog_coordination::metadata::{Image, is_under_replicated, partitions_that_need};
use corelog_wire::NodeId;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::survey::{Sizes, Survey, Targets, is_heard, mention, name_of, voters};
use crate::cli::failure::{Failure, complain};
use crate::cli::remote::Remote;
use crate::cli::report::{Report, Table};
use crate::limits::{DETAIL_PATIENCE, MAX_LISTED_PARTITIONS};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Offline,
    UnderReplicated,
    Moving,
}

struct Status {
    survey: Survey,
    image: Image,
    /// `None` if no controller answered.
    quorum: Option<QuorumInfo>,
}

pub async fn report(admin: &Admin, remote: &Remote) -> Result<Report, Failure> {
    let status = Status::take(admin).await?;
    let Status { survey, quorum, .. } = &status;
    let mut troubled = Vec::from_iter(survey.partitions.iter().filter_map(|(name, info)| {
        Some((status.troubles(name, info), name, info)).filter(|row| !row.0.is_empty())
    }));
    let count = |trouble| json!(troubled.iter().filter(|row| row.0.contains(&trouble)).count());
    let facts = vec![
        ("cluster", json!(admin.describe_cluster().await?.id)),
        ("controller", json!(quorum.as_ref().map(|quorum| quorum.controller))),
        ("voters", json!(quorum.as_ref().map(voters))),
        ("partitions", json!(survey.partitions.len())),
        ("under_replicated", count(Trouble::UnderReplicated)),
        ("offline", count(Trouble::Offline)),
        ("moving", count(Trouble::Moving)),
    ];
    troubled.sort_by_key(|row| row.0[0]);
    if !remote.json && troubled.len() > MAX_LISTED_PARTITIONS {
        let text = format!("{MAX_LISTED_PARTITIONS} of {} partitions are listed", troubled.len());
        complain("note", format_args!("{text}; --json lists all"));
        troubled.truncate(MAX_LISTED_PARTITIONS);
    }
    let rows = troubled.into_iter().map(|(troubles, name, info)| {
        let troubles = troubles.into_iter().map(|trouble| match trouble {
            Trouble::Offline => "offline",
            Trouble::UnderReplicated => "under-replicated",
            Trouble::Moving => "moving",
        });
        let target = survey.moving.get(name).map(|it| &it.target);
        let [replicas, in_sync, target] =
            [json!(info.replicas), json!(info.in_sync), json!(target)];
        let (topic, number) = (json!(name.topic()), json!(name.partition()));
        [topic, number, troubles.collect(), json!(info.leader), replicas, in_sync, target]
    });
    let columns = ["topic", "partition", "troubles", "leader", "replicas", "in_sync", "target"];
    let nodes = status.nodes(&survey.sizes(admin).await);
    Ok(Report::Description(facts, vec![("nodes", nodes), ("troubled", Table::new(columns, rows))]))
}

pub async fn safe_to_stop(admin: &Admin, remote: &Remote, node: i32) -> Result<(), Failure> {
    let status = Status::take(admin).await?;
    status.survey.node(node)?;
    let why_not = status.why_needed(node);
    let facts = vec![
        ("node", json!(node)),
        ("safe_to_stop", json!(why_not.is_none())),
        ("why_not", json!(why_not)),
    ];
    let printed = remote.print(Report::Description(facts, Vec::new()));
    // A closed pipe must not turn a no into a success.
    if why_not.is_some() { Err(Failure::Reported) } else { printed }
}

impl Status {
    async fn take(admin: &Admin) -> Result<Status, Failure> {
        let answer = timeout(DETAIL_PATIENCE, admin.describe_quorum()).await;
        let quorum = answer.ok().and_then(|it| it.map_err(|error| complain("warning", error)).ok());
        if quorum.is_none() {
            complain("warning", "no controller answers, so what is shown may be out of date");
        }
        let survey = Survey::take(admin).await?;
        Ok(Status { image: survey.image(&Targets::new()), survey, quorum })
    }

    /// The worst first.
    fn troubles(&self, name: &TopicPartition, info: &PartitionInfo) -> Vec<Trouble> {
        let moving = self.survey.moving.get(name);
        let adding = moving.map_or(&[][..], |it| &it.adding);
        let all = [
            (Trouble::Offline, info.leader.is_none()),
            (
                Trouble::UnderReplicated,
                info.leader.is_some() && is_under_replicated(&info.replicas, &info.in_sync, adding),
            ),
            (Trouble::Moving, moving.is_some()),
        ];
        all.into_iter().filter_map(|(trouble, holds)| holds.then_some(trouble)).collect()
    }

    fn nodes(&self, sizes: &Sizes) -> Table {
        let rows = self.survey.nodes.iter().map(|node| -> [Value; 11] {
            let (id, why_not) = (node.info.id, self.why_needed(node.info.id));
            let members = self.quorum.iter().flat_map(|quorum| &quorum.members);
            let member = members.filter(|it| it.id == id).max_by_key(|it| it.votes);
            let is_controller = self.quorum.as_ref().is_some_and(|it| it.controller == id);
            let role = member.map(|member| match member.votes {
                true if is_controller => "controller",
                true => "voter",
                false => "observer",
            });
            let state = match (node.running, node.cordoned) {
                (true, false) => "running",
                (true, true) => "leaving",
                (false, _) => "down",
            };
            let held = self.image.partitions_on(NodeId(id));
            [
                json!(id),
                json!(format!("{}:{}", node.info.host, node.info.port)),
                json!(node.info.rack),
                json!(state),
                json!(role),
                json!(member.map(|member| member.lag)),
                json!(self.image.replica_count(NodeId(id))),
                json!(held.filter(|(_, it)| it.leader == Some(NodeId(id))).count()),
                json!(sizes.get(&id).map(|sizes| sizes.values().sum::<u64>())),
                json!(why_not.is_none()),
                json!(why_not),
            ]
        });
        let columns = [
            "node",
            "address",
            "rack",
            "state",
            "role",
            "lag",
            "replicas",
            "leaders",
            "bytes",
            "safe_to_stop",
            "why_not",
        ];
        Table::new(columns, rows)
    }

    fn why_needed(&self, node: i32) -> Option<String> {
        let needy = partitions_that_need(&self.image, NodeId(node));
        let partitions = mention(needy.map(|id| name_of(&self.image, id)))
            .map(|which| format!("{which} would have too few replicas in sync"));
        let reasons = Vec::from_iter(partitions.into_iter().chain(self.why_quorum_needs(node)));
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    fn why_quorum_needs(&self, node: i32) -> Option<String> {
        let Some(quorum) = &self.quorum else {
            return Some("no controller answers".to_owned());
        };
        // A voter of Kafka's need not be a broker. One with a twin has lost its disk.
        let has_twin = |id| quorum.members.iter().any(|it| it.id == id && !it.votes);
        let runs = |it: &QuorumMember| match self.survey.node(it.id) {
            Ok(broker) => broker.running && !has_twin(it.id),
            Err(_) => is_heard(it),
        };
        let all = voters(quorum);
        let left = quorum.members.iter().filter(|it| it.votes && it.id != node && runs(it)).count();
        (all.contains(&node) && 2 * left <= all.len())
            .then(|| format!("{left} of {} voters would be no majority", all.len()))
    }
}
