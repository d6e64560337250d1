//! What goes wrong. Every fault ends by itself, within [`LONGEST_FAULT_MS`].

use std::rc::Rc;
use std::time::Duration;

use corelog_coordination::control::Control;
use corelog_wire::NodeId;
use tracing::info;

use super::plan::ms;
use super::world::{Cut, Directory, Plane, World};
use crate::Scheduler;
use crate::simulation::disk::SimulatedDisk;

pub const LONGEST_FAULT_MS: usize = 2000;

impl World {
    pub async fn inject_faults(self: &Rc<Self>) {
        let (executor, mut may_wipe) = (&self.executor, true);
        loop {
            // Faults that come close together find the narrow windows.
            let pause_ms = self.plan.fault_pause_ms;
            self.pause_up_to_ms(executor.pick(&[30, pause_ms, pause_ms])).await;
            let length = ms(executor.below(executor.pick(&[30, 600, LONGEST_FAULT_MS])));
            match self.bad_node.get().filter(|_| executor.one_in(2)) {
                Some(node) if may_wipe && executor.one_in(10) => {
                    may_wipe = false;
                    self.wipe(node, length);
                }
                Some(node) => {
                    if executor.one_in(3) {
                        self.crash(node, length);
                    }
                    self.damage(node);
                }
                None => self.inject_fault(self.victim(), length),
            }
        }
    }

    fn inject_fault(self: &Rc<Self>, node: NodeId, length: Duration) {
        let (executor, process) = (&self.executor, self.node(node).process());
        match (executor.below(20), process) {
            (0..4, _) => self.crash(node, length),
            (4, _) => {
                self.count("crashes of all");
                self.nodes.iter().for_each(|node| self.crash(node.id, length));
            }
            (5..9, _) => self.cut(node, length),
            (9..12, _) => {
                let chances = executor.pick(&[3, 30, 200]);
                info!("FAULT: one in {chances} of n{node}'s I/Os fail for {length:?}");
                self.node(node).disk().eio_one_in.set(chances);
                self.mend_disk_after(node, length, |disk| disk.eio_one_in.set(0));
            }
            (12..14, _) => {
                let free = executor.pick(&[0, 0, 100 << 10]);
                info!("FAULT: n{node}'s disk has {free} bytes free for {length:?}");
                self.count("full disks");
                self.node(node).disk().leave_free(Some(free));
                self.mend_disk_after(node, length, |disk| disk.leave_free(None));
            }
            (14..16, Some(process)) => {
                info!("FAULT: n{node} is paused for {length:?}");
                self.count("pauses");
                process.threads().for_each(|thread| thread.pause(length));
            }
            (16, Some(process)) => {
                let shard = executor.below(process.config.shards);
                info!("FAULT: n{node}.{shard} is paused for {length:?}");
                process.shard_threads[shard].pause(length);
            }
            (17, Some(process)) => {
                info!("FAULT: the links to n{node} are reset");
                process.reset_links.notify_waiters();
            }
            (_, Some(process)) if process.lease.get() > Duration::ZERO => {
                info!("FAULT: n{node} is asked to stop");
                process.is_stopping.set(true);
                process.tell(Control::stop);
            }
            _ => {}
        }
    }

    /// Leaders more often than their share.
    fn victim(&self) -> NodeId {
        let leader = self.any_partition().and_then(|id| self.image().partition(id)?.leader);
        leader.filter(|_| self.executor.one_in(2)).unwrap_or_else(|| self.any_node())
    }

    pub fn crash(&self, node: NodeId, length: Duration) {
        let Some(process) = self.node(node).process() else { return };
        process.end(length);
        if self.executor.one_in(3) {
            info!("FAULT: n{node} is killed for {length:?}");
            self.count("kills");
        } else {
            info!("FAULT: n{node} has no power for {length:?}");
            self.count("power cuts");
            process.directory.disk.cut_power();
        }
    }

    fn cut(&self, node: NodeId, length: Duration) {
        let (executor, until) = (&self.executor, self.now() + length);
        let planes: &[Plane] =
            executor.pick(&[&[Plane::Control, Plane::Data][..], &[Plane::Control], &[Plane::Data]]);
        let (outward, inward) = executor.pick(&[(true, true), (true, false), (false, true)]);
        let only = executor.one_in(3).then(|| self.any_node());
        info!("FAULT: n{node}'s {planes:?} to {only:?} is cut for {length:?}: {outward}, {inward}");
        self.count("cuts");
        for other in self.nodes.iter().map(|it| it.id).filter(|&it| only.is_none_or(|o| o == it)) {
            let ways = [outward.then_some((node, other)), inward.then_some((other, node))];
            for (from, to) in ways.into_iter().flatten() {
                let cuts = planes.iter().map(|&plane| Cut { from, to, plane, until });
                self.cuts.borrow_mut().extend(cuts);
            }
        }
    }

    fn mend_disk_after(self: &Rc<Self>, node: NodeId, length: Duration, mend: fn(&SimulatedDisk)) {
        let (world, disk) = (self.clone(), self.node(node).disk());
        let failed = disk.eio_count.get();
        self.executor.start(async move {
            world.executor.sleep(length).await;
            mend(&disk);
            (failed..disk.eio_count.get()).for_each(|_| world.count("EIO"));
        });
    }

    fn wipe(&self, node: NodeId, length: Duration) {
        self.crash(node, length);
        info!("FAULT: n{node} is wiped");
        self.count("wiped disks");
        self.node(node).directory.replace(Directory::empty(&self.executor));
    }

    /// Flips a bit of one file, cuts it short or removes it.
    fn damage(&self, node: NodeId) {
        let (executor, disk) = (&self.executor, self.node(node).disk());
        let kind = executor.pick(&["journal", "log", "log", "log", "log", "checkpoint", "index"]);
        let mut files = disk.files();
        files.retain(|(path, file)| {
            let is_live = path.starts_with("/topics") || path.starts_with("/journals");
            is_live
                && path.extension().is_some_and(|it| it == kind)
                && !file.borrow().bytes.is_empty()
        });
        if files.is_empty() {
            return;
        }
        let (path, file) = executor.pick(&files);
        let mut places = (0..200).map(|_| executor.below(file.borrow().bytes.len()));
        // Damage to a journal's last write cannot be told from a torn one.
        let can_tell = |&at: &usize| {
            let file = file.borrow();
            let is_last = file.last_write.contains(&at) || file.is_unsynced(at);
            file.bytes[at] != 0 && !(kind == "journal" && is_last)
        };
        let Some(at) = places.find(can_tell) else { return };
        self.count("damaged files");
        match executor.below(4) {
            0 => {
                info!("FAULT: n{node} loses {}", path.display());
                disk.erase(&path);
            }
            1 => {
                info!("FAULT: n{node}'s {} is cut at byte {at}", path.display());
                file.borrow_mut().bytes.truncate(at);
            }
            _ => {
                info!("FAULT: n{node}'s {} has a bit flipped in byte {at}", path.display());
                file.borrow_mut().bytes[at] ^= 1 << executor.below(8);
            }
        }
    }
}
