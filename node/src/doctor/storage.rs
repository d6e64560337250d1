//! Finds the mount that holds a directory, and the disks under it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::stat::{major, minor};

use super::tree::{Tree, Unread, if_present};
use crate::limits::MAX_DEVICE_LAYERS;

const MOUNTS: &str = "/proc/self/mountinfo";

#[derive(Debug, PartialEq, Eq)]
pub struct Mount {
    pub point: String,
    pub kind: String,
    /// Those of the mount, and those of its file system.
    pub options: Vec<String>,
    /// `MAJOR:MINOR`
    number: String,
    source: String,
}

#[derive(Debug)]
pub struct Devices {
    pub disks: Vec<Disk>,
}

#[derive(Debug)]
pub struct Disk {
    pub name: String,
    /// Its place under `/sys/devices`.
    pub directory: String,
}

impl Mount {
    /// `directory` must exist, and have no link in its path.
    pub fn holding(tree: &Tree, directory: &Path) -> Result<Mount, Unread> {
        let device = directory.metadata().map(|metadata| metadata.dev());
        let number = device.map(|device| format!("{}:{}", major(device), minor(device))).ok();
        let table = tree.text(MOUNTS)?;
        let mounts = table.lines().filter_map(Mount::parse);
        // The number tells a mount from one that it hides. Of equals, the last is on top.
        (mounts.filter(|mount| directory.starts_with(&mount.point)))
            .max_by_key(|mount| (Some(&mount.number) == number.as_ref(), mount.point.len()))
            .ok_or_else(|| Unread::Failed(format!("{MOUNTS} has no mount for the directory")))
    }

    fn parse(line: &str) -> Option<Mount> {
        let (mount, file_system) = line.split_once(" - ")?;
        let [_, _, number, _, point, own, ..] = Vec::from_iter(mount.split(' '))[..] else {
            return None;
        };
        let [kind, source, shared, ..] = Vec::from_iter(file_system.split(' '))[..] else {
            return None;
        };
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        Some(Mount {
            point: escapes.iter().fold(point.to_owned(), |text, (from, to)| text.replace(from, to)),
            kind: kind.to_owned(),
            options: own.split(',').chain(shared.split(',')).map(str::to_owned).collect(),
            number: number.to_owned(),
            source: source.to_owned(),
        })
    }

    pub fn devices(&self, tree: &Tree) -> Result<Devices, Unread> {
        let mut top = if_present(whole_device(tree, &format!("/sys/dev/block/{}", self.number)))?;
        // Btrfs gives its mounts numbers that are no device's.
        if top.is_none() && self.source.starts_with("/dev/") {
            let source = tree.resolve(&self.source).unwrap_or_else(|_| self.source.clone());
            let link = format!("/sys/class/block/{}", last_part(&source));
            top = if_present(whole_device(tree, &link))?;
        }
        let top = top.ok_or_else(|| Unread::Absent(format!("disk under this {}", self.kind)))?;
        let mut devices = Devices { disks: Vec::new() };
        devices.add_disks_under(tree, top, 0)?;
        Ok(devices)
    }
}

impl Devices {
    fn add_disks_under(
        &mut self,
        tree: &Tree,
        directory: String,
        layer: usize,
    ) -> Result<(), Unread> {
        if layer == MAX_DEVICE_LAYERS {
            return Err(Unread::Failed(format!("{directory} is {layer} layers of devices deep")));
        }
        let members = if_present(tree.names(&format!("{directory}/slaves")))?.unwrap_or_default();
        for member in &members {
            let member = whole_device(tree, &format!("{directory}/slaves/{member}"))?;
            self.add_disks_under(tree, member, layer + 1)?;
        }
        if members.is_empty() && self.disks.iter().all(|disk| disk.directory != directory) {
            self.disks.push(Disk { name: last_part(&directory).to_owned(), directory });
        }
        Ok(())
    }
}

impl Disk {
    pub fn queue(&self, tree: &Tree, attribute: &str) -> Result<String, Unread> {
        tree.value(&format!("{}/queue/{attribute}", self.directory))
    }

    /// Virtio and Xen disks claim to rotate, whatever is behind them.
    pub fn spins(&self, tree: &Tree) -> Result<bool, Unread> {
        let is_virtual = self.name.starts_with("vd") || self.name.starts_with("xvd");
        Ok(!is_virtual && self.queue(tree, "rotational")? == "1")
    }
}

/// The directory of the device that `link` leads to, or of the one that it is a partition of.
fn whole_device(tree: &Tree, link: &str) -> Result<String, Unread> {
    let directory = tree.resolve(link)?;
    match if_present(tree.text(&format!("{directory}/partition")))? {
        Some(_) => tree.resolve(&format!("{directory}/..")),
        None => Ok(directory),
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, last)| last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_is_read_past_its_optional_fields_and_escapes() {
        let line = r"9 1 8:1 / /my\040logs\134040 rw,noatime shared:1 master:2 - xfs  rw,discard";
        let mount = Mount::parse(line).unwrap();
        assert_eq!((&*mount.point, &*mount.kind, &*mount.source), (r"/my logs\040", "xfs", ""));
        assert_eq!(mount.options, ["rw", "noatime", "rw", "discard"]);
        assert_eq!(Mount::parse("9 1 8:1 - xfs"), None);
    }
}
