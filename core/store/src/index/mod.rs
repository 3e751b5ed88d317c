//! The indexes: for each term of each record, one entry in a reserved collection.
//!
//! Every commit of this version changes the entries together with their records. But release 0.1.0
//! may write to the same store during an upgrade, and knows no entries. So three rules keep the
//! answers right:
//!
//! 1. An entry is only a hint. The record that it names is read, and must have the term.
//! 2. The store has a **checkpoint**: a state up to which no entry is missing.
//! 3. A commit that keeps the entries up to date shows that, by changing a record in the history or
//!    the index collection. The records that any other commit since the checkpoint wrote are read
//!    as if they had entries.
//!
//! For example, the checkpoint is at revision 10. Revision 11 adds amy to a group, with her entry and
//! a row of history. In revision 12 an old server adds bob to it. A lookup finds amy by her entry, and
//! tries bob because revision 12 does not show the sign. Soon the `keeper` adds bob's entry and moves
//! the checkpoint to 12. If there is no checkpoint, or the changes since it cannot be listed, a
//! lookup reads the whole collection until the keeper has built the entries anew.

pub mod cache;
pub mod checkpoint;
pub mod entry;
pub mod entry_copy;
pub mod keeper;
pub mod lookup;
