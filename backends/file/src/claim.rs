//! Tells other processes that a file which is missing or empty is no new store.
//!
//! An instance that holds records of a file locks one byte of its folder, chosen by the file's
//! name. Unlike a lock on the file, that outlasts a save which deletes it.

use std::{
    fs::File,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::Path,
};

/// A sign, for as long as it is kept, that this instance holds records from a path.
pub struct Claim {
    _folder: File,
}

impl Claim {
    /// None if the folder cannot be read or locked.
    pub fn new(path: &Path) -> Option<Self> {
        lock(path, libc::F_OFD_SETLK, libc::F_RDLCK).map(|(folder, _)| Self { _folder: folder })
    }

    /// Whether any instance has a claim on `path`.
    pub fn exists(path: &Path) -> bool {
        lock(path, libc::F_OFD_GETLK, libc::F_WRLCK).is_some_and(|(_, kind)| kind != libc::F_UNLCK)
    }
}

/// Runs a lock command on the byte for `path`. Gives the folder, and the kind of lock in the reply.
#[allow(unsafe_code)]
fn lock(path: &Path, command: libc::c_int, kind: libc::c_int) -> Option<(File, libc::c_int)> {
    let folder = File::open(path.parent()?).ok()?;
    // FNV-1a, since every build must choose the same byte.
    let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = path.file_name()?.as_bytes().iter().fold(0x811c_9dc5, mix);
    // SAFETY: a `flock` is all integers, for which zero is valid.
    let mut byte: libc::flock = unsafe { std::mem::zeroed() };
    (byte.l_type, byte.l_start, byte.l_len) = (kind as _, (hash >> 1) as _, 1);
    // SAFETY: the descriptor is open, and these commands touch only the `flock` that they are given.
    let status = unsafe { libc::fcntl(folder.as_raw_fd(), command, &raw mut byte) };
    (status == 0).then_some((folder, byte.l_type.into()))
}
