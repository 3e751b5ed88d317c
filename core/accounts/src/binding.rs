//! A login that holds for one connection, as LDAP's does.
//!
//! Nothing is kept for it. The plugin gets a **proof**: what the login rested on, signed with a key that
//! never leaves the process. To check it takes one MAC and the user's cached record.

use std::net::IpAddr;

use hmac::{Hmac, KeyInit, Mac};
use rosterd_password::Hash;
use rosterd_plugin::{Error, Key, Login, Result, admin::logins::Bound, fields::APP_PASSWORDS};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::{
    Accounts, app_passwords,
    choice::Purpose,
    labelled,
    login::{Accepted, Credentials, Decision},
    rules::Origin,
    second_factor, secrets,
    sessions::Stamp,
};

/// Signs proofs.
pub struct ProofKey(Hmac<Sha256>);

#[derive(Serialize, Deserialize)]
struct Proof {
    user: String,
    service: String,
    /// The label, if an app password was used.
    app_password: Option<String>,
    account: Stamp,
    hash: Stamp,
    /// It is here only while the hash is one that a login replaces, to tell that from a new password.
    password: Option<String>,
}

/// Whom a proof is for.
pub struct BoundUser {
    /// Their record.
    pub user: Key,
    /// What they have logged in to.
    pub service: String,
    /// Whether they have used an app password, which changes nothing.
    pub has_used_app_password: bool,
}

impl ProofKey {
    pub fn random() -> Result<Self> {
        Ok(Self(Hmac::new(&secrets::random_bytes::<64>()?.into())))
    }

    fn sign(&self, proof: &Proof) -> Result<String> {
        let json = serde_json::to_string(proof).map_err(Error::unavailable)?;
        let mac = self.0.clone().chain_update(&json).finalize().into_bytes();
        Ok(format!("{} {json}", hex::encode(mac)))
    }

    fn open(&self, signed: &str) -> Option<Proof> {
        let (mac, json) = signed.split_once(' ')?;
        self.0.clone().chain_update(json).verify_slice(&hex::decode(mac).ok()?).ok()?;
        serde_json::from_str(json).ok()
    }
}

impl Accounts {
    /// As [`Accounts::login`], and it gives a proof of the login.
    pub async fn bind(&self, login: &Login<'_>) -> Result<Option<Bound>> {
        let accepted = self.authenticate(login, Some(login.into()), Purpose::Protocol).await?;
        let Some(accepted) = accepted else { return Ok(None) };
        self.note_login(login, &accepted);
        let Accepted { user, stored_hash, account, app_password, .. } = accepted;
        let entry =
            app_password.as_ref().and_then(|label| labelled::entry(&account, APP_PASSWORDS, label));
        let hash = entry.map_or(&*stored_hash, |entry| entry.stored_hash());
        let may_be_replaced = entry.is_none() && Hash::parse(hash).is_ok_and(|hash| hash.is_weak());
        let proof = Proof {
            user: user.name().into(),
            service: login.service.into(),
            account: Stamp::of_account(&user, &account),
            hash: Stamp::of_password(hash),
            password: may_be_replaced.then(|| hex::encode(login.password)),
            app_password,
        };
        Ok(Some(Bound { proof: self.proof_key.sign(&proof)?, user: proof.user }))
    }

    /// Whom a proof is for, unless its login would now be refused.
    pub async fn resume_bound(
        &self,
        proof: &str,
        remote: Option<IpAddr>,
    ) -> Result<Option<BoundUser>> {
        let Some(proof) = self.proof_key.open(proof) else { return Ok(None) };
        let origin = Some(Origin { service: &proof.service, remote });
        let (user, credentials) = self.credentials(proof.user.as_bytes(), origin).await?;
        let (Some(user), Credentials { refusal: None, stored_hash, account }) = (user, credentials)
        else {
            return Ok(None);
        };
        let hash = match &proof.app_password {
            None if second_factor::is_on(&account) => return Ok(None),
            None => &*stored_hash,
            Some(label) => match labelled::entry(&account, APP_PASSWORDS, label) {
                Some(entry) if app_passwords::check(entry, origin, Purpose::Protocol).is_ok() => {
                    entry.stored_hash()
                }
                _ => return Ok(None),
            },
        };
        let holds = proof.account == Stamp::of_account(&user, &account)
            && (proof.hash == Stamp::of_password(hash) || self.still_opens(&proof, remote).await?);
        let has_used_app_password = proof.app_password.is_some();
        Ok(holds.then_some(BoundUser { user, service: proof.service, has_used_app_password }))
    }

    /// Whether the password in a proof is right, although its hash has been replaced.
    async fn still_opens(&self, proof: &Proof, remote: Option<IpAddr>) -> Result<bool> {
        let Some(Ok(password)) = proof.password.as_ref().map(hex::decode) else { return Ok(false) };
        let user = proof.user.as_bytes();
        let login = Login { user, password: &password, service: &proof.service, remote };
        let (_, decision) =
            self.read_and_decide(&login, Some((&login).into()), Purpose::Protocol).await;
        Ok(match decision? {
            Decision::Accepted(accepted) => accepted.app_password == proof.app_password,
            Decision::Refused(_) => false,
        })
    }
}
