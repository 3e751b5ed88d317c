//! A user's FTP and SFTP: their usage, credits, statistics, keys and rights.

use axum::{Extension, extract::Path};
use rosterd_plugin::{Node, admin::records::Record};

use super::{
    heading::{self, user_url},
    list,
};
use crate::{
    collection::Collection,
    record_form::{self, Tab},
    submitted::Submitted,
    view::{Card, Cell, Facts, Refusal, Table, count, number_at, size},
    visit::{Reply, Visit},
};

/// The most rows of statistics. Each is one section in one month.
const ROWS: usize = 24;

pub async fn show(visit: Extension<Visit>, Path(name): Path<String>) -> Reply {
    page(&visit, &heading::read(&visit, Collection::Users, &name).await?, None)
}

pub async fn save(
    visit: Extension<Visit>,
    Path(name): Path<String>,
    form: Extension<Submitted>,
) -> Reply {
    let user = heading::read(&visit, Collection::Users, &name).await?;
    match record_form::save(&visit, Collection::Users, &user, &form).await {
        Ok(written) => Ok(visit.redirect_after(&user_url(&user.name, "files"), "Saved.", written)),
        Err(failure) => page(&visit, &user, Some(&Refusal::new(record_form::ID, &form, failure))),
    }
}

fn page(visit: &Visit, user: &Record, refusal: Option<&Refusal>) -> Reply {
    let fields = &user.with_defaults;
    let mut facts = Facts::default();
    facts.add("Files", Cell::part(list::storage(fields, "usage/ftp/bytes")));
    for (section, credits) in children(fields.get(["credits"])) {
        let bytes = credits.text().and_then(|text| text.parse().ok()).unwrap_or_default();
        facts.add(format!("Credits in {section}"), Cell::text(size(bytes)));
    }
    let form =
        record_form::build(visit, &user_url(&user.name, "files"), user, Some(Tab::Files), refusal);
    let page = heading::user_page(visit, user, "files")
        .with(Card::new("FTP and SFTP").with(facts).with(statistics(fields)))
        .with(Card::new("Settings").with(form));
    Ok(visit.show(page.after(refusal)))
}

fn children(node: Option<&Node>) -> Vec<(&str, &Node)> {
    node.map(Node::ordered).unwrap_or_default()
}

fn statistics(user: &Node) -> Table {
    let mut months = Vec::new();
    for (section, years) in children(user.get(["stats"])) {
        for (year, of_year) in years.ordered() {
            for (month, counters) in of_year.ordered() {
                months.push((format!("{year}-{month:0>2}"), section, counters));
            }
        }
    }
    months.sort_by(|one, other| other.0.cmp(&one.0));
    let mut table = Table::new(
        &["Month", "Section", "Uploaded", "Downloaded"],
        "Nothing has been transferred yet.",
    );
    for (month, section, counters) in months.into_iter().take(ROWS) {
        let transferred = |direction: &str| {
            let number =
                |what: &str| number_at(counters, &format!("{what}{direction}")).unwrap_or_default();
            Cell::text(format!("{} in {} files", size(number("bytes")), count(number("files"))))
        };
        table.add_row([
            Cell::text(month),
            Cell::text(section),
            transferred("uploaded"),
            transferred("downloaded"),
        ]);
    }
    table
}
