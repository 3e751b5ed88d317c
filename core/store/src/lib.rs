//! The core of rosterd: mounts, cache, sync between servers, counters and queries.
//!
//! It knows no backend and no protocol. Its futures need no particular runtime.
//!
//! A [`Store`] routes each request to a mount, which is made of the parts below. Each part owns its
//! state, and uses only the parts that stand after it.
//!
//! | Part | Job |
//! |---|---|
//! | `upkeep`, `index` | keep the indexes complete, read them, and prune the history and the expired records |
//! | `adder` | takes an `add` from its caller to the journal |
//! | `writer` | commits all the writes that queued, together with their history, their index entries and the unflushed adds |
//! | `admission` | reads what the limits of domains and the identities of users depend on |
//! | `declared` | adds the operator's fields to the schema that the store was given |
//! | `reader` | gets a record, from the cache if that can be trusted |
//! | `scanner` | runs the reads that bypass the cache |
//! | `follower` | polls for the other servers' changes, and holds the lease |
//! | `mirror` | keeps a copy of a small collection in memory |
//! | `counters` | keeps the adds that are not in the store yet, in memory and in a journal |
//! | `cache` | keeps records, and the names that exist |
//! | `connection` | opens the backend, and calls it |

mod access;
mod actor;
mod adder;
mod admission;
mod api;
mod cache;
mod clock;
mod connection;
mod counters;
mod declared;
mod draft;
mod expiry;
mod feed;
mod field;
mod follower;
mod index;
pub mod matching;
mod mirror;
mod mount;
mod outage;
mod reader;
mod record;
pub mod reserved;
mod revocation;
mod scanner;
mod upkeep;
mod writer;

pub use access::Access;
pub use actor::Actor;
pub use api::{
    Store,
    departed::{DepartedUsers, is_mark_of_used_name},
    expiring::{Expiring, Update},
    history::{History, HistoryWatch},
    lease::Lease,
    mirror::Mirror,
    raw_mount::RawMount,
    read::Freshness,
    references::renamed_reference,
    status::MountStatus,
    undo::UndoSummary,
    watch::Watch,
};
pub use connection::{Connect, NO_STORE, Opened, Signal, is_no_store};
pub use draft::{Overwrite, Records};
pub use expiry::Kept;
pub use index::lookup::Page;
pub use mirror::Mirrored;
pub use mount::MountOptions;
pub use record::parse as parse_record;
