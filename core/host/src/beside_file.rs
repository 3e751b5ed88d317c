//! Where the expiring records are kept when the users are in a file that people edit.
//!
//! They are in a second file of the same format, so they are locked and shared between servers as the
//! users are. It lies beside the users' file. If that folder cannot be written it lies in `state_dir`,
//! and once it is there, commands with the same configuration look there too.

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use rosterd_plugin::{Error, Result};
use rustix::fs::{Access, access};

/// The file for the expiring records. It need not exist yet, but its folder does.
pub fn choose(users_file: &Path, state_dir: &Path) -> Result<PathBuf> {
    // A folder that is not mounted yet must not pass for one that cannot be written.
    users_file.metadata().map_err(|error| Error::unavailable(error).at(users_file.display()))?;
    let users_file = std::path::absolute(users_file)?;
    let beside = users_file.with_added_extension("expiring");
    let in_state_dir = std::path::absolute(state_dir)?.join(beside.file_name().unwrap_or_default());
    if in_state_dir.exists() {
        return Ok(in_state_dir);
    }
    let can_write = |path: &Path| access(path, Access::READ_OK | Access::WRITE_OK).is_ok();
    if users_file.parent().is_some_and(can_write) && (!beside.exists() || can_write(&beside)) {
        return Ok(beside);
    }
    let created = DirBuilder::new().recursive(true).mode(0o700).create(state_dir);
    created.map_err(|error| Error::unavailable(error).at(state_dir.display()))?;
    Ok(in_state_dir)
}
