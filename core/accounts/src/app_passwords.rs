//! App passwords.
//!
//! One that rosterd has generated is found by its digest, so it costs no slow hash, however many a user
//! has. One that was imported has the other program's hash, and is checked as the main password is.

use rosterd_check::credentials::RANDOM_SCHEME;
use rosterd_plugin::{Node, admin::Failure, fields::APP_PASSWORDS};

use crate::{
    Editor, NewEntry,
    choice::Purpose,
    editor::invalid,
    labelled::{self, Entry},
    rules::{Origin, Refusal},
    secrets,
    sessions::WEB,
};

impl Editor<'_> {
    /// Makes an app password, and gives it this once.
    pub async fn add_app_password(&self, new: NewEntry<'_>) -> Result<String, Failure> {
        for service in new.services {
            if !rosterd_plugin::is_one_word(service) || service.contains(',') {
                let message = format!("{service:?}: expected one service, such as imap");
                return Err(invalid("services", message));
            }
            if service.eq_ignore_ascii_case(WEB) {
                return Err(invalid("services", "an app password never opens the web pages"));
            }
        }
        let secret = secrets::random_letters()?;
        self.add_entry(APP_PASSWORDS, new, secrets::stored_form_of_letters(&secret)).await?;
        Ok(secret)
    }

    /// Removes an app password.
    pub async fn delete_app_password(&self, label: &str) -> Result<(), Failure> {
        self.delete_entry(APP_PASSWORDS, "app password", label).await
    }
}

/// The generated app password that a login has sent, if it has sent one.
pub fn find_generated<'a>(account: &'a Node, password: &[u8]) -> Option<Entry<'a>> {
    account.get([APP_PASSWORDS])?;
    labelled::find(account, APP_PASSWORDS, &secrets::letters_in(password)?)
}

/// The app passwords that rosterd has not generated.
pub fn imported(account: &Node) -> impl Iterator<Item = Entry<'_>> {
    let is_imported = |entry: &Entry| !entry.stored_hash().starts_with(RANDOM_SCHEME.as_bytes());
    labelled::entries(account, APP_PASSWORDS).filter(is_imported)
}

/// Checks that an app password opens this service now.
pub fn check(entry: Entry, origin: Option<Origin>, purpose: Purpose) -> Result<(), Refusal> {
    // Any client of Dovecot or REST can call its service `web`.
    let is_for_pages = origin.is_some_and(|origin| origin.service.eq_ignore_ascii_case(WEB));
    if purpose != Purpose::Protocol || is_for_pages {
        return Err(Refusal::NotMainPassword);
    }
    entry.check(origin)
}
