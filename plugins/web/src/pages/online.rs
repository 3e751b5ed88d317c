//! The FTP and SFTP sessions on every server.

use axum::Extension;
use rosterd_plugin::admin::server::{Kick, Who};

use crate::{
    collection::Collection,
    cookies::Notice,
    submitted::Submitted,
    view::{Card, Cell, Link, Page, Table, Time},
    visit::{Reply, Visit},
};

pub async fn show(visit: Extension<Visit>) -> Reply {
    let headings = ["User", "Service", "From", "Server", "Since", "Doing", ""];
    let mut table = Table::new(&headings, "Nobody is logged in over FTP or SFTP just now.");
    for session in visit.call(&Who {}).await? {
        table.add_row([
            Cell::part(Link::new(&session.user, Collection::Users.url_of(&session.user))),
            Cell::text(session.service),
            Cell::text(session.address),
            Cell::text(session.server),
            Cell::part(Time::of_unix(session.since)),
            Cell::text(session.activity.unwrap_or_default()),
            Cell::part(visit.button("/online/kick", "Disconnect").acting_on("user", &session.user)),
        ]);
    }
    Ok(visit.show(Page::new("Who is online").with(Card::untitled().with(table).live_if(true))))
}

pub async fn kick(visit: Extension<Visit>, form: Extension<Submitted>) -> Reply {
    let request = Kick { user: form.text("user") };
    visit.call(&request).await?;
    Ok(visit.redirect("/online", Notice::new(format!("Disconnected {}.", request.user))))
}
