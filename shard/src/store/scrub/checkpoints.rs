//! Checks a partition's checkpoints and the partial last block of which they hold a copy. Memory
//! has all that they say, so they are simply written again.

use std::rc::Rc;

use tracing::warn;

use crate::StorageError;
use crate::log::checkpoint::{self, Copies};
use crate::log::files::{GiveUp, PartitionFiles};
use crate::recovery::roster;
use crate::store::manifest::FileUse;
use crate::store::{PartitionRef, Store};

impl Store {
    pub(super) async fn check_checkpoints(
        self: &Rc<Self>,
        shared: &PartitionRef,
    ) -> Result<(), StorageError> {
        let _files = FileUse::new(self, shared);
        let Some(_manifest) = self.lock_manifest(shared).await else { return Ok(()) };
        let (volume, id, on_disk) = (&*self.volume, shared.borrow().id, shared.borrow().on_disk);
        // The journal still has every entry, and the first whole checkpoint is yet to come.
        if on_disk.sequence <= 1 {
            return Ok(());
        }
        roster::enrol(volume, &volume.enrolled(id)).await?;
        let files = PartitionFiles { volume, id, on_disk, when_full: Box::new(GiveUp) };
        let checked = match checkpoint::read(volume, id).await? {
            Copies::Equal(found) if found.sequence == on_disk.sequence => {
                found.check_last_block(volume).await
            }
            Copies::OneGood { good, other } if good.sequence == on_disk.sequence => {
                files.write_copy(other, &good).await?;
                let path = volume.checkpoint(id, other);
                warn!("{} was damaged or missing, and is restored from its twin", path.display());
                good.check_last_block(volume).await
            }
            _ => {
                for copy in 0..2 {
                    let created = files.create(&volume.checkpoint(id, copy)).await;
                    created.inspect_err(|error| self.fail(shared, error))?;
                }
                Err(StorageError::damaged(&volume.checkpoint(id, 0), 0, "neither copy is current"))
            }
        };
        match checked {
            Err(damage) if damage.is_damage() => {
                warn!("{damage}; it is written again from memory");
                let mut partition = shared.borrow_mut();
                partition.checkpoint_wanted = true;
                self.schedule_writer(shared, &mut partition);
                Ok(())
            }
            checked => checked,
        }
    }
}
