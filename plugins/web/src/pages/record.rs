//! The main page of a user, an alias, a domain or a group.

use std::time::Duration;

use askama::Template;
use axum::{Extension, extract::Path};
use rosterd_plugin::admin::{
    Failure,
    records::{DomainUsage, Record, Rename, Search, Share},
};
use rosterd_plugin::{domain_of, is_set};

use super::{heading, list};
use crate::{
    collection::{Collection, url_with},
    record_form::{self, Tab},
    submitted::Submitted,
    view::{
        Card, Cell, Facts, Html, Input, Link, Meter, Page, Refusal, Row, count, number_at, size,
        time_at,
    },
    visit::{Reply, Visit},
};

/// A domain's usage takes time in proportion to its users. After this long the page goes without it,
/// and the browser fetches it afterwards.
const USAGE_TIME_LIMIT: Duration = Duration::from_millis(20);

pub async fn show(
    visit: Extension<Visit>,
    Path((collection, name)): Path<(String, String)>,
) -> Reply {
    let collection = Collection::of_url(&collection)?;
    page(&visit, collection, &heading::read(&visit, collection, &name).await?, None).await
}

pub async fn save(
    visit: Extension<Visit>,
    Path((collection, name)): Path<(String, String)>,
    form: Extension<Submitted>,
) -> Reply {
    let collection = Collection::of_url(&collection)?;
    let record = heading::read(&visit, collection, &name).await?;
    match record_form::save(&visit, collection, &record, &form).await {
        Ok(written) => {
            Ok(visit.redirect_after(&collection.url_of(&record.name), "Saved.", written))
        }
        Err(failure) => {
            page(&visit, collection, &record, Some(&Refusal::new(record_form::ID, &form, failure)))
                .await
        }
    }
}

pub async fn rename(
    visit: Extension<Visit>,
    Path(name): Path<String>,
    form: Extension<Submitted>,
) -> Reply {
    let mut to = form.optional("to").unwrap_or_default();
    if let Some(domain) = domain_of(&name).filter(|_| !to.contains('@')) {
        to = format!("{to}@{domain}");
    }
    let request = Rename { name, to };
    match visit.call(&request).await {
        Ok(written) => {
            let what = format!("Renamed {} to {}.", request.name, request.to);
            Ok(visit.redirect_after(&Collection::Users.url_of(&request.to), &what, written))
        }
        Err(failure) => {
            let user = heading::read(&visit, Collection::Users, &request.name).await?;
            page(&visit, Collection::Users, &user, Some(&Refusal::new("rename", &form, failure)))
                .await
        }
    }
}

async fn page(
    visit: &Visit,
    collection: Collection,
    record: &Record,
    refusal: Option<&Refusal<'_>>,
) -> Reply {
    let name = &record.name;
    let url = collection.url_of(name);
    let mut page = match collection {
        Collection::Users => heading::user_page(visit, record, "").with(user_summary(record)),
        Collection::Domains => {
            with_domain_summary(visit, heading::page(visit, collection, record), name).await?
        }
        Collection::Aliases => heading::page(visit, collection, record),
        Collection::Groups => {
            let members = Link::new("Members", url_with("/users", &[("group", name)]));
            heading::page(visit, collection, record).action(members.button())
        }
    };
    let tab = if collection == Collection::Users { Some(Tab::Account) } else { None };
    let form = record_form::build(visit, &url, record, tab, refusal);
    if !form.is_empty() {
        page = page.with(Card::new("Settings").with(form));
    }
    if collection == Collection::Users
        && heading::can_suspend(record)
        && visit.can_write()
        && name != visit.user()
    {
        let to = Input::line("to", "New address")
            .value(name)
            .hint("Their mail, files and aliases go along.");
        let form =
            visit.form("rename", &heading::user_url(name, "rename"), "Rename").input(to.required());
        page = page.with(Card::untitled().with(form.after(refusal).folded("Rename this user")));
    }
    if collection != Collection::Users && visit.me.has_history {
        let path = rosterd_plugin::Path::new([collection.name(), name])?;
        page = page.with(Link::new(
            "History of these settings",
            url_with("/history", &[("path", path.as_str())]),
        ));
    }
    Ok(visit.show(page.after(refusal)))
}

