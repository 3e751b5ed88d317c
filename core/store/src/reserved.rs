//! The collections that rosterd keeps for its own use. Callers neither see nor write them.

/// The marks of counter journals.
pub const MARKS: &str = ".rosterd";
/// The rows of the history.
pub const HISTORY: &str = rosterd_history::row::COLLECTION;
/// The entries of the indexes.
pub const INDEX: &str = ".rosterd-index";
/// What `apply` remembers of each source.
pub const SOURCES: &str = ".rosterd-sources";
/// The marks of identities that have been used, and the guards of domains' limits.
pub const ACCOUNTS: &str = ".rosterd-accounts";
/// How the name of each collection of expiring records begins.
pub const EXPIRING_PREFIX: &str = ".rosterd-expiring-";

/// Whether a collection is one of these.
pub fn contains(collection: &str) -> bool {
    collection.starts_with(MARKS)
        && ([MARKS, HISTORY, INDEX, SOURCES, ACCOUNTS].contains(&collection)
            || is_expiring(collection))
}

/// Whether a collection holds expiring records.
pub fn is_expiring(collection: &str) -> bool {
    collection.starts_with(EXPIRING_PREFIX)
}
