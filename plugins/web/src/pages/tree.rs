//! A browser for the whole tree, in which any field can be read, changed, added and deleted.

use askama::Template;
use axum::{Extension, extract::Query};
use rosterd_plugin::{
    Node, Outcome, Path, Step, Write,
    admin::{
        Failure, FailureKind,
        tree::{Get, List},
    },
    json,
};
use serde::Deserialize;

use super::history::PathSearch;
use crate::{
    collection::{no_such_page, url_with},
    cookies::Notice,
    old_value,
    submitted::Submitted,
    view::{Card, Cell, Control, Form, Input, Link, Page, Refusal, Row, Table, brief},
    visit::{Reply, Visit},
};

const PAGE: usize = 100;
/// The names in the path of a record.
const RECORD_DEPTH: usize = 2;

const SET: &str = "set";
const ADD: &str = "add";
const DELETE: &str = "delete";
const VALUE: &str = "value";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    path: String,
    after: String,
}

#[derive(Template)]
#[template(
    source = r#"<nav class="crumbs" aria-label="Path">{% for link in self.0 %}{{ link }}{% endfor %}</nav>"#,
    ext = "html"
)]
struct Crumbs(Vec<Link>);

fn url_of(path: &Path) -> String {
    url_with("/tree", &[("path", if path.depth() == 0 { "" } else { path.as_str() })])
}

fn parse(text: &str) -> Result<Path, Failure> {
    match text.trim().trim_end_matches('/') {
        "" => Ok(Path::root()),
        text => Ok(Path::parse(text)?),
    }
}

pub async fn show(visit: Extension<Visit>, Query(place): Query<Place>) -> Reply {
    page(&visit, &parse(&place.path)?, &place.after, None).await
}

async fn page(visit: &Visit, path: &Path, after: &str, refusal: Option<&Refusal<'_>>) -> Reply {
    let absent = || Failure::new(FailureKind::Absent, format!("{path} is absent"));
    let node = match path.depth() {
        RECORD_DEPTH.. => Some(visit.call(&Get { path: path.clone() }).await?.ok_or_else(absent)?),
        _ => None,
    };
    let search = PathSearch {
        action: "/tree",
        label: "Go to a path, such as /users/amy@example.org",
        path: "",
    };
    let mut card = Card::untitled().with(search).with(crumbs(path));
    let form = |id, submit| {
        visit.form(id, "/tree", submit).hidden("path", path.as_str()).hidden("action", id)
    };
    let is_value = node.as_ref().is_some_and(|node| node.value().is_some());
    if let Some(text) = node.as_ref().and_then(Node::text) {
        let value = Input::new(VALUE, "Value", Control::Lines).value(text);
        card = card.with(
            old_value::add_to(form(SET, "Save"), VALUE, node.as_ref()).input(value).after(refusal),
        );
    }
    if !is_value {
        card = with_children(visit, card, path, node.as_ref(), after).await?;
    }
    if visit.can_write()
        && path.depth() > 0
        && node.as_ref().is_none_or(|node| !is_value || node.is_empty())
    {
        card = card.with(add_form(form(ADD, "Add")).after(refusal).folded("Add something here"));
    }
    if visit.can_write() && node.is_some() {
        let delete = form(DELETE, "Delete it, with all that is below").dangerous();
        card = card.with(delete.after(refusal).folded("Delete this"));
    }
    Ok(visit.show(Page::new("Tree").with(card).after(refusal)))
}

fn crumbs(path: &Path) -> Crumbs {
    let mut links = Vec::new();
    let mut next = Some(path.clone());
    while let Some(place) = next {
        let name = place.names().last().unwrap_or("Everything".into());
        links.insert(0, Link::new(name, url_of(&place)).current_if(place == *path));
        next = place.parent();
    }
    Crumbs(links)
}

