//! Turns a record's known fields into a form, and what comes back into changes.
//!
//! A form carries what each field held when it was shown. Only the fields whose text differs from that
//! are sent to the host, each with its old value. So two people can change different fields of one
//! record, and whoever changes the same field second is told.

mod item;
mod sections;

pub use item::Item;
use rosterd_plugin::{
    Node,
    admin::{
        Failure,
        records::{Edit, FieldChange, Record, Written},
    },
    fields::PUBLIC_KEYS,
};
pub use sections::Tab;

use crate::{
    collection::Collection,
    old_value,
    pages::security,
    submitted::Submitted,
    view::{Form, Group, Input, Refusal},
    visit::Visit,
};

/// What sets this form apart from the others on its page.
pub const ID: &str = "fields";

/// The form for the fields on one tab of a user, or for all of another record's if `tab` is none.
pub fn build(
    visit: &Visit,
    action: &str,
    record: &Record,
    tab: Option<Tab>,
    refusal: Option<&Refusal>,
) -> Form {
    let refusal = refusal.filter(|refusal| refusal.is_of(ID));
    let mut form = visit.form(ID, action, "Save");
    let sections = sections::arrange(record.form.iter().filter_map(Item::of), tab);
    for (title, items) in sections {
        let mut inputs = Vec::new();
        for item in items {
            let current = item.content_in(&record.fields);
            let inherited = item.content_in(&record.with_defaults);
            if !item.can_edit(current) {
                inputs.extend(inherited.map(|content| item.fixed_input(content)));
                continue;
            }
            let mut input = item.input(current, inherited);
            if let Some(refusal) = refusal {
                keep_what_was_typed(&mut input, &item, current, refusal.submitted);
            }
            form = old_value::add_to(form, item.path(), current);
            inputs.push(input);
            if item.path() == PUBLIC_KEYS && record.name == visit.user() && !visit.is_operator() {
                let password = security::current_password().optional();
                inputs.push(password.hint("You need it only to add a key."));
            }
        }
        if inputs.is_empty() {
            continue;
        }
        let is_open = inputs.iter().any(|input| !input.value.is_empty());
        // The first fields are always in view.
        let title = if form.is_empty() { "" } else { title };
        form = form.group(Group { title: title.into(), is_open, inputs });
    }
    match refusal {
        Some(refusal) => form.explain(refusal),
        None => form,
    }
}

/// A field that was not touched shows what it holds now.
fn keep_what_was_typed(
    input: &mut Input,
    item: &Item,
    current: Option<&Node>,
    submitted: &Submitted,
) {
    let Ok(old) = old_value::read(submitted, item.path()) else { return };
    let typed = submitted.text(item.path());
    if !old_value::is_in(submitted, item.path()) || !item.is_changed(old.as_ref(), &typed) {
        return;
    }
    if old.as_ref() != current && item.is_changed(current, &typed) {
        input.error = Some(old_value::warning(&input.value));
    }
    input.value = typed;
}

/// Writes the fields that were changed in a form that [`build`] made.
pub async fn save(
    visit: &Visit,
    collection: Collection,
    record: &Record,
    submitted: &Submitted,
) -> Result<Written, Failure> {
    let mut changes = Vec::new();
    for item in record.form.iter().filter_map(Item::of) {
        let field = item.path();
        let old = old_value::read(submitted, field)?;
        let typed = submitted.text(field);
        if old_value::is_in(submitted, field) && item.is_changed(old.as_ref(), &typed) {
            changes.push(FieldChange { field: field.into(), old, new: item.parse_new(&typed)? });
        }
    }
    let confirmation = security::confirmation(submitted).filter(|typed| !typed.password.is_empty());
    let (collection, name) = (collection.name().into(), record.name.clone());
    visit.call(&Edit { collection, name, changes, confirmation }).await
}
