//! Keeping `last_login`, and the last use of each app password and token. A login only leaves a note, and a thread of its own writes the notes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use rosterd_plugin::{Key, Node, Path, Result, Write};
use rosterd_stage::{Limits, Stage};
use rosterd_store::{Actor, Store};

use crate::USERS;

pub const FIELD: &str = "last_login";
/// Each field is written at most once in this many seconds.
const PRECISION: i64 = 3600;
/// Notes are gathered for this long, so that many share a commit.
const GATHER: Duration = Duration::from_millis(250);
/// Beyond this many notes a login leaves none. Its user's next login will.
const MAX_NOTES: usize = 100_000;
/// The users in one commit. Few enough that other writes do not wait long behind it.
const USERS_PER_COMMIT: usize = 256;

const LIMITS: Limits = Limits { queue: 16, burst: 16, batch: 16, threads: (1, 1), gather: None };

/// Where `last_login` is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastLogin {
    /// In any store but a file that people edit.
    UnlessInFile,
    /// In any store.
    Always,
    /// Nowhere.
    Never,
}

struct Note {
    user: Key,
    time: i64,
    /// What the field held. If another server has written it since, that stands.
    old: Option<Node>,
}

pub struct LastLogins {
    notes: Arc<Notes>,
    stage: Stage<()>,
}

struct Notes {
    store: Store,
    setting: LastLogin,
    is_off: AtomicBool,
    by_field: Mutex<HashMap<Path, Note>>,
}

impl LastLogins {
    pub fn new(store: &Store, setting: LastLogin) -> Self {
        let notes = Arc::new(Notes {
            store: store.with_actor(Actor::NOBODY),
            setting,
            is_off: AtomicBool::new(setting == LastLogin::Never),
            by_field: Mutex::default(),
        });
        let stage_notes = Arc::clone(&notes);
        let stage = Stage::new("last login", LIMITS, move |_: Vec<()>| {
            std::thread::sleep(GATHER);
            if let Err(error) = stage_notes.write() {
                log::debug!("{FIELD} is not written: {error}");
            }
        });
        Self { notes, stage }
    }

    /// Notes that the field which `names` lead to is to hold the time now. `account` is the user's record
    /// as the login read it.
    pub fn note(&self, user: &Key, account: &Node, names: &[&str]) {
        if self.notes.is_off.load(Ordering::Relaxed) {
            return;
        }
        let time = Timestamp::now().as_second();
        let stored = account.get(names);
        let last = stored.and_then(|stored| rosterd_check::parse_date(stored.text()?).ok());
        if last.is_some_and(|last| (time - last.as_second()).abs() < PRECISION) {
            return;
        }
        let Ok(field) = Path::new([USERS, user.name()].iter().chain(names)) else { return };
        let mut by_field = self.notes.by_field.lock();
        let is_first = by_field.is_empty();
        if by_field.len() < MAX_NOTES && !by_field.contains_key(&field) {
            by_field.insert(field, Note { user: user.clone(), time, old: stored.cloned() });
        }
        if is_first && self.stage.submit((), 1).is_err() {
            by_field.clear();
        }
    }

    /// Writes the notes that are left. Blocks.
    pub fn close(&self) {
        self.stage.close();
    }
}

impl Notes {
    fn write(&self) -> Result<()> {
        let notes = std::mem::take(&mut *self.by_field.lock());
        if self.setting == LastLogin::UnlessInFile && self.store.rewrites_store(USERS)? {
            self.is_off.store(true, Ordering::Relaxed);
            return Ok(());
        }
        let mut writes = Vec::new();
        for (field, Note { user, time, old }) in notes {
            let condition = match old {
                Some(old) => Write::new().if_node(field.clone(), old),
                // A user who was deleted meanwhile must not come back.
                None => Write::new().if_present(user.path()).if_absent(field.clone()),
            };
            writes.push(condition.replace(field, time.into()));
        }
        for writes in writes.chunks(USERS_PER_COMMIT) {
            let outcomes = pollster::block_on(self.store.write_all(writes.to_vec()));
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        }
        Ok(())
    }
}
