//! `sendlimit`, an example of a feature: a Postfix policy service that gives each user a number of
//! recipients a day. It keeps fields of its own, and never learns where they are stored:
//!
//! | Path | Holds |
//! |---|---|
//! | `/config/sendlimit/daily` | the limit for everyone |
//! | `/groups/<name>/sendlimit/daily`, `/users/<name>/sendlimit/daily` | a limit of their own |
//! | `/users/<name>/stats/sendlimit/<day>` | the recipients on that day since 1970 |
//! | `/groups/<name>/stats/sendlimit/<day>` | the same, for a user's first group |
#![forbid(unsafe_code)]

use std::time::SystemTime;

use rosterd_plugin::{
    Error, Host, Path, Protocol, Result,
    protocol::{Flow, Frame, Listener, NoSettings},
};
use serde::Deserialize;

rosterd_plugin::export_protocol!(sendlimit, SendLimit);

struct SendLimit(Host);

#[derive(Default, Deserialize)]
struct Limit {
    daily: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Profile {
    sendlimit: Limit,
    groups: Vec<String>,
}

impl SendLimit {
    /// Counts one recipient, and says whether that is within the limit.
    async fn count(&self, user: &str) -> Result<bool> {
        let Some(profile) = self.0.profile(user, &["sendlimit", "groups"]).await?.found() else {
            return Ok(true);
        };
        let Profile { sendlimit, groups } = profile.decode().map_err(Error::invalid)?;
        let limit = sendlimit.daily.or(self.0.settings::<Limit>().await?.daily);
        let day =
            (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 86_400).to_string();
        let counter = |collection, name| Path::new([collection, name, "stats", "sendlimit", &day]);
        if let Some(group) = groups.first() {
            _ = self.0.add(counter("groups", group)?, 1).await?;
        }
        let sent = self.0.add(counter("users", user)?, 1).await?.found();
        Ok(limit.is_none() || sent <= limit)
    }
}

impl Protocol for SendLimit {
    type Settings = NoSettings;
    /// The user that the lines so far have named.
    type Connection = String;

    fn start(host: Host, _: NoSettings, _: &Listener) -> Result<Self> {
        Ok(Self(host))
    }

    fn frame(&self, _: &mut String, input: &[u8]) -> Frame {
        Frame::line(input)
    }

    /// Postfix sends `name=value` lines, and then an empty one.
    async fn answer(&self, user: &mut String, line: &[u8], out: &mut Vec<u8>) -> Flow {
        if let Some(name) = line.strip_prefix(b"sasl_username=") {
            *user = String::from_utf8_lossy(name).trim_end().into();
        } else if line == b"\n" {
            out.extend(match self.count(&std::mem::take(user)).await {
                Ok(true) => &b"action=DUNNO\n\n"[..],
                Ok(false) => b"action=DEFER the daily limit is reached\n\n",
                Err(_) => b"action=DEFER try later\n\n",
            });
        }
        Flow::Continue
    }
}
