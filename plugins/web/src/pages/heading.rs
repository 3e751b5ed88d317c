//! What stands at the top of a record's pages: its name, its state, its buttons and its tabs.

use jiff::Timestamp;
use rosterd_plugin::{
    Node,
    admin::{
        Failure,
        records::{Read, Record},
    },
    domain_of,
    fields::{ALL_DOMAINS, MANAGES},
    is_set,
};

use crate::{
    collection::Collection,
    view::{Badge, Link, Page, capitalized, text_at, texts_at, time_at},
    visit::Visit,
};

const DISABLED: &str = "disabled";

pub async fn read(visit: &Visit, collection: Collection, name: &str) -> Result<Record, Failure> {
    visit.call(&Read { collection: collection.name().into(), name: name.into() }).await
}

/// The URL of one of a user's pages or forms, such as `security`.
pub fn user_url(user: &str, page: &str) -> String {
    format!("{}/{page}", Collection::Users.url_of(user))
}

pub fn badges(fields: &Node) -> Vec<Badge> {
    let mut badges = vec![if is_set(fields.get([DISABLED])) {
        Badge::bad("Disabled")
    } else if time_at(fields, "expires").is_some_and(|end| end <= Timestamp::now().as_second()) {
        Badge::bad("Expired")
    } else {
        Badge::good("Active")
    }];
    let manages = texts_at(fields, MANAGES);
    let notes = [
        (manages.iter().any(|domain| domain == ALL_DOMAINS), "Operator"),
        (manages.iter().any(|domain| domain != ALL_DOMAINS), "Admin"),
        (!text_at(fields, "alias_of").is_empty(), "Alias domain"),
        (is_set(fields.get(["relay"])), "Backup MX"),
        (text_at(fields, "incoming") == "reject", "Rejects mail"),
        (text_at(fields, "incoming") == "defer", "Defers mail"),
    ];
    badges
        .extend(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| Badge::plain(text)));
    badges
}

/// Whether the visitor can disable and enable a record. Only then can they rename or delete it.
pub fn can_suspend(record: &Record) -> bool {
    record.form.iter().any(|known| known.field.name == DISABLED && known.is_editable)
}

/// A page about a record, with nothing below its heading yet.
pub fn page(visit: &Visit, collection: Collection, record: &Record) -> Page {
    let name = &record.name;
    let url = collection.url_of(name);
    let mut page = Page::new(name).badges(badges(&record.with_defaults));
    if visit.is_admin() {
        page = page.below(parent(visit, collection, name));
    }
    let is_own = collection == Collection::Users && name == visit.user();
    if can_suspend(record) && !is_own {
        let button = |action, label| {
            let button = visit.button(&format!("/{}", collection.name()), label);
            button.hidden("action", action).hidden("name", name).hidden("back", &url)
        };
        let is_disabled = is_set(record.fields.get([DISABLED]));
        page = page.action(if is_disabled {
            button("enable", "Enable")
        } else {
            button("disable", "Disable")
        });
        page = page.action(button("delete", "Delete…").dangerous());
    }
    page
}

/// As [`page`], with a user's tabs. `tab` is the end of the URL of the one that is shown.
pub fn user_page(visit: &Visit, user: &Record, tab: &str) -> Page {
    let name = &user.name;
    let mut tabs =
        vec![Link::new("Account", Collection::Users.url_of(name)).current_if(tab.is_empty())];
    let others = [
        ("security", true),
        ("mail", name.contains('@')),
        ("files", true),
        ("history", visit.me.has_history),
    ];
    for (other, _) in others.into_iter().filter(|(_, is_shown)| *is_shown) {
        tabs.push(Link::new(capitalized(other), user_url(name, other)).current_if(other == tab));
    }
    page(visit, Collection::Users, user).tabs(tabs)
}

fn parent(visit: &Visit, collection: Collection, name: &str) -> Link {
    let list = format!("/{}", collection.name());
    let title = capitalized(collection.name());
    let is_managed =
        |domain: &&str| visit.is_operator() || visit.me.domains.iter().any(|own| own == domain);
    match domain_of(name).filter(is_managed) {
        Some(domain) if collection.has_addresses() => Link::new(
            format!("{title} in {domain}"),
            crate::collection::url_with(&list, &[("domain", domain)]),
        ),
        _ => Link::new(title, list),
    }
}
