//! A list of users, aliases, domains or groups, with its search.

use askama::Template;
use axum::{
    Extension,
    extract::{Path, Query},
};
use rosterd_plugin::{
    Node,
    admin::{
        Failure,
        records::{RecordPage, Row, Search},
    },
    is_domain,
};
use serde::Deserialize;

use super::heading;
use crate::{
    collection::{Collection, url_with},
    view::{
        self, Cell, Html, Link, Meter, Page, Table, capitalized, count, number_at, size, text_at,
        texts_at, time_at,
    },
    visit::{Reply, Visit},
};

/// The most targets that an alias's row names.
const TARGETS_SHOWN: usize = 3;

/// What narrows a list.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// What was typed: the start of a name, or a domain.
    q: String,
    domain: String,
    group: String,
    after: String,
}

fn non_empty(text: &str) -> Option<String> {
    if text.is_empty() { None } else { Some(text.into()) }
}

impl Filter {
    /// The first `limit` records after `after`.
    pub async fn search(
        &self,
        visit: &Visit,
        collection: Collection,
        after: &str,
        limit: Option<usize>,
    ) -> Result<RecordPage, Failure> {
        let typed = self.q.trim();
        let search = Search {
            collection: collection.name().into(),
            prefix: typed.into(),
            domain: non_empty(&self.domain),
            group: non_empty(&self.group),
            manages: None,
            after: non_empty(after),
            limit,
        };
        let domain = typed.trim_start_matches('@');
        let may_be_domain = collection.has_addresses()
            && search.domain.is_none()
            && domain.contains('.')
            && is_domain(domain);
        if may_be_domain {
            let in_domain =
                Search { prefix: String::new(), domain: Some(domain.into()), ..search.clone() };
            let page = visit.call(&in_domain).await?;
            if !page.records.is_empty() {
                return Ok(page);
            }
        }
        visit.call(&search).await
    }

    /// The URL of `path` with this filter, from after the name `after`.
    fn url(&self, path: &str, after: &str) -> String {
        url_with(
            path,
            &[("q", &self.q), ("domain", &self.domain), ("group", &self.group), ("after", after)],
        )
    }
}

#[derive(Template)]
#[template(path = "list.html")]
struct List<'a> {
    collection: Collection,
    filter: &'a Filter,
    /// This page's own URL.
    url: String,
    csrf_token: &'a str,
    has_bulk_actions: bool,
    table: Html,
    summary: String,
    links: Vec<Link>,
}

#[derive(Template)]
#[template(
    source = r#"<span class="pick"><input type="checkbox" name="name" value="{{ name }}" aria-label="Select {{ name }}">{{ link }}</span>"#,
    ext = "html"
)]
struct Selectable<'a> {
    name: &'a str,
    link: Link,
}

pub async fn show(
    visit: Extension<Visit>,
    Path(collection): Path<String>,
    Query(filter): Query<Filter>,
) -> Reply {
    let collection = Collection::of_url(&collection)?;
    let name = collection.name();
    let path = format!("/{name}");
    let found = filter.search(&visit, collection, &filter.after, None).await?;
    let can_change = visit.can_write()
        && (visit.is_operator() || (visit.is_admin() && collection.has_addresses()));

    let mut links = Vec::new();
    if !filter.after.is_empty() {
        links.push(Link::new("First page", filter.url(&path, "")).button());
    }
    if let Some(next) = &found.next {
        links.push(Link::new("Next page", filter.url(&path, next)).button());
    }
    if !found.records.is_empty() {
        links.push(Link::new("Download as CSV", filter.url(&format!("/export/{name}"), "")));
    }
    let shown = found.records.len();
    let list = List {
        collection,
        filter: &filter,
        url: filter.url(&path, &filter.after),
        csrf_token: visit.csrf_token(),
        has_bulk_actions: can_change && shown > 0,
        table: table(collection, &found.records, can_change, &if_empty(collection, &filter)).into(),
        summary: match (shown, &found.next) {
            (_, Some(_)) => format!("{shown} shown, and more follow"),
            (1, None) => format!("1 {}", collection.singular()),
            (_, None) => format!("{shown} {name}"),
        },
        links,
    };

    let mut page = Page::new(capitalized(name));
    for (parent, record) in
        [(Collection::Domains, &filter.domain), (Collection::Groups, &filter.group)]
    {
        if !record.is_empty() {
            page = Page::new(format!("{} in {record}", capitalized(name)))
                .below(Link::new(record, parent.url_of(record)));
        }
    }
    if can_change {
        let url = url_with(&format!("/new/{name}"), &[("domain", &filter.domain)]);
        page = page.action(Link::new(format!("Add {}", collection.singular()), url).primary());
    }
    Ok(visit.show(page.with(list)))
}

