//! Who has changed what, and taking a change back.

use askama::Template;
use axum::{
    Extension,
    extract::{Path, Query},
};
use rosterd_plugin::{
    Node, Pattern,
    admin::{
        Failure,
        history::{Change, Entry, History, Undo},
    },
};
use serde::Deserialize;

use super::heading::{self, user_url};
use crate::{
    collection::{Collection, escape, url_with},
    cookies::Notice,
    view::{Button, Card, Link, Page, Paragraph, Row, Time, brief},
    visit::{Reply, Visit},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scope {
    path: String,
    after: String,
}

#[derive(Template)]
#[template(path = "history.html")]
pub struct Entries(Vec<ShownEntry>);

struct ShownEntry {
    time: Time,
    actor: String,
    is_undo: bool,
    lines: Vec<Line>,
    is_cut_short: bool,
    undo: Button,
}

struct Line {
    verb: &'static str,
    path: String,
    old: Option<String>,
    new: Option<String>,
}

#[derive(Template)]
#[template(path = "path_search.html")]
pub struct PathSearch<'a> {
    pub action: &'static str,
    pub label: &'static str,
    pub path: &'a str,
}

impl Line {
    fn of(Change { path, old, new }: Change) -> Self {
        let verb = match (&old, &new) {
            (None, _) => "Added",
            (_, None) => "Removed",
            _ => "Changed",
        };
        let shown = |side: Option<Node>| side.filter(|node| !node.is_empty()).as_ref().map(brief);
        Self { verb, path, old: shown(old), new: shown(new) }
    }
}

impl Entries {
    pub fn new(visit: &Visit, entries: Vec<Entry>) -> Self {
        let show = |entry: Entry| ShownEntry {
            time: Time::of_unix(entry.time),
            undo: undo_button(visit, &entry.id)
                .shown_if(visit.can_write() && !entry.changes.iter().all(is_to_credential)),
            actor: entry.actor,
            is_undo: entry.undoes.is_some(),
            lines: entry.changes.into_iter().map(Line::of).collect(),
            is_cut_short: entry.is_cut_short,
        };
        Self(entries.into_iter().map(show).collect())
    }
}

/// The pages cannot undo such a change. The history shows a credential only as its mask.
fn is_to_credential(change: &Change) -> bool {
    change.old.iter().chain(&change.new).all(|side| side.text() == Some("***"))
}

pub fn undo_button(visit: &Visit, id: &str) -> Button {
    visit.button(&format!("/history/{}/undo", escape(id)), "Undo")
}

pub async fn show(visit: Extension<Visit>, Query(scope): Query<Scope>) -> Reply {
    let page = Page::new("History");
    if !visit.me.has_history {
        let text = "This store keeps no history. A store that is a file has its changes in the server's log.";
        return Ok(visit.show(page.with(Card::untitled().with(Paragraph(text.into())))));
    }
    let path = &match scope.path.trim() {
        // A name stands for the records of that name in any collection.
        name if !name.is_empty() && !name.starts_with('/') => format!("/*/{}", name.to_lowercase()),
        path => path.to_owned(),
    };
    let search = PathSearch {
        action: "/history",
        label: "Only this name or path, such as amy@example.org",
        path,
    };
    let url = |after: &str| url_with("/history", &[("path", path), ("after", after)]);
    let card = with_changes(&visit, Card::untitled().with(search), path, scope.after, url).await?;
    Ok(visit.show(page.with(card)))
}

pub async fn show_of_user(
    visit: Extension<Visit>,
    Path(name): Path<String>,
    Query(scope): Query<Scope>,
) -> Reply {
    let user = heading::read(&visit, Collection::Users, &name).await?;
    // This finds their forward too.
    let path = rosterd_plugin::Path::new(["*", &user.name])?;
    let url = |after: &str| url_with(&user_url(&user.name, "history"), &[("after", after)]);
    let card = with_changes(&visit, Card::untitled(), path.as_str(), scope.after, url).await?;
    Ok(visit.show(heading::user_page(&visit, &user, "history").with(card)))
}

/// Adds a page of changes to a card. `url` gives the link to the page after an id.
async fn with_changes(
    visit: &Visit,
    mut card: Card,
    path: &str,
    after: String,
    url: impl Fn(&str) -> String,
) -> Result<Card, Failure> {
    let path = if path.is_empty() { None } else { Some(Pattern::parse(path)?) };
    let after = if after.is_empty() { None } else { Some(after) };
    let found = visit.call(&History { path, after, limit: None }).await?;
    if found.entries.is_empty() {
        let text = if found.next.is_some() {
            "None of the latest changes is here."
        } else {
            "There are no changes to show."
        };
        card = card.with(Paragraph(text.into()));
    }
    card = card.with(Entries::new(visit, found.entries));
    if let Some(next) = found.next {
        card = card.with(Row(vec![Link::new("Older changes", url(&next)).button().into()]));
    }
    Ok(card)
}

pub async fn undo(visit: Extension<Visit>, Path(id): Path<String>) -> Reply {
    let undone = visit.call(&Undo { id, credentials: false }).await?;
    let mut text = if undone.records == 0 { "Nothing was undone." } else { "Undone." }.to_owned();
    if !undone.kept.is_empty() {
        text += &format!(" These stay as they are: {}.", undone.kept.join("; "));
    }
    // The page that had the button may be of a record that is gone now.
    let history =
        if visit.is_admin() { "/history".into() } else { user_url(visit.user(), "history") };
    let notice =
        Notice { text, undo: None, is_warning: undone.records == 0 || !undone.kept.is_empty() };
    Ok(visit.redirect(&history, notice))
}
