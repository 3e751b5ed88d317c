//! Long work, which runs on a thread of its own and shows its progress.
//!
//! The progress is also written to an expiring record, since behind a load balancer any server may be
//! asked for it.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use rosterd_plugin::{
    Error, Result,
    admin::{
        Failure, FailureKind,
        server::{Task, TaskKind, TaskState},
    },
};
use rosterd_store::{Expiring, Store};

use crate::{Answer, Import};

const MAX_LINES: usize = 1000;
/// The bytes of a line. All lines together must fit into an expiring record.
const LONGEST_LINE: usize = 400;
const SHARE_EVERY: Duration = Duration::from_millis(500);
/// The record of a task whose server has died is gone after this long.
const SHARED_WHILE_RUNNING: Duration = Duration::from_secs(30);
/// A task is forgotten this long after its end, and with it the file that was uploaded for it.
const KEPT_FOR: Duration = Duration::from_secs(3600);
/// The most tasks that are remembered.
const MAX_KEPT: usize = 16;

/// The step that some work is at.
pub struct Step {
    /// Such as `checking`.
    pub name: String,
    /// How far it has come.
    pub done: u64,
    /// How far it has to go, if that is known.
    pub total: Option<u64>,
}

/// What a task tells those who wait for it. Clones tell of the same task.
#[derive(Clone)]
pub struct Progress(Arc<Mutex<State>>);

struct State {
    task: Task,
    step: Option<Box<dyn Fn() -> Step + Send>>,
    ended: Option<Instant>,
    /// What a preview has read, until it is imported.
    previewed: Option<Arc<Import>>,
}

impl Progress {
    /// Makes `step` the way to find out how far the work has come.
    pub fn follow(&self, step: impl Fn() -> Step + Send + 'static) {
        self.0.lock().step = Some(Box::new(step));
    }

    /// Adds a line that a command would print.
    pub fn add_line(&self, mut line: String) {
        if line.len() > LONGEST_LINE {
            line.truncate(line.floor_char_boundary(LONGEST_LINE));
            line.push('…');
        }
        let task = &mut self.0.lock().task;
        if task.lines.len() < MAX_LINES {
            task.lines.push(line);
        } else {
            task.omitted_lines += 1;
        }
    }

    /// The task as it now stands.
    pub fn task(&self) -> Task {
        let state = self.0.lock();
        match state.step.as_ref().map(|step| step()) {
            Some(Step { name, done, total }) => {
                Task { step: name, done, total, ..state.task.clone() }
            }
            None => state.task.clone(),
        }
    }

    pub(crate) fn keep_for_import(&self, import: Arc<Import>) {
        self.0.lock().previewed = Some(import);
    }

    pub(crate) fn previewed(&self) -> Option<Arc<Import>> {
        self.0.lock().previewed.clone()
    }

    pub(crate) fn forget_previewed(&self) {
        self.0.lock().previewed = None;
    }

    /// Writes the progress for the other servers, and says whether the task is still running.
    pub(crate) async fn share(&self, store: &Store) -> bool {
        let task = self.task();
        let is_running = task.state == TaskState::Running;
        let expires = Timestamp::now() + if is_running { SHARED_WHILE_RUNNING } else { KEPT_FOR };
        if let Err(error) = shared(store).put(&task.id.clone(), task, expires).await {
            log::debug!("only this server knows the progress of a task: {error}");
        }
        is_running
    }

    fn end(&self, result: Result<String>) {
        let mut state = self.0.lock();
        (state.task.state, state.task.summary) = match result {
            Ok(summary) => (TaskState::Done, Some(summary)),
            Err(error) => (TaskState::Failed, Some(error.to_string())),
        };
        state.ended = Some(Instant::now());
    }
}

/// The tasks of all servers, by their ids.
pub fn shared(store: &Store) -> Expiring<Task> {
    store.expiring("tasks")
}

/// One server's tasks. One runs at a time, since each reads or writes much of the store.
#[derive(Default)]
pub struct Tasks(Mutex<Vec<Progress>>);

impl Tasks {
    pub(crate) fn start(
        &self,
        kind: TaskKind,
        store: Store,
        work: impl FnOnce(&Progress) -> Result<String> + Send + 'static,
    ) -> Answer<Progress> {
        self.forget_old();
        let mut tasks = self.0.lock();
        if tasks.iter().any(|task| task.0.lock().ended.is_none()) {
            let message = "a check or an import is running: wait until it has ended";
            return Err(Failure::new(FailureKind::Conflict, message));
        }
        let task = Task {
            id: format!("{:016x}", fastrand::u64(..)),
            kind,
            state: TaskState::Running,
            step: "starting".into(),
            done: 0,
            total: None,
            lines: Vec::new(),
            omitted_lines: 0,
            summary: None,
        };
        let state = State { task, step: None, ended: None, previewed: None };
        let progress = Progress(Arc::new(Mutex::new(state)));
        let own = progress.clone();
        let run = move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(&own)));
            own.end(
                result.unwrap_or_else(|_| Err(Error::unavailable("it failed; the log says why"))),
            );
        };
        thread::Builder::new().name("task".into()).spawn(run).map_err(Error::from)?;
        tasks.push(progress.clone());
        let own = progress.clone();
        let keep_sharing = move || {
            loop {
                thread::sleep(SHARE_EVERY);
                if !pollster::block_on(own.share(&store)) {
                    return;
                }
            }
        };
        thread::Builder::new()
            .name("task progress".into())
            .spawn(keep_sharing)
            .map_err(Error::from)?;
        Ok(progress)
    }

    pub(crate) fn find(&self, id: &str) -> Option<Progress> {
        self.0.lock().iter().find(|task| task.0.lock().task.id == id).cloned()
    }

    /// Frees what the tasks that ended long ago still hold.
    pub fn forget_old(&self) {
        let mut tasks = self.0.lock();
        tasks.retain(|task| task.0.lock().ended.is_none_or(|ended| ended.elapsed() < KEPT_FOR));
        let excess = tasks.len().saturating_sub(MAX_KEPT);
        tasks.drain(..excess);
    }
}
