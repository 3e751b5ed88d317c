//! The names that files and folders may have, below the root of an FTP or SFTP server.

/// How the names of rosterd's own files begin. Clients neither see nor reach them.
pub const RESERVED_FILE_PREFIX: &str = ".rosterd";

/// Whether a file, a folder or a home may have this name.
pub fn is_file_name(name: &str) -> bool {
    let is_forbidden = |character: char| character.is_control() || character == '/';
    !matches!(name, "" | "." | "..")
        && !name.starts_with(RESERVED_FILE_PREFIX)
        && !name.contains(is_forbidden)
}
