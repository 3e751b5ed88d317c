//! The second factor: codes from an authenticator app (RFC 6238), and recovery codes.
//!
//! ```yaml
//! totp:
//!   password: $totp$sha1$JBSWY3DPEHPK3PXP…
//!   recovery_codes:
//!     password: $random$sha256$… $random$sha256$…
//! ```
//!
//! The time step of the last code that was accepted is an expiring record. It only ever rises, in a
//! conditional commit, so of two servers that are given the same code one accepts it.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rosterd_check::credentials::{RECOVERY_CODES, parse_totp_key, stored_totp_key};
use rosterd_plugin::{
    Key, Node, Outcome, Result, Write,
    admin::{Failure, FailureKind, credentials::TotpProposal},
    domain_of,
    fields::{SECRET_NAME, TOTP},
};
use rosterd_store::{Actor, Kept, Update};
use totp_rs::{Builder, Secret};

use crate::{Accounts, Editor, editor::invalid, secrets, sessions::Stamp};

const RECOVERY_CODE_COUNT: usize = 10;
/// RFC 4226 requires 128 bits, and recommends 160.
const MIN_KEY_BYTES: usize = 16;
const KEY_BYTES: usize = 20;
/// A code works for 90 seconds. The rest is for servers whose clocks differ.
const USED_STEP_IS_KEPT: SignedDuration = SignedDuration::from_mins(15);

/// Whether a user has a second factor. One that cannot be read counts, and takes no code.
pub fn is_on(account: &Node) -> bool {
    let mut fields = account.children().iter();
    fields.any(|(name, content)| name.eq_ignore_ascii_case(TOTP) && !content.is_empty())
}

/// The key as it is stored; empty if there is none.
pub fn stored_key(account: &Node) -> &[u8] {
    account.get([TOTP, SECRET_NAME]).and_then(Node::value).unwrap_or_default()
}

fn recovery_codes(account: &Node) -> &str {
    account.get([TOTP, RECOVERY_CODES, SECRET_NAME]).and_then(Node::text).unwrap_or_default()
}

pub fn recovery_codes_left(account: &Node) -> usize {
    recovery_codes(account).split_whitespace().count()
}

/// The time step that a code is for, if that is now or one step away.
fn step_of(key: &[u8], code: &str) -> Option<u64> {
    let now = Timestamp::now().as_second().unsigned_abs();
    // Keys from other programs may be shorter than the RFC allows.
    let totp = Builder::new().with_secret(key).build_noncompliant();
    totp.check(&code.replace(' ', ""), now)
}

fn proposed_key(text: &str) -> Result<Secret, Failure> {
    let key = Secret::try_from_base32(text).ok().filter(|key| key.len() >= MIN_KEY_BYTES);
    key.filter(|key| key.len() <= 64)
        .ok_or_else(|| invalid("key", "expected a key of 16 to 64 bytes in base 32"))
}

