//! Checks which CPUs serve the queues of the network cards. What is well placed stays where it is.

use std::collections::BTreeMap;

use super::Host;
use super::finding::Finding;
use super::knobs::{self, some_or_absent};
use super::profile::{InterruptCpus, Item};
use super::tree::{Tree, Unread, if_present};

struct Card {
    name: String,
    /// Its place under `/sys/devices`.
    device: String,
}

/// The interfaces that are up and have hardware. Bonds, bridges and VLANs have none of their own.
fn cards(tree: &Tree) -> Result<Vec<Card>, Unread> {
    let mut cards = Vec::new();
    for name in tree.names("/sys/class/net")? {
        let directory = format!("/sys/class/net/{name}");
        // The bonding driver keeps a plain file among the interfaces.
        if tree.locate(&directory).is_dir()
            && let Some(device) = if_present(tree.resolve(&format!("{directory}/device")))?
            && matches!(&*tree.value(&format!("{directory}/operstate"))?, "up" | "unknown")
        {
            cards.push(Card { name, device });
        }
    }
    some_or_absent(cards, "network card that is up")
}

pub fn interrupts(host: &Host, item: &Item, over: InterruptCpus) -> Result<Vec<Finding>, Unread> {
    let tree = host.tree;
    let spare = Vec::from_iter(host.online.iter().copied().filter(|cpu| !host.cpus.contains(cpu)));
    let allowed = match over {
        InterruptCpus::SpareCpus if !spare.is_empty() => &spare,
        _ => &host.cpus,
    };
    let mut cards = cards(tree)?;
    // The ports of one device share its interrupts.
    cards.sort_by(|a, b| a.device.cmp(&b.device));
    cards.dedup_by(|a, b| a.device == b.device);
    let mut findings = Vec::new();
    for card in cards {
        let mut near =
            tree.numa_node(&card.device)?.map_or(Ok(vec![]), |node| tree.cpus_of(node))?;
        near.retain(|cpu| allowed.contains(cpu));
        let paths = movable_interrupts(tree, item, &card)?;
        let now = Vec::from_iter(paths.iter().map(|path| tree.value(path).ok()?.parse().ok()));
        let places = spread(&now, if near.is_empty() { allowed } else { &near });
        findings.extend(paths.iter().zip(places).map(|(path, cpu)| {
            knobs::check(host, item, path, |found| Ok(Some(cpu.to_string()).filter(|c| c != found)))
        }));
    }
    some_or_absent(findings, "network interrupt that can be moved")
}

fn movable_interrupts(tree: &Tree, item: &Item, card: &Card) -> Result<Vec<String>, Unread> {
    // A virtio card's interrupts belong to the PCI device above it.
    let owner = match card.device.rsplit_once('/') {
        Some((above, name)) if name.starts_with("virtio") => above,
        _ => &card.device,
    };
    let numbers = if_present(tree.names(&format!("{owner}/msi_irqs")))?.unwrap_or_default();
    let paths = numbers.iter().map(|irq| item.path.replace("{irq}", irq));
    // A vector that is not in use has no file, and one that the kernel places has a read-only one.
    let is_movable =
        |path: &String| tree.locate(path).metadata().is_ok_and(|it| !it.permissions().readonly());
    Ok(paths.filter(is_movable).collect())
}

/// One of `cpus` for each interrupt, and no more than its share to any. `now` has the CPU of each
/// interrupt that has just one.
fn spread(now: &[Option<usize>], cpus: &[usize]) -> Vec<usize> {
    let share = now.len().div_ceil(cpus.len());
    let mut loads = BTreeMap::from_iter(cpus.iter().map(|&cpu| (cpu, 0)));
    let kept = Vec::from_iter(now.iter().map(|&cpu| {
        *loads.get_mut(&cpu?).filter(|load| **load < share)? += 1;
        cpu
    }));
    let mut least_loaded = || {
        let (cpu, load) = loads.iter_mut().min_by_key(|(_, load)| **load).expect("there is a CPU");
        *load += 1;
        *cpu
    };
    kept.into_iter().map(|cpu| cpu.unwrap_or_else(&mut least_loaded)).collect()
}

/// Deals the shards' CPUs out to the queues that have none. Many drivers do that themselves.
pub fn send_queues(host: &Host, item: &Item) -> Result<Vec<Finding>, Unread> {
    let mut findings = Vec::new();
    for Card { name, .. } in cards(host.tree)? {
        let names = host.tree.names(&format!("/sys/class/net/{name}/queues"))?;
        let queues = Vec::from_iter(names.iter().filter_map(|name| name.strip_prefix("tx-")));
        if queues.len() < 2 {
            continue;
        }
        for (index, queue) in queues.iter().enumerate().take(host.cpus.len()) {
            let cpus = host.cpus.iter().copied().skip(index).step_by(queues.len());
            let path = item.path.replace("{card}", &name).replace("{queue}", queue);
            findings.push(knobs::check(host, item, &path, |found| {
                Ok(found.chars().all(|digit| "0,".contains(digit)).then(|| mask(cpus)))
            }));
        }
    }
    some_or_absent(findings, "network card with several queues")
}

/// In the kernel's form: words of 32 bits in hexadecimal, the highest first.
fn mask(cpus: impl Iterator<Item = usize>) -> String {
    let mut words = Vec::<u32>::new();
    for cpu in cpus {
        words.resize(words.len().max(cpu / 32 + 1), 0);
        words[cpu / 32] |= 1 << (cpu % 32);
    }
    Vec::from_iter(words.iter().rev().map(|word| format!("{word:08x}"))).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_interrupts_that_are_misplaced_or_crowded_move() {
        let now = [Some(5), Some(5), Some(5), None, Some(9), Some(4)];
        let places = spread(&now, &[4, 5, 6]);
        assert_eq!(places, [5, 5, 6, 4, 6, 4]);
        assert_eq!(spread(&Vec::from_iter(places.iter().copied().map(Some)), &[4, 5, 6]), places);
    }

    #[test]
    fn a_mask_has_a_word_for_every_32_cpus() {
        assert_eq!(mask([0, 31].into_iter()), "80000001");
        assert_eq!(mask([1, 68].into_iter()), "00000010,00000000,00000002");
    }
}
