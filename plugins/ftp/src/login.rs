//! Answering `PASS`.

use rosterd_plugin::Login;

use crate::{
    SERVICE,
    account::Account,
    connection::Connection,
    refusal::{Refusal, Result},
};

/// None if the login is refused. An error means "try later".
pub async fn enter<'a>(
    connection: &'a Connection,
    user: &[u8],
    password: &[u8],
) -> Result<Option<&'a Account>> {
    let (server, remote) = (&connection.server, Some(connection.peer));
    let login = Login { user, password, service: SERVICE, remote };
    let Some(name) = server.host.login(&login).await? else { return Ok(None) };
    let open = async {
        let account = Account::open(server.host, &server.config.root, name.clone()).await?;
        // Rights that cannot be read refuse the login.
        account.terms().await.map(|_| account)
    };
    match open.await {
        Ok(account) => drop(connection.account.set(account)),
        Err(refusal) if refusal.is_outage() => return Err(refusal),
        Err(Refusal::Disk(error)) => {
            log::warn!("ftp: the home of {name:?} cannot be opened: {error}");
            return Err(error.into());
        }
        Err(refusal) => log::warn!("ftp: {name:?} cannot log in: {refusal}"),
    }
    Ok(connection.account.get())
}