impl Editor<'_> {
    /// Draws a key for a second factor, unless one is given. It stores nothing.
    pub fn propose_totp(&self, key: Option<&str>) -> Result<TotpProposal, Failure> {
        let key = match key {
            Some(key) => proposed_key(key)?,
            None => Secret::from(secrets::random_bytes::<KEY_BYTES>()?),
        };
        let key = key.to_base32();
        let name = self.user.name();
        let issuer = utf8_percent_encode(domain_of(name).unwrap_or("rosterd"), NON_ALPHANUMERIC);
        let account = utf8_percent_encode(name, NON_ALPHANUMERIC);
        let uri = format!("otpauth://totp/{issuer}:{account}?secret={key}&issuer={issuer}");
        Ok(TotpProposal { key, uri })
    }

    /// Turns the second factor on, and gives the recovery codes this once. `code` shows that the user's
    /// app has the key, and is used up.
    pub async fn enable_totp(&self, key: &str, code: Option<&str>) -> Result<Vec<String>, Failure> {
        if is_on(&self.record) {
            let message = format!("{} has a second factor: disable it first", self.user.name());
            return Err(Failure::new(FailureKind::Conflict, message));
        }
        let key = proposed_key(key)?;
        let stored_key = stored_totp_key(&key.to_base32());
        if let Some(code) = code {
            let wrong = "the code is wrong: try the next one, and check the device's clock";
            let step = step_of(&key, code).ok_or_else(|| invalid("code", wrong))?;
            self.accounts.use_step(self.identity(), stored_key.as_bytes(), step).await?;
        }
        let codes: Vec<_> =
            (0..RECOVERY_CODE_COUNT).map(|_| secrets::random_letters()).collect::<Result<_>>()?;
        let digests =
            Vec::from_iter(codes.iter().map(|code| secrets::stored_form_of_letters(code)));
        let stamp = Stamp::of_second_factor(stored_key.as_bytes());
        let content = Node::from_iter([
            (SECRET_NAME, stored_key.into()),
            (RECOVERY_CODES, Node::from_iter([(SECRET_NAME, digests.join(" ").into())])),
        ]);
        let write = self.if_unchanged(TOTP)?.replace(self.path(TOTP)?, content);
        self.commit_and_end_sessions(write, stamp).await?;
        Ok(codes)
    }

    /// Turns the second factor off.
    pub async fn disable_totp(&self) -> Result<(), Failure> {
        if !is_on(&self.record) {
            let message = format!("{} has no second factor", self.user.name());
            return Err(Failure::new(FailureKind::Absent, message));
        }
        let mut write = Write::new();
        for name in self.record.children().keys().filter(|name| name.eq_ignore_ascii_case(TOTP)) {
            write = write.delete(self.path(name)?);
        }
        self.commit_and_end_sessions(write, Stamp::of_second_factor(b"")).await
    }
}

impl Accounts {
    /// Whether `code` is the user's and has not been used. If so, it is used now. The history names
    /// `actor` for a recovery code.
    pub(crate) async fn use_code(
        &self,
        user: &Key,
        account: &Node,
        code: &str,
        actor: &Actor,
    ) -> Result<bool> {
        if let Some(letters) = secrets::letters_in(code.as_bytes()) {
            return self.use_recovery_code(user, &secrets::stored_form(&letters), actor).await;
        }
        let stored_key = stored_key(account);
        let bucket = self.fingerprint_key.code_bucket(user.name(), stored_key);
        let check = || step_of(&parse_totp_key(stored_key).ok()?, code);
        let step = self.memory.try_code(bucket, Instant::now(), check)?;
        let Some(step) = step else { return Ok(false) };
        self.use_step(crate::owners::identity(user, account), stored_key, step).await
    }

    /// Notes that the code of a time step has been used. It is false if that or a later one has been.
    async fn use_step(&self, identity: &str, stored_key: &[u8], step: u64) -> Result<bool> {
        let name = secrets::digest(&[identity.as_bytes(), stored_key]);
        let expires = Timestamp::now() + USED_STEP_IS_KEPT;
        let raise = move |used: Option<Kept<u64>>| match used {
            Some(used) if used.value >= step => Update::Keep,
            _ => Update::Put(Kept { value: step, expires }),
        };
        self.store.expiring("totp").update(&name, raise).await
    }

    async fn use_recovery_code(&self, user: &Key, digest: &str, actor: &Actor) -> Result<bool> {
        let path = user.path().child(TOTP)?.child(RECOVERY_CODES)?.child(SECRET_NAME)?;
        let store = self.store.with_actor(actor.clone());
        // A write is declined if another code was used meanwhile, and there are only so many.
        for _ in 0..RECOVERY_CODE_COUNT {
            store.catch_up(&path).await?;
            let stored = store.get(&path).await?.found().unwrap_or_default();
            let (used, left): (Vec<_>, Vec<_>) = stored
                .text()
                .unwrap_or_default()
                .split_whitespace()
                .partition(|code| *code == digest);
            if used.is_empty() {
                return Ok(false);
            }
            let left = left.join(" ");
            let write = Write::new().if_node(path.clone(), stored).set(path.clone(), left);
            if let Outcome::Done(_) = store.write(write).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
