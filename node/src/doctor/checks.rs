//! Checks one item of a profile against a host, and changes nothing.

use super::Host;
use super::finding::{Finding, Status};
use super::measure::{Figures, Unmeasured};
use super::profile::{Feature, Item, Share, Want};
use super::tree::{Unread, if_present, ranges};
use super::{knobs, network};
use crate::host::probe_io_uring;

const LIMITS: &str = "/proc/self/limits";

/// At least one finding.
pub fn check(host: &Host, item: &Item, disk: &Result<Figures, Unmeasured>) -> Vec<Finding> {
    let applies = item.only_with.map_or(Ok(()), |feature| has(host, feature));
    applies.and_then(|()| findings(host, item, disk)).unwrap_or_else(|unread| vec![unread.into()])
}

fn has(host: &Host, feature: Feature) -> Result<(), Unread> {
    let (is_there, name) = match feature {
        Feature::Numa => {
            (host.tree.list("/sys/devices/system/node/online")?.len() > 1, "second NUMA node")
        }
        Feature::Nvme => {
            (host.devices()?.disks.iter().any(|disk| disk.name.starts_with("nvme")), "NVMe disk")
        }
        Feature::Swap => (host.tree.text("/proc/swaps")?.lines().count() > 1, "swap"),
        Feature::Xfs => (host.mount()?.kind == "xfs", "XFS here"),
    };
    if is_there { Ok(()) } else { Err(Unread::Absent(name.to_owned())) }
}

fn findings(
    host: &Host,
    item: &Item,
    disk: &Result<Figures, Unmeasured>,
) -> Result<Vec<Finding>, Unread> {
    let figures = || disk.as_ref().map_err(|_| Unread::Failed("not measured".to_owned()));
    let finding = match item.want {
        Want::OneOf(ref values) => return knobs::one_of(host, item, values),
        Want::AtLeast { base, per_shard, unlimited } => {
            let least = base + per_shard * host.shards as u64;
            return knobs::bounded(host, item, least, |n| n >= least || Some(n) == unlimited);
        }
        Want::AtMost(most) => return knobs::bounded(host, item, most, |n| n <= most),
        Want::WakeWithinUs(within_us) => return knobs::idle_states(host, item, within_us),
        Want::SpreadOver(cpus) => return network::interrupts(host, item, cpus),
        Want::OwnSendQueues => return network::send_queues(host, item),
        Want::WriteCache => return write_caches(host),
        Want::IoUring => match probe_io_uring() {
            Ok(()) => Finding::new(Status::Ok, "allowed"),
            Err(error) => item.judge(false, error, "allowed"),
        },
        Want::DirectIo => match disk {
            Err(Unmeasured::NoDirectIo) => item.judge(false, "refused", "supported"),
            _ => figures().map(|_| Finding::new(Status::Ok, "supported"))?,
        },
        Want::HardLimit { ref of, base, per_shard } => {
            hard_limit(host, item, of, base + per_shard * host.shards as u64)?
        }
        Want::NotRunning(ref program) => match is_running(host, program)? {
            true => item.judge(false, "running", "not running"),
            false => Finding::new(Status::Ok, "not running"),
        },
        Want::NearDisk(share) => near_disk(host, item, share)?,
        Want::FileSystem(ref kinds) => {
            let mount = host.mount()?;
            let is_met = kinds.contains(&mount.kind);
            item.judge(is_met, &mount.kind, kinds.join(" or ")).about(&mount.point)
        }
        Want::MountedWith(ref option) => {
            let mount = host.mount()?;
            let is_met = mount.options.contains(option);
            let found = if is_met { option.clone() } else { format!("no {option}") };
            item.judge(is_met, found, option).about(&mount.point)
        }
        Want::MountedWithout(ref options) => {
            let mount = host.mount()?;
            let finding = match mount.options.iter().find(|option| options.contains(option)) {
                Some(option) => item.judge(false, option, format!("no {option}")),
                None => Finding::new(Status::Ok, format!("no {}", options[0])),
            };
            finding.about(&mount.point)
        }
        Want::SyncP99AtMostUs(most) => {
            let p99 = figures()?.sync_p99_us;
            item.judge(p99 <= most, format!("p99 {p99} µs"), format!("at most {most} µs"))
        }
        Want::CachedSyncP50AtLeastUs(least) => {
            let p50 = figures()?.sync_p50_us;
            if !has_volatile_cache(host)? {
                return Err(Unread::Absent("volatile cache".to_owned()));
            }
            item.judge(p50 >= least, format!("p50 {p50} µs"), format!("at least {least} µs"))
        }
    };
    Ok(vec![finding])
}

fn hard_limit(host: &Host, item: &Item, row: &str, least: u64) -> Result<Finding, Unread> {
    let limits = host.tree.text(LIMITS)?;
    let hard = limits.lines().find_map(|line| line.strip_prefix(row)?.split_whitespace().nth(1));
    let hard = hard.ok_or_else(|| Unread::garbled(LIMITS))?;
    let is_met = hard == "unlimited" || hard.parse().is_ok_and(|hard: u64| hard >= least);
    Ok(item.judge(is_met, hard, least))
}

fn is_running(host: &Host, program: &str) -> Result<bool, Unread> {
    // Under `hidepid` an ordinary user sees no process of root's, not even the first.
    if host.tree.value("/proc/1/comm").is_err() {
        return Err(Unread::Failed("cannot see the processes of other users".to_owned()));
    }
    let is_it = |pid: &String| {
        pid.parse::<u32>().is_ok()
            && host.tree.value(&format!("/proc/{pid}/comm")).is_ok_and(|name| name == program)
    };
    Ok(host.tree.names("/proc")?.iter().any(is_it))
}

fn near_disk(host: &Host, item: &Item, share: Share) -> Result<Finding, Unread> {
    let mut near = Vec::new();
    for disk in &host.devices()?.disks {
        if let Some(node) = host.tree.numa_node(&disk.directory)? {
            near.extend(host.tree.cpus_of(node)?);
        }
    }
    near.sort_unstable();
    near.dedup();
    let near = knobs::some_or_absent(near, "NUMA node that the disk belongs to")?;
    let is_met = match share {
        Share::SomeShards => host.cpus.iter().any(|cpu| near.contains(cpu)),
        Share::AllShards => host.cpus.iter().all(|cpu| near.contains(cpu)),
    };
    Ok(item.judge(is_met, ranges(&host.cpus), format!("among {}", ranges(&near))))
}

fn write_caches(host: &Host) -> Result<Vec<Finding>, Unread> {
    let mut findings = Vec::new();
    for disk in &host.devices()?.disks {
        let mut found = disk.queue(host.tree, "write_cache")?;
        if found == "write back" {
            let fua = if_present(disk.queue(host.tree, "fua"))?;
            found += if fua.as_deref() == Some("1") { " with FUA" } else { " without FUA" };
        }
        findings.push(Finding::new(Status::Info, found).about(&disk.name));
    }
    Ok(findings)
}

fn has_volatile_cache(host: &Host) -> Result<bool, Unread> {
    host.devices()?.disks.iter().try_fold(false, |so_far, disk| {
        Ok(so_far || disk.queue(host.tree, "write_cache")? == "write back")
    })
}
