//! Turns a login into MACs, so that it can be remembered without its password or its user's name.

use std::net::IpAddr;

use hmac::{Hmac, KeyInit, Mac};
use rosterd_plugin::{Error, Login, Result};
use sha2::Sha256;

use crate::{bans::network, choice::Candidates};

/// Whom a login is for.
pub struct Subject<'a> {
    /// The name as it is stored, which may differ from the one in the login.
    pub name: &'a [u8],
    pub identity: &'a str,
    pub candidates: &'a Candidates<'a>,
    /// Whether the account's rules allow the login.
    pub is_allowed: bool,
}

/// The MACs of one login.
#[derive(Clone, Copy)]
pub struct Fingerprint {
    /// The MAC of the user and the stored hash. A new password gives a new one, with no failures.
    pub account: u128,
    /// The MAC of the account, the other candidates, and the password that the client sent.
    pub password: u128,
    pub address: Option<AddressFingerprint>,
    /// Whether the account's rules allow the login. If they do not, even the right password does
    /// not make the address familiar.
    pub allowed_by_rules: bool,
    pub has_several_candidates: bool,
}

/// The MACs that involve the client's address.
#[derive(Clone, Copy)]
pub struct AddressFingerprint {
    pub remote: IpAddr,
    pub alone: u128,
    /// The MAC of the address and the user's identity, which stays the same under a new password.
    pub with_user: u128,
    /// The MAC of the address and the account.
    pub with_account: u128,
}

/// The first byte of each MAC's input, which keeps the kinds of MAC apart.
#[derive(Clone, Copy)]
enum Kind {
    Account,
    Address,
    AddressWithUser,
    Code,
    Password,
}

/// A random key that never leaves the process.
pub struct FingerprintKey(Hmac<Sha256>);

impl FingerprintKey {
    pub fn random() -> Result<Self> {
        let mut key = [0; 64];
        getrandom::fill(&mut key).map_err(Error::unavailable)?;
        Ok(Self(Hmac::new(&key.into())))
    }

    pub fn fingerprint(&self, subject: &Subject, login: &Login) -> Fingerprint {
        let candidates = subject.candidates;
        let account = self.mac(Kind::Account, [subject.name, candidates.main_hash]);
        let account_bytes = account.to_le_bytes();
        let other_hashes = candidates.hashes().skip(1);
        let password = self
            .mac(Kind::Password, [&account_bytes, login.password].into_iter().chain(other_hashes));
        let address = login.remote.map(|remote| {
            let alone = self.mac(Kind::Address, [&network_of(remote)[..]]);
            let with_user = self.address_with_user(subject.identity, remote);
            AddressFingerprint { remote, alone, with_user, with_account: account ^ alone }
        });
        Fingerprint {
            account,
            password,
            address,
            allowed_by_rules: subject.is_allowed,
            has_several_candidates: !candidates.imported.is_empty(),
        }
    }

    /// The bucket of the guesses at a second factor's code. It has no address, since whoever has the
    /// password could otherwise get another allowance with each.
    pub fn code_bucket(&self, user: &str, stored_key: &[u8]) -> u128 {
        self.mac(Kind::Code, [user.as_bytes(), stored_key])
    }

    /// See [`AddressFingerprint::with_user`].
    pub fn address_with_user(&self, identity: &str, remote: IpAddr) -> u128 {
        self.mac(Kind::AddressWithUser, [identity.as_bytes(), &network_of(remote)])
    }

    /// The first 128 bits of the MAC of `parts`, each preceded by its length.
    fn mac<'a>(&self, kind: Kind, parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
        let mut mac = self.0.clone().chain_update([kind as u8]);
        for part in parts {
            mac.update(&(part.len() as u32).to_le_bytes());
            mac.update(part);
        }
        let mut first_half = [0; 16];
        first_half.copy_from_slice(&mac.finalize().into_bytes()[..16]);
        u128::from_le_bytes(first_half)
    }
}

/// The bytes that stand for a client's network.
fn network_of(remote: IpAddr) -> [u8; 16] {
    match network::of_client(remote).addr() {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}
