//! A user's password, second factor, app passwords, tokens, sessions and recent logins.

pub mod changes;

use axum::{Extension, extract::Path, response::Response};
use rosterd_plugin::admin::{
    Failure,
    credentials::{Confirmation, Credentials, LabelledSecret, ListCredentials},
    logins::{ListSessions, RecentLogins},
};

use super::heading::{self, user_url};
use crate::{
    collection::Collection,
    submitted::Submitted,
    view::{
        Badge, Card, Cell, Control, Form, Input, Link, Page, Paragraph, Refusal, Row, Secret,
        Table, Time,
    },
    visit::{Reply, Visit},
};

const PASSWORD: &str = "password";
const TOTP: &str = "totp";
const APP_PASSWORDS: &str = "app-passwords";
const TOKENS: &str = "tokens";

const CURRENT_PASSWORD: &str = "confirmation/password";
const CURRENT_CODE: &str = "confirmation/code";

/// The services that an app password can be limited to.
const SERVICES: [&str; 7] = ["imap", "smtp", "pop3", "sieve", "ftp", "sftp", "ldap"];

/// Whose page it is, and what they have.
struct Owner<'a> {
    visit: &'a Visit,
    name: &'a str,
    credentials: Credentials,
    refusal: Option<&'a Refusal<'a>>,
}

pub async fn show(visit: Extension<Visit>, Path(name): Path<String>) -> Reply {
    page(&visit, &name, None).await
}

async fn page(visit: &Visit, name: &str, refusal: Option<&Refusal<'_>>) -> Reply {
    let user = heading::read(visit, Collection::Users, name).await?;
    let credentials = visit.call(&ListCredentials { user: user.name.clone() }).await?;
    let owner = Owner { visit, name: &user.name, credentials, refusal };
    let page = heading::user_page(visit, &user, "security")
        .with(owner.password())
        .with(owner.second_factor())
        .with(owner.app_passwords())
        .with(owner.tokens())
        .with(owner.sessions().await?)
        .with(owner.recent_logins().await?);
    Ok(visit.show(page.after(refusal)))
}

/// The input with which someone confirms a change to their own credentials.
pub fn current_password() -> Input {
    Input::current_password(CURRENT_PASSWORD, "Your current password")
}

pub fn confirmation(form: &Submitted) -> Option<Confirmation> {
    if !form.has(CURRENT_PASSWORD) {
        return None;
    }
    Some(Confirmation { password: form.text(CURRENT_PASSWORD), code: form.optional(CURRENT_CODE) })
}

