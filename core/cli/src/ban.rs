//! The `ban` commands.

use std::io::Write as _;

use clap::Subcommand;
use jiff::Timestamp;
use rosterd_accounts::bans::{self, network};
use rosterd_plugin::{Error, Result, admin::server::Ban};
use rosterd_store::Store;

use crate::exit::{Ended, Out, Stop};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Refuse every login from an address or a network, on every server
    Add {
        /// Such as 192.0.2.7, 198.51.100.0/24 or 2001:db8::/48
        network: String,
        /// For this long, such as 1h or 7d [default: until it is lifted]
        #[arg(long = "for", value_name = "TIME")]
        duration: Option<String>,
    },
    /// Lift a ban, whether it is an operator's or automatic
    Del { network: String },
    /// Print each ban that holds now, with its end
    List {
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(command: Command, store: &Store, out: &mut Out) -> Ended {
    match command {
        Command::Add { network, duration } => {
            let network = network::parse(&network)?;
            let until = duration.as_deref().map(bans::end_after).transpose()?;
            Ok(bans::add(store, network, until).await?)
        }
        Command::Del { network } => {
            if bans::delete(store, network::parse(&network)?).await? {
                return Ok(());
            }
            Err(Stop::No(format!(
                "{network} has no ban of its own: `rosterd ban list` shows them all"
            )))
        }
        Command::List { json } => {
            for ban in bans::list(store).await? {
                let line = if json {
                    serde_json::to_string(&ban).map_err(Error::invalid)?
                } else {
                    line(&ban)?
                };
                writeln!(out, "{line}")?;
            }
            Ok(())
        }
    }
}

fn line(ban: &Ban) -> Result<String> {
    let kind = if ban.is_automatic { "automatic" } else { "manual" };
    let end = match ban.until {
        Some(until) => format!("until {}", Timestamp::from_second(until).map_err(Error::invalid)?),
        None => "for good".into(),
    };
    Ok(format!("{}  {kind}  {end}", ban.network))
}