fn user_summary(user: &Record) -> Card {
    let fields = &user.with_defaults;
    let mut facts = Facts::default();
    facts.add("Mail", Cell::part(list::storage(fields, "usage/mail/bytes")));
    if let Some(messages) = number_at(fields, "usage/mail/messages") {
        let most = number_at(fields, "quota/messages").filter(|most| *most > 0);
        facts.add("Messages", Cell::part(Meter::new(messages, most, count)));
    }
    if number_at(fields, "usage/ftp/bytes").is_some() {
        facts.add("Files", Cell::part(list::storage(fields, "usage/ftp/bytes")));
    }
    facts.add("Last login", Cell::time_or(time_at(fields, "last_login"), "never"));
    if !user.disabled_by.is_empty() {
        facts.add("Disabled by", Cell::text(user.disabled_by.join(", ")));
    }
    if is_set(user.fields.get(["disabled"])) && !heading::can_suspend(user) {
        facts.add("Disabled by", Cell::text("the operator, who alone can lift that"));
    }
    Card::new("Usage").with(facts)
}

/// A link that the script replaces with the facts on the page that it leads to.
#[derive(Template)]
#[template(
    source = r#"<p><a href="{{ self.0 }}" data-load>Count its users and aliases</a></p>"#,
    ext = "html"
)]
struct UsageLater(String);

async fn with_domain_summary(visit: &Visit, page: Page, domain: &str) -> Result<Page, Failure> {
    let usage: Html = match tokio::time::timeout(USAGE_TIME_LIMIT, usage(visit, domain)).await {
        Ok(facts) => facts?.into(),
        Err(_) => UsageLater(format!("{}/usage", Collection::Domains.url_of(domain))).into(),
    };
    let link = |label, path| Link::new(label, url_with(path, &[("domain", domain)]));
    let mut links = Vec::new();
    if visit.can_write() {
        links.extend([
            link("Add a user", "/new/users").primary(),
            link("Add an alias", "/new/aliases").button(),
        ]);
    }
    links.extend([link("Users", "/users").button(), link("Aliases", "/aliases").button()]);
    if visit.me.has_history {
        links.push(
            Link::new("History", url_with("/history", &[("path", &format!("/*/*@{domain}"))]))
                .button(),
        );
    }
    let page = page.with(
        Card::new("Users and aliases")
            .with(usage)
            .with(Row(links.into_iter().map(Html::from).collect())),
    );
    if !visit.is_operator() {
        return Ok(page);
    }
    let search =
        Search { collection: "users".into(), manages: Some(domain.into()), ..Search::default() };
    let if_none = "Nobody but the operators manages this domain. An admin can look after its users and aliases.";
    let admins =
        list::table(Collection::Users, &visit.call(&search).await?.records, false, if_none);
    let mut card = Card::new("Admins").with(admins);
    if visit.can_write() {
        let url = url_with("/new/users", &[("domain", domain), ("manages", domain)]);
        card = card.with(Row(vec![Link::new("Invite an admin", url).button().into()]));
    }
    Ok(page.with(card))
}

async fn usage(visit: &Visit, domain: &str) -> Result<Facts, Failure> {
    let usage = visit.call(&DomainUsage { name: domain.into() }).await?;
    let meter = |share: Share, show| Cell::part(Meter::new(share.taken, share.limit, show));
    let mut facts = Facts::default();
    facts.add("Users", meter(usage.users, count));
    facts.add("Aliases", meter(usage.aliases, count));
    facts.add("Total of all quotas", meter(usage.bytes, size));
    Ok(facts)
}

pub async fn show_usage(visit: Extension<Visit>, Path(name): Path<String>) -> Reply {
    let card = Card::untitled().with(usage(&visit, &name).await?);
    Ok(visit.show(
        Page::new("Usage").below(Link::new(&name, Collection::Domains.url_of(&name))).with(card),
    ))
}
