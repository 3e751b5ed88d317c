//! The `user` commands for app passwords, tokens, the second factor and invitations.

use std::io::Write;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use rosterd_accounts::{Accounts, NewEntry};
use rosterd_host::Config;
use rosterd_plugin::{Error, admin::credentials::LabelledSecret};
use rosterd_store::Store;

use crate::exit::{Ended, Out};

#[derive(Subcommand)]
pub enum AppPassword {
    /// Make an app password, and print it this once
    Add {
        #[command(flatten)]
        new: New,
        /// A service that it opens, such as imap; all unless one is given
        #[arg(long = "service", value_name = "SERVICE", value_delimiter = ',')]
        services: Vec<String>,
    },
    /// List a user's app passwords
    List(List),
    /// Remove an app password
    Del { name: String, label: String },
}

#[derive(Subcommand)]
pub enum Token {
    /// Make a token, and print it this once
    Add(New),
    /// List a user's tokens
    List(List),
    /// Remove a token
    Del { name: String, label: String },
}

#[derive(Subcommand)]
pub enum Totp {
    /// Turn it on; print an otpauth:// URI, then the recovery codes
    Enable { name: String },
    /// Turn it off
    Disable { name: String },
}

#[derive(Args)]
pub struct New {
    name: String,
    /// What it is for
    label: String,
    /// When it stops working, such as 2030-01-31
    #[arg(long, value_name = "DATE")]
    expires: Option<String>,
}

#[derive(Args)]
pub struct List {
    name: String,
    /// Print JSON Lines, with Unix times
    #[arg(long)]
    json: bool,
}

pub async fn app_password(
    command: &AppPassword,
    store: &Store,
    accounts: &Accounts,
    out: &mut Out,
) -> Ended {
    match command {
        AppPassword::Add { new: New { name, label, expires }, services } => {
            let new = NewEntry { label, services, expires: expires.as_deref() };
            let secret = accounts.editor(store, name).await?.add_app_password(new).await?;
            Ok(writeln!(out, "{secret}")?)
        }
        AppPassword::List(List { name, json }) => {
            print_list(accounts.editor(store, name).await?.list().app_passwords, *json, out)
        }
        AppPassword::Del { name, label } => {
            Ok(accounts.editor(store, name).await?.delete_app_password(label).await?)
        }
    }
}

pub async fn token(command: &Token, store: &Store, accounts: &Accounts, out: &mut Out) -> Ended {
    match command {
        Token::Add(New { name, label, expires }) => {
            let editor = accounts.editor(store, name).await?;
            Ok(writeln!(out, "{}", editor.add_token(label, expires.as_deref()).await?)?)
        }
        Token::List(List { name, json }) => {
            print_list(accounts.editor(store, name).await?.list().tokens, *json, out)
        }
        Token::Del { name, label } => {
            Ok(accounts.editor(store, name).await?.delete_token(label).await?)
        }
    }
}

pub async fn totp(command: &Totp, store: &Store, accounts: &Accounts, out: &mut Out) -> Ended {
    match command {
        Totp::Enable { name } => {
            let editor = accounts.editor(store, name).await?;
            let proposal = editor.propose_totp(None)?;
            let recovery_codes = editor.enable_totp(&proposal.key, None).await?;
            Ok(writeln!(out, "{}\n{}", proposal.uri, recovery_codes.join("\n"))?)
        }
        Totp::Disable { name } => Ok(accounts.editor(store, name).await?.disable_totp().await?),
    }
}

pub async fn invite(
    name: &str,
    config: &Config,
    store: &Store,
    accounts: &Accounts,
    out: &mut Out,
) -> Ended {
    let pages = config.web_url()?;
    let invitation = accounts.editor(store, name).await?.invite().await?.invitation;
    Ok(writeln!(out, "{pages}/invitation/{invitation}")?)
}

fn print_list(entries: Vec<LabelledSecret>, is_json: bool, out: &mut Out) -> Ended {
    for entry in entries {
        if is_json {
            writeln!(out, "{}", serde_json::to_string(&entry).map_err(Error::invalid)?)?;
            continue;
        }
        let mut facts = Vec::new();
        if !entry.services.is_empty() {
            facts.push(format!("only {}", entry.services.join(" ")));
        }
        let times =
            [("made", entry.created), ("expires", entry.expires), ("last used", entry.last_used)];
        for (what, time) in times {
            if let Some(Ok(time)) = time.map(Timestamp::from_second) {
                facts.push(format!("{what} {time}"));
            }
        }
        writeln!(out, "{}\t{}", entry.label, facts.join(", "))?;
    }
    Ok(())
}
