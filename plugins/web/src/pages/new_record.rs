//! The form for a new user, alias, domain or group. It has only the fields that most need.

use axum::{
    Extension,
    extract::{Path, Query},
};
use rosterd_plugin::{
    Node,
    admin::{
        Failure,
        records::{Create, Describe, FormField, Written},
    },
    fields::MANAGES,
};
use serde::Deserialize;

use super::bulk;
use crate::{
    collection::{Collection, url_with},
    record_form::Item,
    submitted::Submitted,
    view::{Card, Control, Input, Link, Page, Refusal, capitalized},
    visit::{Reply, Visit},
};

/// What the link to this page has filled in.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Preset {
    /// The domain of a name that is typed without one.
    domain: String,
    /// The domain that the new user is to manage.
    manages: String,
}

impl Preset {
    fn domain<'a>(&'a self, visit: &'a Visit) -> &'a str {
        match &visit.me.domains[..] {
            [only] if self.domain.is_empty() => only,
            _ => &self.domain,
        }
    }
}

fn first_fields(collection: Collection) -> &'static [&'static str] {
    match collection {
        Collection::Users => &["fullname", "quota/bytes"],
        Collection::Aliases => &["to"],
        Collection::Domains => &["limits/users", "limits/aliases", "limits/bytes", "quota/bytes"],
        Collection::Groups => &["quota/bytes"],
    }
}

fn items(collection: Collection, known: &[FormField]) -> impl Iterator<Item = Item<'_>> {
    let find = |name: &&str| known.iter().find(|known| known.field.name == *name);
    first_fields(collection).iter().filter_map(find).filter_map(Item::of)
}

pub async fn show(
    visit: Extension<Visit>,
    Path(collection): Path<String>,
    Query(preset): Query<Preset>,
) -> Reply {
    page(&visit, Collection::of_url(&collection)?, &preset, None).await
}

async fn page(
    visit: &Visit,
    collection: Collection,
    preset: &Preset,
    refusal: Option<&Refusal<'_>>,
) -> Reply {
    let known = visit.call(&Describe { collection: collection.name().into() }).await?;
    let path = format!("/new/{}", collection.name());
    let action = url_with(&path, &[("domain", &preset.domain), ("manages", &preset.manages)]);
    let mut form = visit.form("new", &action, &format!("Add {}", collection.singular()));
    form = form.input(name_input(collection, preset.domain(visit)).required().focused());
    if collection == Collection::Users {
        let password = Input::new("password", "Password", Control::Password("new-password"));
        form = form
            .input(password.hint("Leave it empty to get a link with which they choose their own."));
    }
    for item in items(collection, &known) {
        form = form.input(item.input(None, None));
    }
    let title = match preset.manages.as_str() {
        "" => format!("New {}", collection.singular()),
        domain => format!("New admin of {domain}"),
    };
    let parent = match preset.domain.as_str() {
        "" => Link::new(capitalized(collection.name()), format!("/{}", collection.name())),
        domain => Link::new(domain, Collection::Domains.url_of(domain)),
    };
    Ok(visit.show(
        Page::new(title)
            .below(parent)
            .with(Card::untitled().with(form.after(refusal)))
            .after(refusal),
    ))
}

fn name_input(collection: Collection, domain: &str) -> Input {
    let address = Input::line("name", "Address");
    match collection {
        Collection::Users if domain.is_empty() => address
            .placeholder("amy@example.org")
            .hint("A user who only needs FTP can have a plain name."),
        Collection::Users => address.suffix(format!("@{domain}")),
        Collection::Aliases if domain.is_empty() => address
            .placeholder("sales@example.org")
            .hint("@example.org takes all mail that nobody else gets."),
        Collection::Aliases => address
            .suffix(format!("@{domain}"))
            .hint("A single @ takes all mail that nobody else gets."),
        Collection::Domains => Input::line("name", "Domain").placeholder("example.org"),
        Collection::Groups => Input::line("name", "Name").placeholder("staff"),
    }
}

pub async fn create(
    visit: Extension<Visit>,
    Path(collection): Path<String>,
    Query(preset): Query<Preset>,
    form: Extension<Submitted>,
) -> Reply {
    let collection = Collection::of_url(&collection)?;
    let mut name = form.optional("name").unwrap_or_default();
    let domain = preset.domain(&visit);
    let has_domain = name.trim_end_matches('@').contains('@');
    if collection.has_addresses() && !has_domain && !domain.is_empty() {
        name = format!("{}@{domain}", name.trim_end_matches('@'));
    }
    let mut written = match write(&visit, collection, &name, &preset, &form).await {
        Ok(written) => written,
        Err(failure) => {
            return page(&visit, collection, &preset, Some(&Refusal::new("new", &form, failure)))
                .await;
        }
    };
    let url = collection.url_of(&name);
    let added = format!("Added {name}.");
    if collection != Collection::Users || !form.text("password").is_empty() {
        return Ok(visit.redirect_after(&url, &added, written));
    }
    match bulk::invite(&visit, &[name], &url).await {
        Ok(page) => Ok(visit.show_after(page, &added, written)),
        Err(_) => {
            written
                .warnings
                .push("their invitation could not be made: make one under Security".into());
            Ok(visit.redirect_after(&url, &added, written))
        }
    }
}

async fn write(
    visit: &Visit,
    collection: Collection,
    name: &str,
    preset: &Preset,
    form: &Submitted,
) -> Result<Written, Failure> {
    let known = visit.call(&Describe { collection: collection.name().into() }).await?;
    let mut fields = Node::EMPTY;
    for item in items(collection, &known) {
        if let Some(content) = item.parse_new(&form.text(item.path()))? {
            set(&mut fields, item.path(), content);
        }
    }
    if !preset.manages.is_empty() {
        set(&mut fields, MANAGES, Node::list([preset.manages.as_str().into()]));
    }
    let password = form.text("password");
    let password = if password.is_empty() { None } else { Some(password) };
    visit
        .call(&Create { collection: collection.name().into(), name: name.into(), fields, password })
        .await
}

fn set(node: &mut Node, path: &str, content: Node) {
    let Some(children) = node.children_mut() else { return };
    match path.split_once('/') {
        Some((name, rest)) => set(children.entry(name.into()).or_default(), rest, content),
        None => drop(children.insert(path.into(), content)),
    }
}
