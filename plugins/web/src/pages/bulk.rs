//! Enabling, disabling, inviting and deleting the records that were selected.

use axum::{Extension, extract::Path, response::Response};
use rosterd_plugin::admin::{
    Failure, FailureKind,
    credentials::Invite,
    records::{Delete, SetDisabled},
};

use super::welcome::invitation_link;
use crate::{
    collection::{Collection, local_url, no_such_page},
    cookies::Notice,
    submitted::Submitted,
    view::{Card, Link, Page, Paragraph, Secret, sentence},
    visit::{Reply, Visit},
};

pub async fn apply(
    visit: Extension<Visit>,
    Path(collection): Path<String>,
    form: Extension<Submitted>,
) -> Reply {
    let collection = Collection::of_url(&collection)?;
    let list = format!("/{}", collection.name());
    let back = form.text("back");
    let back = local_url(&back).unwrap_or(&list);
    let names = form.all("name");
    let what = match &names[..] {
        [] => {
            let text = format!("Select some {} first.", collection.name());
            return Ok(visit.redirect(back, Notice { is_warning: true, ..Notice::new(text) }));
        }
        [name] => name.clone(),
        _ => format!("{} {}", names.len(), collection.name()),
    };
    match form.text("action").as_str() {
        action @ ("enable" | "disable") => {
            let disabled = action == "disable";
            let written = visit
                .call(&SetDisabled { collection: collection.name().into(), names, disabled })
                .await?;
            let verb = if disabled { "Disabled" } else { "Enabled" };
            Ok(visit.redirect_after(back, &format!("{verb} {what}."), written))
        }
        "invite" if collection == Collection::Users => {
            Ok(visit.show(invite(&visit, &names, back).await?))
        }
        "delete" if form.has("confirmed") => {
            let is_own_page = |name: &String| back.starts_with(&collection.url_of(name));
            let back = if names.iter().any(is_own_page) { &list } else { back };
            let written =
                visit.call(&Delete { collection: collection.name().into(), names }).await?;
            Ok(visit.redirect_after(back, &format!("Deleted {what}."), written))
        }
        "delete" => Ok(ask_before_deleting(&visit, collection, &names, &what, back)),
        _ => Err(no_such_page().into()),
    }
}

fn ask_before_deleting(
    visit: &Visit,
    collection: Collection,
    names: &[String],
    what: &str,
    back: &str,
) -> Response {
    let mut form = visit
        .form("delete", &format!("/{}", collection.name()), &format!("Delete {what}"))
        .hidden("action", "delete")
        .hidden("confirmed", "yes")
        .hidden("back", back)
        .dangerous();
    for name in names {
        form = form.hidden("name", name);
    }
    let effect = match collection {
        Collection::Users => {
            "They can no longer log in, and are taken out of every alias. An alias that led only to them is deleted too. Their mail and files stay on disk."
        }
        Collection::Aliases => "Its mail is no longer passed on.",
        Collection::Domains => {
            "All of its users and aliases are deleted with it. Their mail and files stay on disk."
        }
        Collection::Groups => "Its members lose the defaults that it gives.",
    };
    let undo = if visit.me.has_history {
        "You can undo this in the history."
    } else {
        "This cannot be undone."
    };
    let mut card = Card::untitled();
    if names.len() > 1 {
        card = card.with(Paragraph(names.join(", ")));
    }
    let card =
        card.with(Paragraph(format!("{effect} {undo}"))).with(form).with(Link::new("Cancel", back));
    visit.show(Page::new(format!("Delete {what}?")).with(card))
}

/// Makes an invitation for each user, and shows the links.
pub async fn invite(visit: &Visit, users: &[String], back: &str) -> Result<Page, Failure> {
    let intro = "Send each person their link. It lets them choose their password, works once, and ends \
                 after 72 hours. It is not shown again.";
    let mut card = Card::untitled().intro(intro);
    for user in users {
        card = match visit.call(&Invite { user: user.clone() }).await {
            Ok(made) => card.with(Secret {
                label: user.clone(),
                value: invitation_link(visit, &made.invitation),
            }),
            Err(failure) if users.len() == 1 => return Err(failure),
            Err(failure)
                if matches!(failure.kind, FailureKind::Unavailable | FailureKind::Unknown) =>
            {
                card.with(Paragraph(format!("{user} has no link. Please try later.")))
            }
            Err(failure) => {
                card.with(Paragraph(format!("{user} has no link. {}", sentence(&failure.message))))
            }
        };
    }
    let title = if users.len() == 1 { "Invitation" } else { "Invitations" };
    Ok(Page::new(title).with(card.with(Link::new("Done", back).primary())))
}
