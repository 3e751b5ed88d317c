//! Answering `PASS`.

use async_trait::async_trait;
use rosterd_plugin::Login;
use unftp_core::auth::{
    AuthenticationError, Authenticator, ChannelEncryptionState, Credentials, Principal,
};

use crate::{
    SERVICE,
    account::Account,
    connection::{Client, Connection},
    refusal::Result,
};

#[async_trait]
impl Authenticator for Client {
    async fn authenticate(
        &self,
        user: &str,
        credentials: &Credentials,
    ) -> Result<Principal, AuthenticationError> {
        let connection = &self.0;
        match enter(connection, user, credentials.password.as_deref().unwrap_or_default()).await {
            Ok(true) => return Ok(Principal { username: user.into() }),
            Ok(false) => {}
            // libunftp would say 530, which clients take as final. Into TLS nothing can be written
            // from here, but clients try again after a closed connection too.
            Err(refusal) if refusal.is_outage() => {
                if credentials.command_channel_security == ChannelEncryptionState::Plaintext {
                    connection.control.say("421 Try again later\r\n");
                }
                connection.hang_up();
            }
            Err(refusal) => log::warn!("ftp: {user:?} cannot log in: {refusal}"),
        }
        Err(AuthenticationError::BadPassword)
    }

    fn name(&self) -> &str {
        "rosterd"
    }
}

async fn enter(connection: &Connection, user: &str, password: &str) -> Result<bool> {
    let (server, remote) = (&connection.server, Some(connection.peer));
    let (user, password) = (user.as_bytes(), password.as_bytes());
    let login = Login { user, password, service: SERVICE, remote };
    let Some(name) = server.host.login(&login).await? else { return Ok(false) };
    let account = Account::open(server.host, &server.config.root, name).await?;
    // Rights that cannot be read refuse the login.
    account.terms().await?;
    // The control connection's handshake must not vouch for a data connection.
    connection.handshakes.take();
    Ok(connection.account.set(account).is_ok())
}
