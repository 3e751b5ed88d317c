//! The conversation with a client until its login is accepted.

use rosterd_file_area::{Credential, Visitor};
use rosterd_plugin::{Host, Result};

use crate::{
    config::{Config, SERVICE},
    control::Control,
    general,
    reply::Reply,
};

/// Answers commands, after first sending `reply`. It returns a client that waits for the reply to its
/// password, or none if the connection ends first.
pub async fn run(
    host: Host,
    config: &Config,
    mut control: Control,
    reply: Option<Reply>,
) -> Option<(Visitor, Control)> {
    let mut name = None;
    if let Some(reply) = reply {
        control.reply(reply).await.ok()?;
    }
    loop {
        let command = control.command().await.ok()?;
        let reply = match command.verb.as_str() {
            _ if let Some(reply) = general::refuse_malformed(&command) => reply,
            "QUIT" => {
                control.close_with(Reply::goodbye()).await;
                return None;
            }
            "AUTH"
                if !control.is_secure()
                    && matches!(command.keyword().as_str(), "TLS" | "TLS-C" | "SSL")
                    && let Some(tls) = &config.tls =>
            {
                control.reply(Reply::new(234, "Begin the handshake")).await.ok()?;
                control = control.start_tls(tls).await.ok()?;
                name = None;
                continue;
            }
            "REIN" => {
                name = None;
                Reply::new(220, "Ready for a new user")
            }
            "USER" if config.requires_tls && !control.is_secure() => {
                Reply::new(534, "TLS is required: send AUTH TLS")
            }
            "USER" => {
                name = Some(command.argument);
                Reply::new(331, "Send the password")
            }
            "PASS" if let Some(name) = name.take() => {
                match check(host, config, &control, &name, &command.argument).await {
                    Ok(Some(visitor)) => return Some((visitor, control)),
                    Ok(None) => Reply::login_incorrect(),
                    Err(_) => {
                        control.close_with(Reply::try_later()).await;
                        return None;
                    }
                }
            }
            "STAT" if command.argument.is_empty() => Reply::new(211, "Waiting for a login"),
            "PASS" => Reply::new(503, "Send USER first"),
            _ if let Some(reply) = general::answer(config, &mut control, &command) => reply,
            _ => Reply::new(530, "Log in first"),
        };
        control.reply(reply).await.ok()?;
    }
}

async fn check(
    host: Host,
    config: &Config,
    control: &Control,
    name: &[u8],
    password: &[u8],
) -> Result<Option<Visitor>> {
    let peer = control.ends.peer;
    let is_anonymous = name.eq_ignore_ascii_case(b"anonymous") || name.eq_ignore_ascii_case(b"ftp");
    match &config.anonymous {
        Some(guest) if is_anonymous => {
            let user = host.login_anonymously(guest, SERVICE, Some(peer)).await?;
            Ok(user.map(|user| Visitor { user, peer, credential: Credential::Anonymous }))
        }
        _ => Visitor::with_password(host, SERVICE, peer, name, password).await,
    }
}

/// Logs a warning if the setting `anonymous` names nobody. The user may still be created later.
pub async fn warn_if_guest_is_missing(host: Host, guest: String) -> Result<()> {
    if host.profile(&guest, &[]).await?.found().is_none() {
        log::warn!("ftp: `anonymous` names {guest:?}, who is no user, so visitors are refused");
    }
    Ok(())
}
