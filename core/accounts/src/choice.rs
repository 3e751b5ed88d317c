//! Which of a user's passwords a login is checked against.
//!
//! | Purpose | Main password | With `totp` | App password |
//! |---|---|---|---|
//! | a protocol | yes | no | yes |
//! | a change of password | yes | no | no |
//! | the web pages | yes | yes, and a code follows | no |
//!
//! The purpose comes from the call that was made, never from the name of the service, which a client
//! can choose.

use rosterd_password::Hash;
use rosterd_plugin::Node;

use crate::{
    app_passwords,
    labelled::Entry,
    rules::{Origin, Refusal},
    second_factor,
};

/// What a password is checked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Protocol,
    PasswordChange,
    Pages,
}

/// The slow hashes that a login's password can match. The main password has the position 0.
pub struct Candidates<'a> {
    /// It is empty if the main password does not work here.
    pub main_hash: &'a [u8],
    /// The app passwords that came from another program, and open this service.
    pub imported: Vec<Entry<'a>>,
    needs_second_factor: bool,
}

impl<'a> Candidates<'a> {
    pub const NONE: Self =
        Self { main_hash: b"", imported: Vec::new(), needs_second_factor: false };

    pub fn of(
        account: &'a Node,
        main_hash: &'a [u8],
        origin: Option<Origin>,
        purpose: Purpose,
    ) -> Self {
        let needs_second_factor = purpose != Purpose::Pages && second_factor::is_on(account);
        let opens_this = |entry: &Entry| app_passwords::check(*entry, origin, purpose).is_ok();
        Self {
            // The main password is then not even looked at, so nothing shows whether it was right.
            main_hash: if needs_second_factor { b"" } else { main_hash },
            imported: app_passwords::imported(account).filter(opens_this).collect(),
            needs_second_factor,
        }
    }

    /// Each stored hash, by its position.
    pub fn hashes(&self) -> impl Iterator<Item = &'a [u8]> {
        [self.main_hash].into_iter().chain(self.imported.iter().map(Entry::stored_hash))
    }

    /// The label of the candidate at a position; none for the main password.
    pub fn label(&self, position: usize) -> Option<String> {
        Some(self.imported.get(position.checked_sub(1)?)?.label.into())
    }

    /// Why a login fails whose password matches none of them.
    pub fn mismatch(&self) -> Refusal {
        match Hash::parse(self.main_hash) {
            _ if self.needs_second_factor => Refusal::SecondFactor,
            Err(error) if self.imported.is_empty() => Refusal::UnusableHash(error),
            _ => Refusal::WrongPassword,
        }
    }
}
