//! `who` and `kick`: the FTP and SFTP sessions on every server.

use std::io::Write;

use rosterd_host::{Config, online};
use rosterd_plugin::{Error, Key};
use rosterd_store::Store;

use crate::exit::{Ended, Out, Stop};

pub async fn list(store: &Store, config: &Config, json: bool, out: &mut Out) -> Ended {
    for session in online::sessions(store, config).await? {
        if json {
            writeln!(out, "{}", serde_json::to_string(&session).map_err(Error::invalid)?)?;
        } else {
            writeln!(out, "{session}")?;
        }
    }
    Ok(())
}

pub async fn kick(store: &Store, config: &Config, name: &str) -> Ended {
    let user = store.stored_key(Key::new("users", name)?).await?;
    if online::kick(store, config, &user).await? {
        return Ok(());
    }
    Err(Stop::No(format!("there is no user {name}")))
}
