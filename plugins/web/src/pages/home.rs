//! The start page: an overview for the operator, and for anyone else what they manage.

use axum::{
    Extension,
    response::{IntoResponse, Redirect},
};
use rosterd_plugin::admin::{history::History, records::Search};

use super::{history, list, status};
use crate::{
    collection::Collection,
    view::{Card, Link, Page, Row},
    visit::{Reply, Visit},
};

/// How many domains and changes the overview has.
const SHOWN: usize = 6;

pub async fn show(visit: Extension<Visit>) -> Reply {
    if visit.is_operator() {
        return overview(&visit).await;
    }
    let url = match &visit.me.domains[..] {
        [] => Collection::Users.url_of(visit.user()),
        [domain] => Collection::Domains.url_of(domain),
        _ => "/domains".into(),
    };
    Ok(Redirect::to(&url).into_response())
}

async fn overview(visit: &Visit) -> Reply {
    let search = Search { collection: "domains".into(), limit: Some(SHOWN), ..Search::default() };
    let domains = visit.call(&search).await?;
    let mut page = Page::new("Overview");
    if domains.records.is_empty() {
        let links = vec![
            Link::new("Add a domain", "/new/domains").primary().into(),
            Link::new("Import accounts", "/import").button().into(),
            Link::new("Add a user for FTP", "/new/users").button().into(),
        ];
        let intro = "Begin with the domain whose mail you host, and then add its users. If you come from \
                     PostfixAdmin, mailcow or a password file, import them instead.";
        page = page.with(Card::new("Get started").intro(intro).with(Row(links)));
    } else {
        let mut card = Card::new("Domains").with(list::table(
            Collection::Domains,
            &domains.records,
            false,
            "",
        ));
        if domains.next.is_some() {
            card = card.with(Link::new("All domains", "/domains"));
        }
        page = page.with(card);
        if visit.can_write() {
            page = page.action(Link::new("Add a domain", "/new/domains").button());
            page = page.action(Link::new("Add a user", "/new/users").primary());
        }
    }
    page = page.with(status::summary(visit).await?);
    if visit.me.has_history {
        let changes = visit.call(&History { limit: Some(SHOWN), ..History::default() }).await?;
        let card = Card::new("Latest changes").with(history::Entries::new(visit, changes.entries));
        page = page.with(card.with(Link::new("The whole history", "/history")));
    }
    Ok(visit.show(page))
}
