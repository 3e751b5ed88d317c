//! What a client may do over SSH: log in, and open channels for SFTP. All else is refused.

use std::{collections::HashMap, net::IpAddr};

use rosterd_file_area::{Credential, Visitor};
use rosterd_plugin::Host;
use russh::{
    Channel, ChannelId, Error, Pty,
    server::{Auth, ChannelOpenHandle, Handler, Msg, PublicKeyOffer, Session, VerifiedPublicKey},
};
use tokio::sync::{mpsc, oneshot};

use crate::config::{METHODS, SERVICE};

pub struct Client {
    host: Host,
    peer: IpAddr,
    accepted: Option<oneshot::Sender<Visitor>>,
    /// The channels that have not asked for anything yet.
    opened: HashMap<ChannelId, Channel<Msg>>,
    sftp_channels: mpsc::UnboundedSender<Channel<Msg>>,
}

/// SSH has no "try later", so the connection is closed. A refusal would read as a wrong password.
fn unavailable(_: rosterd_plugin::Error) -> Error {
    Error::Disconnect
}

/// Both methods stay open, so that a mistyped password can be typed again.
fn refusal() -> Auth {
    Auth::Reject { proceed_with_methods: Some(METHODS.into()), partial_success: false }
}

impl Client {
    pub fn new(
        host: Host,
        peer: IpAddr,
        accepted: oneshot::Sender<Visitor>,
        sftp_channels: mpsc::UnboundedSender<Channel<Msg>>,
    ) -> Self {
        Self { host, peer, accepted: Some(accepted), opened: HashMap::new(), sftp_channels }
    }

    fn conclude(&mut self, visitor: Option<Visitor>) -> Result<Auth, Error> {
        let Some(visitor) = visitor else { return Ok(refusal()) };
        let accepted = self.accepted.take().ok_or(Error::Inconsistent)?;
        accepted.send(visitor).map_err(|_| Error::Disconnect)?;
        Ok(Auth::Accept)
    }

    fn refuse_program(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), Error> {
        session.channel_failure(channel)?;
        if self.opened.remove(&channel).is_some() {
            session.close(channel)?;
        }
        Ok(())
    }
}

impl Handler for Client {
    type Error = Error;

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, Error> {
        let login = Visitor::with_password(
            self.host,
            SERVICE,
            self.peer,
            user.as_bytes(),
            password.as_bytes(),
        );
        self.conclude(login.await.map_err(unavailable)?)
    }

    /// Clients offer every key that they have, so one that is not listed is no failed login.
    async fn auth_publickey_offered(
        &mut self,
        user: &str,
        offer: PublicKeyOffer<'_>,
    ) -> Result<Auth, Error> {
        let key = offer.public_key.to_bytes()?;
        let is_listed = self.host.has_key(user, &key).await.map_err(unavailable)?;
        Ok(if is_listed { Auth::Accept } else { refusal() })
    }

    async fn auth_publickey(
        &mut self,
        user: &str,
        key: VerifiedPublicKey<'_>,
    ) -> Result<Auth, Error> {
        let key = key.public_key.to_bytes()?;
        let login = self.host.login_with_key(user, &key, SERVICE, Some(self.peer));
        let user = login.await.map_err(unavailable)?;
        let credential = Credential::Key(key);
        self.conclude(user.map(|user| Visitor { user, peer: self.peer, credential }))
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        self.opened.insert(channel.id(), channel);
        reply.accept().await;
        Ok(())
    }

    async fn channel_close(&mut self, channel: ChannelId, _: &mut Session) -> Result<(), Error> {
        self.opened.remove(&channel);
        Ok(())
    }

    async fn subsystem_request(
        &mut self,
        id: ChannelId,
        name: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        if name == "sftp"
            && let Some(channel) = self.opened.remove(&id)
        {
            self.sftp_channels.send(channel).map_err(|_| Error::Disconnect)?;
            return session.channel_success(id);
        }
        self.refuse_program(id, session)
    }

    async fn shell_request(&mut self, id: ChannelId, session: &mut Session) -> Result<(), Error> {
        self.refuse_program(id, session)
    }

    async fn exec_request(
        &mut self,
        id: ChannelId,
        _: &[u8],
        session: &mut Session,
    ) -> Result<(), Error> {
        self.refuse_program(id, session)
    }

    async fn env_request(
        &mut self,
        id: ChannelId,
        _name: &str,
        _value: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_failure(id)
    }

    async fn pty_request(
        &mut self,
        id: ChannelId,
        _terminal: &str,
        _columns: u32,
        _rows: u32,
        _width: u32,
        _height: u32,
        _modes: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_failure(id)
    }

    async fn x11_request(
        &mut self,
        id: ChannelId,
        _is_single: bool,
        _protocol: &str,
        _cookie: &str,
        _screen: u32,
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_failure(id)
    }
}