impl Owner<'_> {
    fn is_visitor(&self) -> bool {
        self.name == self.visit.user()
    }

    fn form(&self, id: &'static str, path: &str, submit: &str) -> Form {
        self.visit.form(id, &user_url(self.name, path), submit)
    }

    /// Asks someone who changes their own credentials for their password and, with `needs_code`, for the
    /// code of their second factor.
    fn confirmed(&self, mut form: Form, needs_code: bool) -> Form {
        if self.is_visitor() {
            form = form.input(current_password());
            if needs_code && self.credentials.has_totp {
                form = form.input(
                    Input::new(CURRENT_CODE, "Code from your authenticator app", Control::Code)
                        .required(),
                );
            }
        }
        form.after(self.refusal)
    }

    fn password(&self) -> Card {
        let form = self
            .form(PASSWORD, PASSWORD, "Change the password")
            .input(Input::new_password("new", "New password"));
        let form = self.confirmed(form, true);
        let mut card = Card::new("Password");
        if self.is_visitor() {
            return card.with(form.folded("Change your password"));
        }
        let state = if self.credentials.has_password {
            "They have a password."
        } else {
            "They have no password yet."
        };
        card = card
            .intro(format!("{state} With an invitation link they choose a new one themselves."));
        if let Some(end) = self.credentials.invited_until {
            card = card.with(Row(vec![
                Paragraph("Their invitation is open until".into()).into(),
                Time::of_unix(end).into(),
            ]));
        }
        let invite = self.visit.button("/users", "Make an invitation link");
        let invite = invite
            .hidden("action", "invite")
            .hidden("name", self.name)
            .hidden("back", &user_url(self.name, "security"));
        card.with(invite).with(form.folded("Set a password for them"))
    }

    fn second_factor(&self) -> Card {
        let card = Card::new("Second factor");
        if self.credentials.has_totp {
            let codes =
                Paragraph(format!("{} recovery codes are left.", self.credentials.recovery_codes));
            let form =
                self.confirmed(self.form(TOTP, "totp/disable", "Turn it off").dangerous(), true);
            return card
                .intro("The password opens only these pages, together with a code. Mail programs need an app password.")
                .with(Row(vec![Badge::good("On").into(), codes.into()]))
                .with(form.folded("Turn the second factor off"));
        }
        let mut state = vec![Badge::plain("Off").into()];
        if self.is_visitor() && self.visit.can_write() {
            state.push(
                Link::new("Set up a second factor", user_url(self.name, TOTP)).button().into(),
            );
        }
        card.intro("With a code from an authenticator app, a stolen password is of no use.")
            .with(Row(state))
    }

    fn app_passwords(&self) -> Card {
        let services = Input::new(
            "services",
            "Only for",
            Control::Checkboxes(SERVICES.map(String::from).into()),
        )
        .hint("With none selected it works for all. A mail program needs imap and smtp.");
        let form = self
            .form(APP_PASSWORDS, APP_PASSWORDS, "Make the app password")
            .input(label("phone"))
            .input(services)
            .input(expiry());
        Card::new("App passwords")
            .intro("Give each phone or mail program a password of its own, which can be removed if the device is lost.")
            .with(self.table(APP_PASSWORDS, &self.credentials.app_passwords, "There are no app passwords yet."))
            .with(self.confirmed(form, false).folded("New app password"))
    }

    fn tokens(&self) -> Card {
        let form = self
            .form(TOKENS, TOKENS, "Make the token")
            .input(label("billing script"))
            .input(expiry());
        let card = Card::new("Tokens")
            .intro(
                "A script that has a token can do through the REST API what this user can do here.",
            )
            .with(self.table(TOKENS, &self.credentials.tokens, "There are no tokens."));
        if !self.is_visitor() && !self.visit.is_operator() {
            return card;
        }
        card.with(self.confirmed(form, false).folded("New token"))
    }

    fn table(&self, kind: &str, entries: &[LabelledSecret], if_empty: &str) -> Table {
        let mut table = Table::new(&["Label", "Works for", "Last used", "Expires", ""], if_empty);
        for entry in entries {
            let works_for = match &entry.services[..] {
                [] if kind == TOKENS => "REST".into(),
                [] => "all services".into(),
                services => services.join(", "),
            };
            let remove =
                self.visit.button(&user_url(self.name, &format!("{kind}/delete")), "Remove");
            table.add_row([
                Cell::text(&entry.label),
                Cell::text(works_for),
                Cell::time_or(entry.last_used, "not yet"),
                Cell::time_or(entry.expires, "never"),
                Cell::part(remove.acting_on("label", &entry.label).dangerous()),
            ]);
        }
        table
    }

    async fn sessions(&self) -> Result<Card, Failure> {
        let sessions = self.visit.call(&ListSessions { user: self.name.into() }).await?;
        let mut table = Table::new(&["Since", "From"], "They are not logged in to these pages.");
        for session in &sessions {
            let address = session.address.map(|address| address.to_string()).unwrap_or_default();
            let note = if session.is_current { " (this browser)" } else { "" };
            table.add_row([Cell::part(Time::of_unix(session.since)), Cell::text(address + note)]);
        }
        let mut card = Card::new("Sessions on these pages").with(table);
        if sessions.iter().any(|session| !session.is_current) {
            let label =
                if self.is_visitor() { "End the other sessions" } else { "End these sessions" };
            card = card.with(self.visit.button(&user_url(self.name, "sessions/end"), label));
        }
        Ok(card)
    }

    async fn recent_logins(&self) -> Result<Card, Failure> {
        let mut table = Table::new(
            &["When", "Service", "From"],
            "There has been no login in the last 90 days.",
        );
        for login in self.visit.call(&RecentLogins { user: self.name.into() }).await? {
            let address = login.address.map(|address| address.to_string()).unwrap_or_default();
            table.add_row([
                Cell::part(Time::of_unix(login.time)),
                Cell::text(login.service),
                Cell::text(address),
            ]);
        }
        Ok(Card::new("Recent logins")
            .intro("The latest for each service and address, to within an hour.")
            .with(table))
    }
}

fn label(example: &str) -> Input {
    Input::line("label", "What it is for").placeholder(example).required()
}

fn expiry() -> Input {
    Input::new("expires", "Expires", Control::Line("date"))
        .hint("Leave it empty, and it works until it is removed.")
}

/// A page with secrets that cannot be shown again.
pub fn show_once(visit: &Visit, name: &str, title: &str, intro: &str, secret: Secret) -> Response {
    let done = Link::new("Done", user_url(name, "security")).primary();
    let card = Card::untitled().intro(intro).with(secret).with(Row(vec![done.into()]));
    visit.show(Page::new(title).with(card))
}
