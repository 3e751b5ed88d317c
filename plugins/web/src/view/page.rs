//! A whole page: its layout, its heading and its cards.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{self, IntoResponse, Response},
};
use rosterd_plugin::admin::{Failure, FailureKind};

use super::{Badge, Button, Html, Link, Paragraph, Refusal, sentence};
use crate::{cookies::Notice, pages::assets};

#[derive(Default)]
pub struct Page {
    title: String,
    /// The page above it.
    parent: Option<Link>,
    badges: Vec<Badge>,
    actions: Vec<Html>,
    tabs: Vec<Link>,
    parts: Vec<Html>,
    status: StatusCode,
}

impl Page {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub fn of_failure(failure: &Failure) -> Self {
        let (title, advice) = match failure.kind {
            FailureKind::NotLoggedIn | FailureKind::Denied => ("Not allowed", None),
            FailureKind::Absent => ("Not found", None),
            FailureKind::Conflict | FailureKind::Invalid => ("That did not work", None),
            FailureKind::Unavailable => (
                "Please try later",
                Some(
                    "The accounts cannot be reached just now. Nothing has been changed. Reload this page in a moment.",
                ),
            ),
            FailureKind::Unknown => (
                "Please look again",
                Some("The change may or may not have been saved. Look before you try it again."),
            ),
        };
        // The reason for an outage can name the database, which is the operator's business.
        let text = advice.map_or_else(|| sentence(&failure.message), String::from);
        let card =
            Card::untitled().with(Paragraph(text)).with(Link::new("Go to the start page", "/"));
        Self { status: status_of(failure), ..Self::new(title).with(card) }
    }

    pub fn with(mut self, part: impl Into<Html>) -> Self {
        self.parts.push(part.into());
        self
    }

    pub fn below(self, parent: Link) -> Self {
        Self { parent: Some(parent), ..self }
    }

    pub fn badges(self, badges: Vec<Badge>) -> Self {
        Self { badges, ..self }
    }

    pub fn tabs(self, tabs: Vec<Link>) -> Self {
        Self { tabs, ..self }
    }

    /// Adds a link or a button beside the title.
    pub fn action(mut self, action: impl Into<Html>) -> Self {
        self.actions.push(action.into());
        self
    }

    /// Gives it the status that says why a form on it was refused, if one was.
    pub fn after(self, refusal: Option<&Refusal>) -> Self {
        Self { status: refusal.map_or(self.status, |refusal| status_of(&refusal.failure)), ..self }
    }
}

fn status_of(failure: &Failure) -> StatusCode {
    match failure.kind {
        FailureKind::NotLoggedIn | FailureKind::Denied => StatusCode::FORBIDDEN,
        FailureKind::Absent => StatusCode::NOT_FOUND,
        FailureKind::Conflict => StatusCode::CONFLICT,
        FailureKind::Invalid => StatusCode::BAD_REQUEST,
        FailureKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        FailureKind::Unknown => StatusCode::GATEWAY_TIMEOUT,
    }
}

#[derive(Template)]
#[template(path = "layout.html")]
pub struct Layout {
    pub page: Page,
    pub notice: Option<Notice>,
    pub undo: Option<Button>,
    pub navigation: Vec<Link>,
    pub user: Option<Link>,
    pub log_out: Option<Button>,
    pub is_read_only: bool,
}

impl Layout {
    /// The layout for someone who is not logged in.
    pub fn bare(page: Page) -> Self {
        Self {
            page,
            notice: None,
            undo: None,
            navigation: Vec::new(),
            user: None,
            log_out: None,
            is_read_only: false,
        }
    }

    fn asset(&self, file: &str) -> String {
        assets::url(file)
    }
}

impl IntoResponse for Layout {
    fn into_response(self) -> Response {
        (self.page.status, response::Html(self.to_string())).into_response()
    }
}

/// One topic of a page.
#[derive(Default, Template)]
#[template(path = "card.html")]
pub struct Card {
    title: String,
    intro: String,
    parts: Vec<Html>,
    /// The script loads it again and again.
    is_live: bool,
}

impl Card {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub fn untitled() -> Self {
        Self::default()
    }

    pub fn intro(self, intro: impl Into<String>) -> Self {
        Self { intro: intro.into(), ..self }
    }

    pub fn with(mut self, part: impl Into<Html>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Makes the browser keep it up to date. A page has at most one such card.
    pub fn live_if(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }
}