/// `node` is what stands at `path`, if that is a record or lies in one.
async fn with_children(
    visit: &Visit,
    card: Card,
    path: &Path,
    node: Option<&Node>,
    after: &str,
) -> Result<Card, Failure> {
    let list = List { path: path.clone(), after: after.into(), limit: PAGE };
    let names = visit.call(&list).await?.unwrap_or_default();
    let headings: &[&str] = if node.is_some() { &["Name", "Value"] } else { &["Name"] };
    let mut table = Table::new(headings, "There is nothing here.");
    for name in &names {
        let link = Cell::part(Link::new(name, url_of(&path.child(name)?)));
        let value = node.map(|node| Cell::text(node.get([name]).map(brief).unwrap_or_default()));
        table.add_row([link].into_iter().chain(value));
    }
    let mut card = card.with(table);
    if let Some(last) = names.get(PAGE - 1) {
        let url = url_with("/tree", &[("path", path.as_str()), ("after", last)]);
        card = card.with(Row(vec![Link::new("Next page", url).button().into()]));
    }
    Ok(card)
}

fn add_form(form: Form) -> Form {
    form.input(Input::line("name", "Name").hint("In a list, - adds an item at the end.").required())
        .input(Input::new(VALUE, "Value", Control::Lines))
        .input(Input::new("json", "The value is JSON, and can have fields", Control::Checkbox))
}

pub async fn change(visit: Extension<Visit>, form: Extension<Submitted>) -> Reply {
    let path = parse(&form.text("path"))?;
    let (action, outcome) = match form.text("action").as_str() {
        SET => (SET, set(&visit, &path, &form).await),
        ADD => (ADD, add(&visit, &path, &form).await),
        DELETE => (DELETE, delete(&visit, &path).await),
        _ => return Err(no_such_page().into()),
    };
    if let Err(failure) = outcome {
        return page(&visit, &path, "", Some(&Refusal::new(action, &form, failure))).await;
    }
    Ok(match path.parent() {
        Some(parent) if action == DELETE => {
            visit.redirect(&url_of(&parent), Notice::new(format!("Deleted {path}.")))
        }
        _ => visit.redirect(&url_of(&path), Notice::new("Saved.")),
    })
}

async fn set(visit: &Visit, path: &Path, form: &Submitted) -> Result<(), Failure> {
    let old = old_value::read(form, VALUE)?.unwrap_or_default();
    let current = visit.call(&Get { path: path.clone() }).await?;
    let write = Write::new().if_node(path.clone(), old).set(path.clone(), form.text(VALUE));
    match send(visit, &write).await? {
        Outcome::Done(_) => Ok(()),
        Outcome::Declined(_) => {
            Err(old_value::conflict(VALUE, &current.as_ref().map(brief).unwrap_or_default()))
        }
    }
}

async fn add(visit: &Visit, path: &Path, form: &Submitted) -> Result<(), Failure> {
    let in_field = |field| move |error| Failure::from(error).in_field(field);
    let child = path.child(form.text("name").trim()).map_err(in_field("name"))?;
    let text = form.text(VALUE);
    let content = if form.has("json") {
        json::parse(text.as_bytes()).map_err(in_field(VALUE))?
    } else {
        text.into()
    };
    let write = Write::new().if_absent(child.clone()).typed(child, Step::Replace(content));
    match send(visit, &write).await? {
        Outcome::Done(_) => Ok(()),
        Outcome::Declined(_) => {
            Err(Failure::new(FailureKind::Conflict, "that name exists").in_field("name"))
        }
    }
}

async fn delete(visit: &Visit, path: &Path) -> Result<(), Failure> {
    if path.depth() < RECORD_DEPTH {
        return Err(no_such_page());
    }
    send(visit, &Write::new().delete(path.clone())).await.map(drop)
}

/// A refusal is shown at the form's value.
async fn send(visit: &Visit, write: &Write) -> Result<Outcome, Failure> {
    visit.call(write).await.map_err(|failure| failure.in_field(VALUE))
}
