//! Intents: what keeps the disk and the store in step through a crash or an outage.
//!
//! Every change goes the same way. With its names locked, the server writes what it is about to do
//! into a marker in `.rosterd/intents`, changes the disk and syncs it, commits the record and the
//! counters in one write, and removes the marker. If the sync of a folder fails, the change has still
//! been made, so it is committed before the client gets the error.
//!
//! Suppose that it is killed while amy deletes `/amy/f`. Within a second another server, or the same
//! when it is back, finds the marker unlocked. If the file is still there, nothing has happened and
//! the marker goes. If not, it makes the commit, which does nothing if the record is gone already. A
//! server that cannot reach the store just unlocks its marker, and the same happens later.

use rosterd_plugin::Error;
use serde::{Deserialize, Serialize};

use crate::{
    counters::Progress, disk::Folder, error::Result, identity::Person, marker::Marker,
    path::AreaPath, profile::Ratio,
};

/// The folder of the intents' markers.
pub const INTENTS: &str = "intents";

#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub user: Person,
    pub change: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    /// All of an upload has arrived.
    Upload(Uploaded),
    /// Bytes are being appended in place to a file whose record has this stamp.
    Append {
        so_far: Uploaded,
        stamp: Option<String>,
    },
    /// Credits have been taken for a download.
    Download {
        section: String,
        progress: Progress,
    },
    /// A file of this size, or an empty folder, is removed.
    Delete {
        path: AreaPath,
        size: u64,
    },
    Rename {
        from: AreaPath,
        to: AreaPath,
        inode: u64,
        replaced_size: Option<u64>,
    },
    RenameFolder {
        from: AreaPath,
        to: AreaPath,
        inode: u64,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Uploaded {
    pub path: AreaPath,
    /// The file that is at `path` afterwards.
    pub inode: u64,
    pub size: u64,
    /// The size of the file that was there before, and how many of its bytes are still there.
    pub old_size: Option<u64>,
    pub surviving: u64,
    /// The bytes of the file that the client has sent. Holes and repeated writes earn nothing.
    pub earning: u64,
    pub progress: Progress,
    pub section: String,
    pub ratio: Ratio,
}

/// An intent that is on disk. Dropping it leaves it to whichever server finds it first.
pub struct WrittenIntent {
    pub intent: Intent,
    pub marker: Marker,
}

impl Intent {
    fn to_line(&self) -> Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self).map_err(Error::invalid)?;
        line.push(b'\n');
        Ok(line)
    }
}

impl WrittenIntent {
    pub fn create(root: &Folder, user: &Person, change: Action) -> Result<Self> {
        let intent = Intent { user: user.clone(), change };
        let marker = Marker::create(root, INTENTS, &intent.to_line()?)?;
        Ok(Self { intent, marker })
    }

    pub fn update(&mut self, change: Action) -> Result<()> {
        self.intent.change = change;
        self.marker.write(&self.intent.to_line()?)
    }

    /// Makes the change on disk. If that fails, there is nothing left to finish.
    pub fn carry_out(self, change_disk: impl FnOnce(&Self) -> Result<()>) -> Result<Self> {
        if let Err(error) = change_disk(&self) {
            self.marker.remove()?;
            return Err(error);
        }
        Ok(self)
    }
}
