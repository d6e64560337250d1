//! Checks the journal's labels and length. Memory has all of its entries that are still needed, so
//! a file that is gone or cut is made again, and the entries go to their segments.

use tracing::{error, info, warn};

use crate::StorageError;
use crate::buffer::Buffer;
use crate::disk::Change;
use crate::envelope;
use crate::journal::Label;
use crate::limits::{BLOCK_BYTES, SEAL_AFTER};
use crate::recovery::roster;
use crate::store::Store;

impl Store {
    pub(in crate::store) async fn check_journal(&self) {
        if !self.is_checking_journal.replace(true) {
            if let Err(error) = self.try_check_journal().await {
                warn!("the journal could not be checked or restored: {error}");
            }
            self.is_checking_journal.set(false);
        }
    }

    async fn try_check_journal(&self) -> Result<(), StorageError> {
        let volume = &self.volume;
        let (path, label, file_bytes) = {
            let journal = self.journal.borrow();
            (journal.path.clone(), journal.label, journal.file_bytes())
        };
        roster::enrol(volume, &volume.enrolled_journal(self.config.shard)).await?;
        let files = volume.list(&volume.journals()).await?;
        let is_whole = files.iter().any(|(name, len)| path.ends_with(name) && *len >= file_bytes);
        let mut bad = Vec::new();
        for position in [0, BLOCK_BYTES as u64] {
            match volume.read_stored::<Label>(&path, position).await {
                Ok(found) if found == label => {}
                Err(error) if !error.is_damage() => return Err(error),
                _ => bad.push(position),
            }
        }
        if !is_whole || bad.len() == 2 {
            error!("{} is missing, cut short or wiped, and is made again", path.display());
            self.replace_journal().await?;
            bad = vec![0, BLOCK_BYTES as u64];
        }
        for position in bad {
            volume.write(&path, position, envelope::seal(&label)).await?;
            info!("{}: the label at byte {position} has been written again", path.display());
        }
        Ok(())
    }

    /// Returns once the file is whole but for its labels, and no frame from before is needed. Until
    /// then the lack of labels tells a start that records may be lost.
    async fn replace_journal(&self) -> Result<(), StorageError> {
        let volume = &self.volume;
        let (path, file_bytes) = {
            let journal = self.journal.borrow();
            (journal.path.clone(), journal.file_bytes())
        };
        volume.change(&volume.journals(), Change::CreateDirectory).await?;
        volume.change(&path, Change::CreateFile).await?;
        volume.close_files();
        volume.write(&path, 0, Buffer::zeros(2 * BLOCK_BYTES)).await?;
        volume.change(&path, Change::Allocate(file_bytes)).await?;
        volume.change(volume.root(), Change::SyncAll).await?;
        let head = self.journal.borrow().head.sequence;
        self.start_draining();
        while self.journal.borrow().tail.sequence < head {
            self.seal_wanted.set(true);
            self.wake_commit.notify_one();
            volume.scheduler.sleep(SEAL_AFTER).await;
        }
        Ok(())
    }
}
