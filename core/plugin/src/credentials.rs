//! Logins that take no password, and logins that last for a connection. They go through the same
//! rules, vetoes and events as [`Host::login`].
#![allow(unsafe_code)]

use std::net::IpAddr;

use rosterd_abi::{Bytes, Status, credentials::Credentials1};

use crate::{Error, Host, Login, Result, admin::logins::Bound, export::convert};

impl Host {
    fn credentials(&self) -> Result<&'static Credentials1> {
        self.credentials.ok_or_else(|| Error::unavailable("the host lacks credentials/1"))
    }

    /// Whether a user's `publickeys` has `key`, which is in SSH's wire format. It is no login.
    pub async fn has_key(&self, user: &str, key: &[u8]) -> Result<bool> {
        let table = self.credentials()?;
        // SAFETY: the host keeps `self.context` valid for the life of the process, and copies `user`
        // and `key` before the call returns.
        let reply = unsafe { (table.has_key)(self.context, Bytes::text(user), Bytes::new(key)) };
        let reply = reply.await;
        if reply.status == Status::MISMATCH {
            return Ok(false);
        }
        convert::success(reply).map(|_| true)
    }

    /// The user's name as it is stored, if they may log in with `key`. Call it only once the client
    /// has proved that it holds the private key.
    pub async fn login_with_key(
        &self,
        user: &str,
        key: &[u8],
        service: &str,
        remote: Option<IpAddr>,
    ) -> Result<Option<String>> {
        let table = self.credentials()?;
        let login = Login { user: user.as_bytes(), password: key, service, remote };
        // SAFETY: `check_login` passes `self.context`, which the host keeps valid for the life of
        // the process, and a `login` whose bytes outlive the call.
        self.check_login(&login, |host, login| unsafe { (table.login_with_key)(host, login) }).await
    }

    /// The user's name as it is stored, if no rule and no veto refuses them. Call it only for a user
    /// whom the plugin's settings open to everyone.
    pub async fn login_anonymously(
        &self,
        user: &str,
        service: &str,
        remote: Option<IpAddr>,
    ) -> Result<Option<String>> {
        let table = self.credentials()?;
        let login = Login { user: user.as_bytes(), password: b"", service, remote };
        // SAFETY: `check_login` passes `self.context`, which the host keeps valid for the life of
        // the process, and a `login` whose bytes outlive the call.
        let call = |host, login| unsafe { (table.login_anonymously)(host, login) };
        self.check_login(&login, call).await
    }

    /// As [`Host::login`], for a session that must end when its password no longer works. Keep the
    /// proof secret, and pass it to [`Host::is_still_bound`].
    pub async fn bind(&self, login: &Login<'_>) -> Result<Option<Bound>> {
        let table = self.credentials()?;
        // SAFETY: `check_login` passes `self.context`, which the host keeps valid for the life of
        // the process, and a `login` whose bytes outlive the call.
        let call = |host, login| unsafe { (table.bind)(host, login) };
        let Some(json) = self.check_login(login, call).await? else { return Ok(None) };
        serde_json::from_str(&json).map(Some).map_err(Error::unavailable)
    }

    /// Whether the login that gave `proof` would still succeed from `remote`. It is no login.
    pub async fn is_still_bound(&self, proof: &str, remote: Option<IpAddr>) -> Result<bool> {
        let table = self.credentials()?;
        let login = Login { user: b"", password: proof.as_bytes(), service: "", remote };
        // SAFETY: `check_login` passes `self.context`, which the host keeps valid for the life of
        // the process, and a `login` whose bytes outlive the call.
        let call = |host, login| unsafe { (table.is_still_bound)(host, login) };
        Ok(self.check_login(&login, call).await?.is_some())
    }
}
