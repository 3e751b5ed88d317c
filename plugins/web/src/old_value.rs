//! Notices that someone else has changed a field since its form was shown.
//!
//! The form carries what the field held then, in a hidden input. The write holds only if the field
//! still has that old value. If it does not, the form is shown again with the field's present value as
//! the old one, so that saving a second time overwrites it.

use rosterd_plugin::{
    Node,
    admin::{Failure, FailureKind},
    json,
};

use crate::{submitted::Submitted, view::Form};

fn input_name(field: &str) -> String {
    format!("old:{field}")
}

/// Makes a form carry what a field holds now.
pub fn add_to(form: Form, field: &str, content: Option<&Node>) -> Form {
    form.hidden(&input_name(field), &content.map(json::to_string).unwrap_or_default())
}

/// Whether the form carried the field's old value, as it does for each field that it can change.
pub fn is_in(submitted: &Submitted, field: &str) -> bool {
    submitted.has(&input_name(field))
}

/// What a field held when its form was shown.
pub fn read(submitted: &Submitted, field: &str) -> Result<Option<Node>, Failure> {
    let json = submitted.optional(&input_name(field));
    Ok(json.map(|json| json::parse(json.as_bytes())).transpose()?)
}

/// What someone who is about to overwrite another's change is told.
pub fn warning(current_text: &str) -> String {
    let what = match current_text {
        "" => "removed this".into(),
        text => format!("changed this to “{}”", text.replace('\n', ", ")),
    };
    format!("Someone else has {what} since you opened the page. Save again to overwrite it.")
}

/// Refuses a form with that warning at `field`.
pub fn conflict(field: &str, current_text: &str) -> Failure {
    Failure::new(FailureKind::Conflict, warning(current_text)).in_field(field)
}
