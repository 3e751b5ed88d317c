//! The networks from which logins are refused.

use axum::Extension;
use rosterd_plugin::admin::server::{AddBan, DeleteBan, ListBans};

use crate::{
    cookies::Notice,
    submitted::Submitted,
    view::{Card, Cell, Control, Input, Page, Refusal, Table},
    visit::{Reply, Visit},
};

const DURATIONS: [(&str, &str); 5] = [
    ("1h", "An hour"),
    ("1d", "A day"),
    ("7d", "A week"),
    ("30d", "30 days"),
    ("", "Until it is lifted"),
];

pub async fn show(visit: Extension<Visit>) -> Reply {
    page(&visit, None).await
}

async fn page(visit: &Visit, refusal: Option<&Refusal<'_>>) -> Reply {
    let if_empty =
        "Nobody is banned. An address that sends too many wrong passwords appears here by itself.";
    let mut table = Table::new(&["Network", "Made by", "Until", ""], if_empty);
    for ban in visit.call(&ListBans {}).await? {
        table.add_row([
            Cell::text(&ban.network),
            Cell::text(if ban.is_automatic { "failed logins" } else { "an operator" }),
            Cell::time_or(ban.until, "it is lifted"),
            Cell::part(visit.button("/bans/delete", "Lift").acting_on("network", &ban.network)),
        ]);
    }
    let durations = DURATIONS.map(|(value, label)| (value.into(), label.into()));
    let form = visit
        .form("ban", "/bans", "Ban it")
        .input(
            Input::line("network", "Address or network").placeholder("198.51.100.0/24").required(),
        )
        .input(
            Input::new("duration", "For how long", Control::Select(durations.into())).value("1d"),
        )
        .after(refusal);
    let new = Card::new("New ban")
        .intro("It refuses every login from there, on every server.")
        .with(form);
    Ok(visit.show(Page::new("Bans").with(Card::untitled().with(table)).with(new).after(refusal)))
}

pub async fn add(visit: Extension<Visit>, form: Extension<Submitted>) -> Reply {
    let request = AddBan { network: form.text("network"), duration: form.optional("duration") };
    match visit.call(&request).await {
        Ok(()) => {
            Ok(visit.redirect("/bans", Notice::new(format!("Banned {}.", request.network.trim()))))
        }
        Err(failure) => page(&visit, Some(&Refusal::new("ban", &form, failure))).await,
    }
}

pub async fn delete(visit: Extension<Visit>, form: Extension<Submitted>) -> Reply {
    let request = DeleteBan { network: form.text("network") };
    visit.call(&request).await?;
    Ok(visit.redirect("/bans", Notice::new(format!("Lifted the ban of {}.", request.network))))
}
