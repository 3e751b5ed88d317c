//! File locks below the root, by which servers keep the disk and the store in step.
//!
//! They are taken in one order: the tree, names, users. The kernel frees those of a killed server.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{File, TryLockError},
    time::{Duration, Instant},
};

use rustix::fs::OFlags;

use crate::{
    disk::Folder,
    place::Place,
    refusal::{Refusal, Result},
};

/// Pauses between attempts, for so long that only a frozen server makes it run out.
pub struct Patience(Instant);

impl Patience {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub async fn wait(&self) -> Result<()> {
        let waited = self.0.elapsed();
        if waited > Duration::from_secs(30) {
            return Err(Refusal::Busy);
        }
        tokio::time::sleep((waited / 8).min(Duration::from_millis(20))).await;
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    Shared,
    Alone,
}

/// Takes a lock if that needs no wait.
pub fn try_hold(file: &File, hold: Hold) -> Result<bool> {
    match if hold == Hold::Alone { file.try_lock() } else { file.try_lock_shared() } {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Locks that are held until this is dropped.
pub struct Locks {
    folder: Folder,
    held: BTreeMap<(String, Hold), File>,
}

/// Names share 256 lock files. Every server must pick the same, whatever built it.
fn stripe(name: &str) -> u32 {
    crc32fast::hash(name.as_bytes()) % 256
}

impl Locks {
    /// Holds the tree: alone to move a folder, which renames all that is in it.
    pub async fn tree(root: &Folder, hold: Hold) -> Result<Self> {
        let mut locks =
            Self { folder: root.ensure(&Place::reserved("locks"))?, held: BTreeMap::new() };
        locks.take("tree", hold).await?;
        Ok(locks)
    }

    /// Keeps everyone else from changing what is at `places`.
    pub async fn names(root: &Folder, places: &[&Place]) -> Result<Self> {
        let mut locks = Self::tree(root, Hold::Shared).await?;
        for stripe in BTreeSet::from_iter(places.iter().map(|place| stripe(place.as_str()))) {
            locks.take(&format!("name{stripe}"), Hold::Alone).await?;
        }
        Ok(locks)
    }

    /// Holds a user's files: shared to change one, alone to count them.
    pub async fn user(&mut self, user: &str, hold: Hold) -> Result<()> {
        self.take(&format!("user{}", stripe(user)), hold).await
    }

    async fn take(&mut self, name: &str, hold: Hold) -> Result<()> {
        // A command asks again at each try of its write, and must not open a file for each.
        let lock = (name.to_owned(), hold);
        if self.held.contains_key(&lock) {
            return Ok(());
        }
        let file = self.folder.open(name, OFlags::RDWR | OFlags::CREATE)?;
        let patience = Patience::new();
        while !try_hold(&file, hold)? {
            patience.wait().await?;
        }
        self.held.insert(lock, file);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lock_that_is_asked_for_again_opens_no_other_file() {
        let path = std::env::temp_dir().join(crate::ticket::new_name().unwrap());
        std::fs::create_dir(&path).unwrap();
        let mut locks = Locks::tree(&Folder::root(&path).unwrap(), Hold::Shared).await.unwrap();
        for _ in 0..3 {
            locks.user("amy", Hold::Shared).await.unwrap();
        }
        std::fs::remove_dir_all(&path).unwrap();
        assert_eq!(locks.held.len(), 2);
    }
}
