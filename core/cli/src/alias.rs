//! The `alias` commands.

use std::io::Write as _;

use clap::Subcommand;
use rosterd_accounts::names::{self, includes, targets_in};
use rosterd_host::{Config, Create};
use rosterd_plugin::{Error, Key, Node, Outcome, Result, Write, fields::Index, is_set};
use rosterd_store::Store;

use crate::{
    domain,
    exit::{Ended, Out, Stop},
    listing::{self, Listing},
};

const ALIASES: &str = "aliases";
const TO: &str = "to";
/// How often a change is planned, if others keep changing the same alias.
const MAX_TRIES: usize = 20;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Make an alias, or give one more targets
    Add {
        /// The alias; @example.org is that domain's catch-all
        address: String,
        /// Where its mail goes
        #[arg(required = true, value_name = "TARGET")]
        targets: Vec<String>,
    },
    /// Remove an alias, or only some of its targets
    Del {
        address: String,
        #[arg(value_name = "TARGET")]
        targets: Vec<String>,
    },
    /// Print each alias and its targets, one a line
    List {
        /// Only those that lead straight to this address, or to any at @DOMAIN
        #[arg(long, value_name = "ADDRESS")]
        to: Option<String>,
        /// Only those whose name ends in @DOMAIN
        #[arg(long)]
        domain: Option<String>,
        /// Print JSON Lines, with each alias's fields
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    /// What to do about a store that does not exist.
    pub fn create(&self) -> Create {
        if matches!(self, Self::Add { .. }) { Create::IfMissing } else { Create::Never }
    }
}

pub async fn run(command: Command, config: &Config, store: &Store, out: &mut Out) -> Ended {
    match command {
        Command::Add { address, targets } => add(config, store, &address, &targets).await,
        Command::Del { address, targets } if targets.is_empty() => {
            let alias = Key::new(ALIASES, &address)?.path();
            match store.write(Write::new().if_present(alias.clone()).delete(alias)).await? {
                Outcome::Done(_) => Ok(()),
                Outcome::Declined(_) => Err(no_alias(&address)),
            }
        }
        Command::Del { address, targets } => remove_targets(store, &address, &targets).await,
        Command::List { to, domain, json } => {
            let domain = domain.as_deref().map(|domain| domain.trim_start_matches('@'));
            let filters =
                [(Index::AliasesToAddress, to.as_deref()), (Index::AliasesOfDomain, domain)];
            list(Listing::new(store, ALIASES, filters), json, out).await
        }
    }
}

fn no_alias(address: &str) -> Stop {
    Stop::No(format!("there is no alias {address}"))
}

/// Gives an alias the targets that `change` makes of those that it has, and returns them. An alias that
/// is left with none is deleted.
async fn change_targets(
    store: &Store,
    address: &str,
    change: impl Fn(Option<Vec<String>>) -> Ended<Vec<String>>,
) -> Ended<Vec<String>> {
    let alias = Key::new(ALIASES, address)?.path();
    for _ in 0..MAX_TRIES {
        let old = store.get(&alias).await?.found();
        let targets = change(old.as_ref().map(targets_in))?;
        let mut write = match old {
            Some(old) => Write::new().if_node(alias.clone(), old),
            None => Write::new().if_absent(alias.clone()),
        };
        if targets.is_empty() {
            write = write.delete(alias.clone());
        } else {
            write = write.replace(alias.child(TO)?, list_of(&targets));
        }
        if let Outcome::Done(_) = store.write(write).await? {
            return Ok(targets);
        }
    }
    Err(Error::unavailable(format!("others keep changing {alias}")).into())
}

async fn add(config: &Config, store: &Store, address: &str, added: &[String]) -> Ended {
    let alias = Key::new(ALIASES, address)?;
    names::check_new(&alias)?;
    if let Some(target) = added.iter().find(|target| address.contains('@') && !target.contains('@'))
    {
        return Err(Error::invalid(format!("the target {target} needs a domain")).into());
    }
    let with_added = |old: Option<Vec<String>>| {
        let mut targets = old.unwrap_or_default();
        let old_count = targets.len();
        for target in added {
            if !includes(&targets, target) {
                targets.push(target.clone());
            }
        }
        refuse_useless_targets(config, store, address, &targets, old_count)?;
        Ok(targets)
    };
    change_targets(store, address, with_added).await?;
    domain::tell_about_new_name(store, &alias).await
}

/// Refuses a target after the first `old_count` that leads nowhere or into a loop.
fn refuse_useless_targets(
    config: &Config,
    store: &Store,
    address: &str,
    targets: &[String],
    old_count: usize,
) -> Result<()> {
    let key = Key::new(ALIASES, address)?;
    let list = key.path().child(TO)?;
    let alias = Node::from_iter([(TO, list_of(targets))]);
    for problem in rosterd_host::check_record(config, store, &key, &alias)? {
        let number = problem.path.names().last().and_then(|name| name.parse::<usize>().ok());
        if problem.path.starts_with(&list) && number.is_some_and(|number| number > old_count) {
            return Err(problem.into());
        }
    }
    Ok(())
}

fn list_of(targets: &[String]) -> Node {
    Node::list(targets.iter().map(|target| Node::from(target.as_str())))
}

async fn remove_targets(store: &Store, address: &str, removed: &[String]) -> Ended {
    let without_removed = |old: Option<Vec<String>>| {
        let mut targets = old.ok_or_else(|| no_alias(address))?;
        if let Some(missing) = removed.iter().find(|target| !includes(&targets, target)) {
            return Err(Stop::No(format!("the alias {address} does not lead to {missing}")));
        }
        targets.retain(|target| !includes(removed, target));
        Ok(targets)
    };
    if change_targets(store, address, without_removed).await?.is_empty() {
        log::info!("deleted the alias {address}, which had no other target");
    }
    Ok(())
}

async fn list(mut listing: Listing<'_>, as_json: bool, out: &mut Out) -> Ended {
    while let Some(page) = listing.next_page().await? {
        for (key, alias) in page {
            if as_json {
                listing::print_json(&key, alias, out)?;
                continue;
            }
            let is_off = is_set(alias.get(["disabled"]));
            let note = if is_off { "\t(disabled)" } else { "" };
            writeln!(
                out,
                "{}\t{}{note}",
                key.name(),
                targets_in(&alias).join(", ").replace(char::is_control, " ")
            )?;
        }
    }
    Ok(())
}
