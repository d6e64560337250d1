//! Checks the items that are one value in a file of the kernel, for each CPU or disk that they name.

use super::Host;
use super::finding::Finding;
use super::profile::Item;
use super::tree::{Unread, if_present};

/// Judges one knob. `better` returns the value to write, or `None` if the one found will do.
pub fn check(
    host: &Host,
    item: &Item,
    path: &str,
    better: impl FnOnce(&str) -> Result<Option<String>, Unread>,
) -> Finding {
    let judged = host.tree.value(path).and_then(|found| {
        let better = better(&found)?;
        Ok(item.judge(better.is_none(), found, better.unwrap_or_default()))
    });
    judged.unwrap_or_else(Finding::from).about(path)
}

pub fn one_of(host: &Host, item: &Item, values: &[String]) -> Result<Vec<Finding>, Unread> {
    let better = |found: &str| Ok(values.iter().all(|v| v != found).then(|| values[0].clone()));
    Ok(paths(host, item)?.iter().map(|path| check(host, item, path, better)).collect())
}

/// Wants `bound` as the last number of each knob, unless the one that is there `will_do`.
pub fn bounded(
    host: &Host,
    item: &Item,
    bound: u64,
    will_do: impl Fn(u64) -> bool,
) -> Result<Vec<Finding>, Unread> {
    let each = |path: &String| {
        check(host, item, path, |found| {
            let (kept, last) = found.split_at(found.rfind(' ').map_or(0, |space| space + 1));
            let last = last.parse().map_err(|_| Unread::garbled(path))?;
            Ok((!will_do(last)).then(|| format!("{kept}{bound}")))
        })
    };
    Ok(paths(host, item)?.iter().map(each).collect())
}

/// Wants each idle state of the shards' CPUs disabled that takes longer to leave.
pub fn idle_states(host: &Host, item: &Item, within_us: u64) -> Result<Vec<Finding>, Unread> {
    let mut findings = Vec::new();
    for path in paths(host, item)? {
        let (states, _) = path.split_once("/state{state}").expect("the item names idle states");
        for name in if_present(host.tree.names(states))?.unwrap_or_default() {
            let Some(state) = name.strip_prefix("state") else { continue };
            let exit_us = host.tree.number(&format!("{states}/{name}/latency"))?;
            findings.push(check(host, item, &path.replace("{state}", state), |disabled| {
                Ok((exit_us > within_us as i64 && disabled == "0").then(|| "1".to_owned()))
            }));
        }
    }
    some_or_absent(findings, "idle state that Linux controls")
}

pub fn some_or_absent<T>(things: Vec<T>, what: &str) -> Result<Vec<T>, Unread> {
    if things.is_empty() { Err(Unread::Absent(what.to_owned())) } else { Ok(things) }
}

fn paths(host: &Host, item: &Item) -> Result<Vec<String>, Unread> {
    let path = &item.path;
    if path.contains("{cpu}") {
        Ok(host.cpus.iter().map(|cpu| path.replace("{cpu}", &cpu.to_string())).collect())
    } else if path.contains("{disk}") {
        let mut paths = Vec::new();
        for disk in &host.devices()?.disks {
            if !disk.spins(host.tree)? {
                paths.push(path.replace("{disk}", &disk.name));
            }
        }
        some_or_absent(paths, "SSD or virtual disk")
    } else {
        Ok(vec![path.clone()])
    }
}
