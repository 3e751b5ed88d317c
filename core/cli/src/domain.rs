//! The `domain` commands.

use std::io::{IsTerminal, Write};

use clap::{Args, Subcommand};
use rosterd_accounts::{Suspension, domains, names};
use rosterd_host::Create;
use rosterd_plugin::{Error, Key, Node};
use rosterd_store::Store;

use crate::{
    exit::{Ended, Out, Stop},
    history::tell_how_to_undo,
    listing::{self, Listing},
    progress::count,
    question, web_sessions,
};

const DOMAINS: &str = "domains";

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add a domain, so that Postfix takes mail for it
    Add(New),
    /// Print the names of the domains, one a line
    List {
        /// Print JSON Lines, with each domain's fields
        #[arg(long)]
        json: bool,
    },
    /// Print a domain, and how much of its limits it has taken
    Show {
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Refuse the logins of all its users; mail still arrives
    Disable { name: String },
    /// Allow their logins again
    Enable { name: String },
    /// Remove a domain with all its users and aliases; mail and files stay on disk
    Del {
        name: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct New {
    name: String,
    /// Give it each address that this domain has
    #[arg(long, value_name = "DOMAIN")]
    alias_of: Option<String>,
    /// Be only a backup MX for it
    #[arg(long, conflicts_with = "alias_of")]
    relay: bool,
    /// The quota of a user who has no other, such as 2G
    #[arg(long, value_name = "SIZE", value_parser = size_with_unit)]
    quota: Option<String>,
    /// The most users that it may have
    #[arg(long, value_name = "N")]
    max_users: Option<String>,
    /// The most aliases that it may have
    #[arg(long, value_name = "N")]
    max_aliases: Option<String>,
    /// The most that its users' quotas may add up to, such as 100G
    #[arg(long, value_name = "SIZE", value_parser = size_with_unit)]
    max_bytes: Option<String>,
}

impl Command {
    /// What to do about a store that does not exist.
    pub fn create(&self) -> Create {
        if matches!(self, Self::Add(_)) { Create::IfMissing } else { Create::Never }
    }
}

/// A small number with no unit is more likely gigabytes than bytes.
fn size_with_unit(text: &str) -> Result<String, Error> {
    match text.parse::<u64>() {
        Ok(1..1_000_000) => Err(Error::invalid(format!("give its unit, as in {text}G or {text}B"))),
        _ => Ok(text.into()),
    }
}

/// A node with those of `fields` that are not empty.
fn fields<const N: usize>(fields: [(&str, Node); N]) -> Node {
    let given = fields.into_iter().filter(|(_, node)| !node.is_empty());
    given.collect()
}

impl New {
    fn record(&self) -> Node {
        let value = |option: &Option<String>| Node::from(option.as_deref().unwrap_or_default());
        let limits = fields([
            ("users", value(&self.max_users)),
            ("aliases", value(&self.max_aliases)),
            ("bytes", value(&self.max_bytes)),
        ]);
        fields([
            ("alias_of", value(&self.alias_of)),
            ("relay", if self.relay { "true".into() } else { Node::EMPTY }),
            ("quota", fields([("bytes", value(&self.quota))])),
            ("limits", limits),
        ])
    }
}

pub async fn run(command: Command, store: &Store, out: &mut Out) -> Ended {
    match command {
        Command::Add(new) => {
            if domains::add(store, &new.name, new.record()).await? {
                return Ok(());
            }
            Err(Stop::No(format!("the domain {} exists", new.name)))
        }
        Command::List { json } => list(store, json, out).await,
        Command::Show { name, json } => show(store, &name, json, out).await,
        Command::Disable { name } => {
            set_disabled(store, &name, true).await?;
            Ok(web_sessions::end_after(Suspension::OF_ANYBODY, store).await?)
        }
        Command::Enable { name } => {
            set_disabled(store, &name, false).await?;
            let (key, record) = read(store, &name).await?;
            tell_if_mail_is_held(&key, &record);
            Ok(())
        }
        Command::Del { name, yes } => delete(store, &name, yes).await,
    }
}

fn no_domain(name: &str) -> Stop {
    Stop::No(format!("there is no domain {name}"))
}

async fn read(store: &Store, name: &str) -> Ended<(Key, Node)> {
    let key = domains::key(store, name).await?;
    let record = store.get(&key.path()).await?.found().ok_or_else(|| no_domain(name))?;
    Ok((key, record))
}

async fn list(store: &Store, as_json: bool, out: &mut Out) -> Ended {
    let mut listing = Listing::new(store, DOMAINS, []);
    while let Some(page) = listing.next_page().await? {
        for (key, record) in page {
            if as_json {
                listing::print_json(&key, record, out)?;
            } else {
                writeln!(out, "{}", key.name())?;
            }
        }
    }
    Ok(())
}

async fn show(store: &Store, name: &str, as_json: bool, out: &mut Out) -> Ended {
    let (key, mut record) = read(store, name).await?;
    let (_, allocation) = store.allocation(&key, &record).await?;
    let place = store.schema().place([DOMAINS, key.name()]);
    place.remove_secrets(&mut record);
    place.expand_sizes(&mut record);
    let mut shown = record.into_children();
    let allocated = fields([
        ("users", allocation.users.to_string().into()),
        ("aliases", allocation.aliases.to_string().into()),
        ("bytes", allocation.bytes.to_string().into()),
        ("users_without_quota", allocation.unlimited_users.to_string().into()),
    ]);
    shown.insert("allocated".into(), allocated);
    crate::read::print(&shown.into(), as_json, out)
}

async fn set_disabled(store: &Store, name: &str, is_disabled: bool) -> Ended {
    let key = domains::key(store, name).await?;
    if domains::set_disabled(store, &key, is_disabled).await? {
        Ok(())
    } else {
        Err(no_domain(name))
    }
}

fn users_and_aliases(users: u64, aliases: u64) -> String {
    let aliases = if aliases == 1 { "1 alias".into() } else { format!("{aliases} aliases") };
    format!("{} and {aliases}", count(users, "user"))
}

async fn delete(store: &Store, name: &str, is_confirmed: bool) -> Ended {
    let (key, record) = read(store, name).await?;
    if !is_confirmed {
        let (_, allocation) = store.allocation(&key, &record).await?;
        let what =
            format!("{name} with {}", users_and_aliases(allocation.users, allocation.aliases));
        if !std::io::stdin().is_terminal() {
            return Err(Error::invalid(format!("this would delete {what}: add --yes")).into());
        }
        question::confirm_deleting(&what)?;
    }
    let deleted = domains::delete(store, &key).await;
    let deleted = deleted.map_err(|error| error.at("stopped early; run it again to go on"))?;
    let deleted = deleted.ok_or_else(|| no_domain(name))?;
    for note in deleted.notes() {
        log::warn!("{note}");
    }
    log::info!("deleted {name} with {}", users_and_aliases(deleted.users, deleted.aliases));
    tell_how_to_undo(store);
    Ok(())
}

/// Warns if a user's or a domain's `fields` keep its mail out, which enabling it does not change.
pub fn tell_if_mail_is_held(key: &Key, fields: &Node) {
    if let Some(incoming @ ("defer" | "reject")) = fields.get(["incoming"]).and_then(Node::text) {
        log::warn!(
            "{} gets no mail, since `incoming` is {incoming}: `rosterd set {key}/incoming accept` lets it in",
            key.name()
        );
    }
}

/// Says what keeps mail from reaching a user or an alias that has just got its name.
pub async fn tell_about_new_name(store: &Store, key: &Key) -> Ended {
    for warning in names::warnings_about(store, key).await? {
        log::warn!("{warning}");
    }
    Ok(())
}
