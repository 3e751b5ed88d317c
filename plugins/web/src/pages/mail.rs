//! A user's forward and their out-of-office reply.
//!
//! A forward is the alias that has the user's own address. It keeps a copy if that address is among its
//! targets.

use axum::{Extension, extract::Path};
use rosterd_plugin::{
    Node,
    admin::{
        Failure, FailureKind,
        records::{Create, Delete, Edit, FieldChange, Record, Written},
    },
    fields::{Index, parse_date},
    is_set,
};

use super::heading::{self, user_url};
use crate::{
    collection::Collection,
    old_value,
    record_form::{self, Tab},
    submitted::Submitted,
    view::{Card, Control, Input, Refusal, texts_at},
    visit::{Reply, Visit},
};

const TO: &str = "to";
const FORWARD: &str = "forward";

pub async fn show(visit: Extension<Visit>, Path(name): Path<String>) -> Reply {
    page(&visit, &heading::read(&visit, Collection::Users, &name).await?, None).await
}

/// The fields of a user's forward; none if they have none.
async fn read_forward(visit: &Visit, user: &str) -> Result<Option<Node>, Failure> {
    match heading::read(visit, Collection::Aliases, user).await {
        Ok(alias) => Ok(Some(alias.fields)),
        Err(failure) if failure.kind == FailureKind::Absent => Ok(None),
        Err(failure) => Err(failure),
    }
}

fn is_same_address(one: &str, other: &str) -> bool {
    Index::AliasesToAddress.term(one) == Index::AliasesToAddress.term(other)
}

async fn page(visit: &Visit, user: &Record, refusal: Option<&Refusal<'_>>) -> Reply {
    let name = &user.name;
    let alias = read_forward(visit, name).await?.unwrap_or_default();
    let (own, others): (Vec<_>, Vec<_>) =
        texts_at(&alias, TO).into_iter().partition(|target| is_same_address(target, name));
    let keeps_copy = others.is_empty() || !own.is_empty();
    let to = Input::new(TO, "Forward to", Control::Lines)
        .hint("Write one address on each line. With none, nothing is forwarded.");
    let copy = Input::new("copy", "Keep a copy in this mailbox", Control::Checkbox);
    let form = visit
        .form(FORWARD, &user_url(name, FORWARD), "Save the forward")
        .input(to.value(others.join("\n")))
        .input(copy.value(if keeps_copy { "on" } else { "" }));
    let mut forward =
        Card::new("Forward").with(old_value::add_to(form, TO, alias.get([TO])).after(refusal));
    if is_set(alias.get(["disabled"])) {
        forward = forward.intro("An admin has turned this forward off.");
    }

    let vacation =
        record_form::build(visit, &user_url(name, "mail"), user, Some(Tab::Mail), refusal);
    let vacation = Card::new("Out of office")
        .intro("People who write get this reply. Empty the message to turn it off.")
        .with(vacation);
    Ok(visit
        .show(heading::user_page(visit, user, "mail").with(forward).with(vacation).after(refusal)))
}

pub async fn save_vacation(
    visit: Extension<Visit>,
    Path(name): Path<String>,
    form: Extension<Submitted>,
) -> Reply {
    let user = heading::read(&visit, Collection::Users, &name).await?;
    match write_vacation(&visit, &user, &form).await {
        Ok(written) => Ok(visit.redirect_after(&user_url(&user.name, "mail"), "Saved.", written)),
        Err(failure) => {
            page(&visit, &user, Some(&Refusal::new(record_form::ID, &form, failure))).await
        }
    }
}

async fn write_vacation(
    visit: &Visit,
    user: &Record,
    form: &Submitted,
) -> Result<Written, Failure> {
    let [from, until] =
        ["vacation/from", "vacation/until"].map(|field| parse_date(&form.text(field)));
    if let (Ok(from), Ok(until)) = (from, until)
        && until < from
    {
        return Err(Failure::new(FailureKind::Invalid, "this is before the first day")
            .in_field("vacation/until"));
    }
    record_form::save(visit, Collection::Users, user, form).await
}

pub async fn save_forward(
    visit: Extension<Visit>,
    Path(name): Path<String>,
    form: Extension<Submitted>,
) -> Reply {
    let user = heading::read(&visit, Collection::Users, &name).await?;
    match write_forward(&visit, &user.name, &form).await {
        // That the mailbox gets no copy is what the form has just been told.
        Ok(Written { id, .. }) => {
            let written = Written { id, warnings: Vec::new() };
            Ok(visit.redirect_after(&user_url(&user.name, "mail"), "Saved the forward.", written))
        }
        Err(failure) => page(&visit, &user, Some(&Refusal::new(FORWARD, &form, failure))).await,
    }
}

async fn write_forward(visit: &Visit, user: &str, form: &Submitted) -> Result<Written, Failure> {
    let alias = read_forward(visit, user).await?;
    let old = old_value::read(form, TO)?;
    let current = alias.clone().unwrap_or_default();
    if current.get([TO]) != old.as_ref() {
        return Err(old_value::conflict(TO, &texts_at(&current, TO).join(", ")));
    }
    let typed = form.text(TO);
    let mut targets = Vec::from_iter(typed.split(['\n', ',', ';']).map(str::trim));
    targets.retain(|target| !target.is_empty() && !is_same_address(target, user));
    let is_forwarded = !targets.is_empty();
    if form.has("copy") || !is_forwarded {
        targets.push(user);
    }
    let list = Node::list(targets.into_iter().map(Node::from));
    let (collection, name) = (Collection::Aliases.name().to_owned(), user.to_owned());
    match alias {
        None if !is_forwarded => Ok(Written::default()),
        None => {
            visit
                .call(&Create {
                    collection,
                    name,
                    fields: Node::from_iter([(TO, list)]),
                    password: None,
                })
                .await
        }
        Some(alias) if !is_forwarded && alias.children().len() == 1 => {
            visit.call(&Delete { collection, names: vec![name] }).await
        }
        Some(_) => {
            let changes = vec![FieldChange { field: TO.into(), old, new: Some(list) }];
            visit.call(&Edit { collection, name, changes, confirmation: None }).await
        }
    }
}
