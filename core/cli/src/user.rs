//! The `user` commands.

use std::io::IsTerminal;

use rosterd_accounts::{Accounts, LastLogin, names};
use rosterd_host::Config;
use rosterd_plugin::{Error, Key, Outcome, UserChange, Write};
use rosterd_store::Store;

use crate::{
    args::{User, WithPassword},
    change::read_stdin,
    domain,
    exit::{Ended, Out, Stop},
    user_credentials, user_list,
};

const USERS: &str = "users";

pub async fn run(command: User, config: &Config, store: &Store, out: &mut Out) -> Ended {
    // An operator who tries a password is not the user logging in.
    let accounts = Accounts::new(store.clone(), LastLogin::Never)?;
    let ended = apply(command, config, store, &accounts, out).await;
    accounts.close();
    ended
}

async fn apply(
    command: User,
    config: &Config,
    store: &Store,
    accounts: &Accounts,
    out: &mut Out,
) -> Ended {
    let change = async |name: &str, change: UserChange<'_>| {
        if accounts.change_user(store, name, change).await? {
            Ok(())
        } else if matches!(change, UserChange::Add(_)) {
            Err(Stop::No(format!("the user {name} exists")))
        } else {
            Err(no_user(name))
        }
    };
    match &command {
        User::Add(user) => {
            let key = Key::new(USERS, &user.name)?;
            names::check_new(&key)?;
            change(&user.name, UserChange::Add(&read_password(user, true)?)).await?;
            domain::tell_about_new_name(store, &key).await
        }
        User::Passwd(user) => {
            change(&user.name, UserChange::SetPassword(&read_password(user, true)?)).await
        }
        User::Disable { name } => change(name, UserChange::Disable).await,
        User::Enable { name } => {
            change(name, UserChange::Enable).await?;
            let profile = accounts.profile(name.as_bytes(), &["incoming"]).await?.found();
            domain::tell_if_mail_is_held(&Key::new(USERS, name)?, &profile.unwrap_or_default());
            let suspending = accounts.disabled_by(name).await?;
            if suspending.is_empty() {
                return Ok(());
            }
            let suspending: Vec<_> = suspending.iter().map(Key::to_string).collect();
            Err(Stop::No(format!("{name} is still disabled by {}", suspending.join(" and "))))
        }
        User::Del { name } => change(name, UserChange::Delete).await,
        User::Rename { old, new } => rename(store, old, new).await,
        User::Check(user) => {
            let right = accounts.check(user.name.as_bytes(), &read_password(user, false)?).await?;
            if right { Ok(()) } else { Err(Stop::No("the login is refused".into())) }
        }
        User::Show { name } => {
            let profile = accounts.whole_profile(name.as_bytes()).await?.found();
            let mut profile = profile.ok_or_else(|| no_user(name))?;
            store.schema().place([USERS, name]).remove_secrets(&mut profile);
            crate::read::print(&profile, false, out)
        }
        User::List(options) => user_list::run(options, store, accounts, out).await,
        User::AppPassword(command) => {
            user_credentials::app_password(command, store, accounts, out).await
        }
        User::Totp(command) => user_credentials::totp(command, store, accounts, out).await,
        User::Token(command) => user_credentials::token(command, store, accounts, out).await,
        User::Invite { name } => user_credentials::invite(name, config, store, accounts, out).await,
    }
}

async fn rename(store: &Store, old: &str, new: &str) -> Ended {
    let from = Key::new(USERS, old)?;
    let to = Key::new(USERS, new)?;
    names::check_rename(&from, &to)?;
    match store.write(Write::new().rename(from.path(), to.path())).await? {
        Outcome::Done(_) => domain::tell_about_new_name(store, &to).await,
        Outcome::Declined(_) => Err(no_user(old)),
    }
}

fn no_user(name: &str) -> Stop {
    Stop::No(format!("there is no user {name}"))
}

fn read_password(options: &WithPassword, twice: bool) -> Ended<Vec<u8>> {
    if options.password_stdin {
        let bytes = read_stdin(64 << 10)?;
        let line = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n"));
        return Ok(line.unwrap_or(&bytes).to_vec());
    }
    if !std::io::stdin().is_terminal() {
        return Err(Error::invalid("there is no terminal to ask on: use --password-stdin").into());
    }
    let password = rpassword::prompt_password("Password: ")?;
    if twice && rpassword::prompt_password("Once more: ")? != password {
        return Err(Error::invalid("the passwords differ").into());
    }
    Ok(password.into_bytes())
}
