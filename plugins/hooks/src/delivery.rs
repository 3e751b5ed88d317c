//! Handing each event to one hook, within its limits on time, retries and concurrency.

use std::{cell::Cell, fmt, future::ready, time::Duration};

use futures_util::{StreamExt, stream};
use rosterd_plugin::{Host, Path, Pattern, events::Subscription, json};
use serde_json::Value;

use crate::{kick::Doveadm, post::Endpoint, program::Program, suspensions};

/// The wait before the first retry. It doubles up to [`LONGEST_WAIT`].
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How long a hook goes on at a stop. It is less than the host allows a job, so that programs are killed
/// before the process ends.
const STOP_LIMIT: Duration = Duration::from_secs(4);
/// The most users that one connection to Dovecot is about.
const KICKS_AT_ONCE: usize = 1000;

pub struct Hook {
    pub event: String,
    pub action: Action,
    /// The hook is only for changes that touch one of these. With none, it is for every event.
    pub paths: Vec<Pattern>,
    pub timeout: Duration,
    pub retries: u32,
    pub concurrency: usize,
}

pub enum Action {
    Run(Program),
    Post(Box<Endpoint>),
    Kick(Doveadm),
}

/// Why one attempt failed.
pub struct Failure {
    pub reason: String,
    /// Whether another attempt would fail alike.
    pub is_final: bool,
}

impl Failure {
    pub fn temporary(reason: impl fmt::Display) -> Self {
        Self { reason: reason.to_string(), is_final: false }
    }
}

impl Hook {
    /// Runs until the plugin has stopped and the queued events are delivered, or their time is up.
    pub async fn deliver_all(&self, host: Host, events: Subscription<Value>) {
        let under_way = Cell::new(0);
        let events =
            stream::unfold(events, async |mut events| Some((events.next().await?, events)));
        // A program or a URL gets one event at a time. A kick takes all that are waiting.
        let batch_size = if matches!(self.action, Action::Kick(_)) { KICKS_AT_ONCE } else { 1 };
        let batches = events.filter(|event| ready(self.is_for(event))).ready_chunks(batch_size);
        let delivered = batches.for_each_concurrent(self.concurrency, async |events| {
            under_way.update(|count| count + events.len());
            self.deliver(&events).await;
            under_way.update(|count| count - events.len());
        });
        let out_of_time = async {
            host.stopping().await;
            tokio::time::sleep(STOP_LIMIT).await;
        };
        let kick_suspended_users = async {
            match &self.action {
                Action::Kick(doveadm) => suspensions::watch(host, doveadm, self.timeout).await,
                Action::Run(_) | Action::Post(_) => std::future::pending().await,
            }
        };
        tokio::select! {
            () = delivered => {}
            never = kick_suspended_users => match never {},
            () = out_of_time => {
                log::error!("{self} is stopped, with events under way: {}", under_way.get());
            }
        }
    }

    fn is_for(&self, event: &Value) -> bool {
        if self.paths.is_empty() {
            return true;
        }
        let Some(Ok(changed)) = event["path"].as_str().map(Path::parse) else { return false };
        let side = |name: &str| json::parse(event[name].to_string().as_bytes()).unwrap_or_default();
        let (old, new) = (side("old"), side("new"));
        self.paths.iter().any(|wanted| !wanted.matches_in_change(&changed, [&old, &new]).is_empty())
    }

    /// `events` is never empty.
    async fn deliver(&self, events: &[Value]) {
        let about = match events[0]["user"].as_str().or(events[0]["path"].as_str()) {
            Some(subject) if events.len() > 1 => {
                format!(" for {subject:?} and {} more", events.len() - 1)
            }
            Some(subject) => format!(" for {subject:?}"),
            None => String::new(),
        };
        let mut wait = FIRST_WAIT;
        for retries_left in (0..=self.retries).rev() {
            let Err(Failure { reason, is_final }) = self.attempt(events).await else { return };
            if is_final || retries_left == 0 {
                return log::error!("{self} failed{about}, and gives up: {reason}");
            }
            log::warn!("{self} failed{about}, and tries again in {wait:?}: {reason}");
            tokio::time::sleep(wait).await;
            wait = LONGEST_WAIT.min(wait * 2);
        }
    }

    async fn attempt(&self, events: &[Value]) -> Result<(), Failure> {
        let json = format!("{}\n", events[0]);
        let attempt = async {
            match &self.action {
                Action::Run(program) => program.run(&json).await,
                Action::Post(endpoint) => endpoint.post(&json).await,
                Action::Kick(doveadm) => {
                    let users = events.iter().filter_map(|event| event["user"].as_str());
                    doveadm.kick(&Vec::from_iter(users)).await
                }
            }
        };
        match tokio::time::timeout(self.timeout, attempt).await {
            Ok(result) => result,
            Err(_) => Err(Failure::temporary(format_args!("it took over {:?}", self.timeout))),
        }
    }
}

/// What the log calls the hook. It has no argument, and of a URL only the host and the port.
impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.action {
            Action::Run(program) => {
                write!(f, "the `{}` hook {}", self.event, program.path().display())
            }
            Action::Post(endpoint) => {
                write!(f, "the `{}` hook {}", self.event, endpoint.authority())
            }
            Action::Kick(doveadm) => {
                write!(f, "the `{}` hook {}", self.event, doveadm.socket.display())
            }
        }
    }
}