fn if_empty(collection: Collection, filter: &Filter) -> String {
    if !filter.q.trim().is_empty() {
        return format!("No {} begins with “{}”.", collection.singular(), filter.q.trim());
    }
    let purpose = match collection {
        Collection::Users => "A user has a mailbox and a password, and can log in.",
        Collection::Aliases => {
            "An alias, such as sales@example.org, passes its mail on to other addresses."
        }
        Collection::Domains => {
            "A domain stands for one customer. It holds their users, aliases and limits."
        }
        Collection::Groups => {
            "A group gives its members defaults, such as a quota or their FTP rights."
        }
    };
    format!("There are no {} here yet. {purpose}", collection.name())
}

pub fn table(collection: Collection, rows: &[Row], is_selectable: bool, if_empty: &str) -> Table {
    let headings: &[&str] = match collection {
        Collection::Users => &["User", "Name", "Mail", "Last login", "State"],
        Collection::Aliases => &["Alias", "Goes to", "State"],
        Collection::Domains => &["Domain", "Limits", "State"],
        Collection::Groups => &["Group", "Quota", "State"],
    };
    let mut table = Table::new(headings, if_empty);
    for Row { name, fields } in rows {
        let link = Link::new(name, collection.url_of(name));
        let first =
            if is_selectable { Cell::part(Selectable { name, link }) } else { Cell::part(link) };
        let middle = match collection {
            Collection::Users => vec![
                Cell::text(text_at(fields, "fullname")),
                Cell::part(storage(fields, "usage/mail/bytes")),
                Cell::time_or(time_at(fields, "last_login"), "never"),
            ],
            Collection::Aliases => vec![Cell::text(targets(fields))],
            Collection::Domains => vec![Cell::text(limits(fields))],
            Collection::Groups => {
                vec![Cell::text(number_at(fields, "quota/bytes").map(size).unwrap_or_default())]
            }
        };
        let badges = heading::badges(fields).into_iter().map(Html::from);
        let state = Cell::part(view::Row(badges.collect()));
        table.add_row([first].into_iter().chain(middle).chain([state]));
    }
    table
}

/// How much of their quota a user has filled. `counter` is the usage of mail or of files.
pub fn storage(user: &Node, counter: &str) -> Meter {
    let quota = number_at(user, "quota/bytes").filter(|quota| *quota > 0);
    Meter::new(number_at(user, counter).unwrap_or_default(), quota, size)
}

fn targets(alias: &Node) -> String {
    let all = texts_at(alias, "to");
    match all.split_at_checked(TARGETS_SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => all.join(", "),
    }
}

fn limits(domain: &Node) -> String {
    let mut limits = Vec::new();
    for what in ["users", "aliases"] {
        limits.extend(
            number_at(domain, &format!("limits/{what}"))
                .map(|most| format!("{} {what}", count(most))),
        );
    }
    limits.extend(number_at(domain, "limits/bytes").map(size));
    if limits.is_empty() { "none".into() } else { limits.join(", ") }
}
