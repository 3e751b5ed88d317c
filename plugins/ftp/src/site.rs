//! `SITE MESSAGE`, `SITE CREDITS` and `SITE STATS`.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use jiff::Timestamp;
use libunftp::options::{Reply, ReplyCode, SiteCommandContext, SiteCommandHandler};
use serde::{Deserialize, de::DeserializeOwned};
use unftp_core::auth::DefaultUser;

use crate::{
    account::Account,
    browse,
    connection::{Client, Connection},
    refusal::{Refusal, Result},
    sections::GLOBAL,
    tally::{field, month},
};

#[derive(Clone, Copy, Debug)]
pub enum Command {
    Message,
    Credits,
    Stats,
}

pub const COMMANDS: [(&str, Command); 3] =
    [("MESSAGE", Command::Message), ("CREDITS", Command::Credits), ("STATS", Command::Stats)];

#[async_trait]
impl SiteCommandHandler<Client, DefaultUser> for Command {
    async fn handle(&self, context: &SiteCommandContext<Client, DefaultUser>) -> Reply {
        match self.answer(&context.storage.0, &context.arguments).await {
            Ok(text) => Reply::new_multiline(ReplyCode::CommandOkay, quote(*self, &text)),
            Err(Refusal::Store(_)) => Reply::new(ReplyCode::LocalError, "Try again later"),
            Err(_) => Reply::new(ReplyCode::FileError, "File not found"),
        }
    }
}

impl Command {
    async fn answer(self, connection: &Connection, path: &str) -> Result<String> {
        let (account, place) = connection.locate(path.as_ref())?;
        match self {
            Self::Message => {
                let text = browse::message(account, &place).await?.map(|(text, _)| text);
                Ok(String::from_utf8_lossy(&text.unwrap_or_default()).into())
            }
            Self::Credits => credits(account).await,
            Self::Stats => stats(account).await,
        }
    }
}

/// The lines of a reply. Each line of `text` is indented and has no control character, so that no
/// client can read it as a reply of its own.
fn quote(command: Command, text: &str) -> Vec<String> {
    let line = |line: &str| format!(" {}", line.replace(char::is_control, " "));
    let title = [format!("{command:?}:")];
    title.into_iter().chain(text.lines().map(line)).chain(["End".into()]).collect()
}

async fn own<T: DeserializeOwned>(account: &Account, name: &str) -> Result<BTreeMap<String, T>> {
    Ok(account.host.read(&field(&account.name, &[name])?).await?.found().unwrap_or_default())
}

async fn credits(account: &Account) -> Result<String> {
    let (terms, credits) = (account.terms().await?, own::<Option<i64>>(account, "credits").await?);
    let named = credits.keys().chain(terms.rated_sections()).map(String::as_str);
    let line = |section| {
        let held = credits.get(section).copied().flatten().unwrap_or(0);
        match terms.ratio(section) {
            0 => format!("{section}: {held} bytes, free\n"),
            ratio => format!("{section}: {held} bytes, ratio {ratio}\n"),
        }
    };
    Ok(BTreeSet::from_iter(named.chain([GLOBAL])).into_iter().map(line).collect())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Month {
    filesuploaded: i64,
    bytesuploaded: i64,
    filesdownloaded: i64,
    bytesdownloaded: i64,
}

async fn stats(account: &Account) -> Result<String> {
    type Years = BTreeMap<String, BTreeMap<String, Month>>;
    let ([year, month], mut text) = (month(Timestamp::now()), String::new());
    for (section, years) in own::<Years>(account, "stats").await? {
        let current = Vec::from_iter(years.get(&year).and_then(|months| months.get(&month)));
        let all = years.values().flat_map(BTreeMap::values).collect();
        for (period, months) in [("this month", current), ("in all", all)] {
            let sum = |counter: fn(&Month) -> i64| -> i128 {
                months.iter().map(|month| i128::from(counter(month))).sum()
            };
            text += &format!(
                "{section}, {period}: up {} files, {} bytes; down {} files, {} bytes\n",
                sum(|month| month.filesuploaded),
                sum(|month| month.bytesuploaded),
                sum(|month| month.filesdownloaded),
                sum(|month| month.bytesdownloaded),
            );
        }
    }
    Ok(text)
}
