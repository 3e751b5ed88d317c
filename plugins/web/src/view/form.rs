//! Forms and buttons.

use askama::{Template, filters::HtmlSafe};
use rosterd_plugin::admin::{Failure, FailureKind};

use super::{Folded, sentence};
use crate::submitted::Submitted;

/// A form that was sent, and why it was refused.
pub struct Refusal<'a> {
    form_id: &'static str,
    pub submitted: &'a Submitted,
    pub failure: Failure,
}

impl<'a> Refusal<'a> {
    pub fn new(form_id: &'static str, submitted: &'a Submitted, failure: Failure) -> Self {
        Self { form_id, submitted, failure }
    }

    pub fn is_of(&self, form_id: &str) -> bool {
        self.form_id == form_id
    }

    fn message(&self) -> String {
        match self.failure.kind {
            // The reason can name the database, which is the operator's business.
            FailureKind::Unavailable => "This cannot be done just now. Please try later.".into(),
            FailureKind::Unknown => {
                "This may or may not have been saved. Look before you try it again.".into()
            }
            _ => sentence(&self.failure.message),
        }
    }
}

/// How a value is entered.
#[derive(Clone, PartialEq)]
pub enum Control {
    /// An `<input>` of this type.
    Line(&'static str),
    /// A password. The text tells the browser whether it is the current one or a new one.
    Password(&'static str),
    /// A code from an authenticator app.
    Code,
    Lines,
    /// One of these values, each with its label.
    Select(Vec<(String, String)>),
    /// Any of these values.
    Checkboxes(Vec<String>),
    Checkbox,
    File,
    /// The value is only shown.
    Fixed,
}

#[derive(Template)]
#[template(path = "input.html")]
pub struct Input {
    pub name: String,
    pub value: String,
    pub error: Option<String>,
    id: String,
    label: String,
    hint: String,
    placeholder: String,
    /// What stands behind the field, such as the domain of an address.
    suffix: String,
    control: Control,
    is_required: bool,
    has_focus: bool,
    autocomplete: &'static str,
}

impl HtmlSafe for Input {}

impl Input {
    pub fn new(name: &str, label: &str, control: Control) -> Self {
        Self {
            name: name.into(),
            value: String::new(),
            error: None,
            id: String::new(),
            label: label.into(),
            hint: String::new(),
            placeholder: String::new(),
            suffix: String::new(),
            control,
            is_required: false,
            has_focus: false,
            autocomplete: "off",
        }
    }

    pub fn line(name: &str, label: &str) -> Self {
        Self::new(name, label, Control::Line("text"))
    }

    /// The name with which a person logs in.
    pub fn user_name(name: &str, label: &str) -> Self {
        Self { autocomplete: "username", ..Self::line(name, label).required() }
    }

    pub fn current_password(name: &str, label: &str) -> Self {
        Self::new(name, label, Control::Password("current-password")).required()
    }

    pub fn new_password(name: &str, label: &str) -> Self {
        Self::new(name, label, Control::Password("new-password"))
            .hint("At least 8 characters. A few words make a good one.")
            .required()
    }

    pub fn value(self, value: impl Into<String>) -> Self {
        Self { value: value.into(), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    pub fn placeholder(self, placeholder: impl Into<String>) -> Self {
        Self { placeholder: placeholder.into(), ..self }
    }

    pub fn suffix(self, suffix: impl Into<String>) -> Self {
        Self { suffix: suffix.into(), ..self }
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn optional(self) -> Self {
        Self { is_required: false, ..self }
    }

    pub fn focused(self) -> Self {
        Self { has_focus: true, ..self }
    }

    fn has_line(&self, line: &str) -> bool {
        self.value.lines().any(|own| own == line)
    }

    fn rows(&self) -> usize {
        (self.value.lines().count() + 1).clamp(3, 12)
    }
}

/// Some inputs of a form. One with a title can be folded.
#[derive(Default)]
pub struct Group {
    pub title: String,
    pub is_open: bool,
    pub inputs: Vec<Input>,
}

#[derive(Template)]
#[template(path = "form.html")]
pub struct Form {
    id: &'static str,
    action: String,
    submit: String,
    hidden: Vec<(String, String)>,
    groups: Vec<Group>,
    error: Option<String>,
    is_enabled: bool,
    is_dangerous: bool,
    was_refused: bool,
}

impl Form {
    pub fn new(id: &'static str, action: &str, submit: &str) -> Self {
        Self {
            id,
            action: action.into(),
            submit: submit.into(),
            hidden: Vec::new(),
            groups: Vec::new(),
            error: None,
            is_enabled: true,
            is_dangerous: false,
            was_refused: false,
        }
    }

    pub fn hidden(mut self, name: &str, value: &str) -> Self {
        self.hidden.push((name.into(), value.into()));
        self
    }

    pub fn input(self, input: Input) -> Self {
        self.group(Group { inputs: vec![input], ..Group::default() })
    }

    pub fn group(mut self, mut group: Group) -> Self {
        let earlier = self.inputs().count();
        for (position, input) in group.inputs.iter_mut().enumerate() {
            input.id = format!("{}-{}", self.id, earlier + position);
        }
        self.groups.push(group);
        self
    }

    pub fn enabled_if(self, is_enabled: bool) -> Self {
        Self { is_enabled, ..self }
    }

    pub fn dangerous(self) -> Self {
        Self { is_dangerous: true, ..self }
    }

    /// If this form was refused, puts back what was typed and says what is wrong.
    pub fn after(mut self, refusal: Option<&Refusal>) -> Self {
        let Some(refusal) = refusal.filter(|refusal| refusal.is_of(self.id)) else { return self };
        for input in self.groups.iter_mut().flat_map(|group| &mut group.inputs) {
            if !matches!(input.control, Control::Password(_) | Control::Code | Control::Fixed) {
                input.value = refusal.submitted.text(&input.name);
            }
        }
        self.explain(refusal)
    }

    /// Says what is wrong beside the field that is at fault, or else above all of them.
    pub fn explain(mut self, refusal: &Refusal) -> Self {
        self.was_refused = true;
        self.error = Some(refusal.message());
        let mut is_first_error = true;
        for group in &mut self.groups {
            for input in &mut group.inputs {
                if refusal.failure.field.as_ref() == Some(&input.name) {
                    let message = self.error.take();
                    input.error = input.error.take().or(message);
                }
                input.has_focus = input.error.is_some() && std::mem::take(&mut is_first_error);
                group.is_open |= input.error.is_some();
            }
        }
        self
    }

    /// Hides it behind a title, unless it was refused.
    pub fn folded(self, title: &str) -> Folded {
        Folded { title: title.into(), is_open: self.was_refused, content: self.into() }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.groups.iter().flat_map(|group| &group.inputs)
    }

    fn has_file(&self) -> bool {
        self.inputs().any(|input| input.control == Control::File)
    }

    fn is_only_shown(&self) -> bool {
        !self.is_empty() && self.inputs().all(|input| input.control == Control::Fixed)
    }
}

/// A form that is only a button.
#[derive(Template)]
#[template(path = "button.html")]
pub struct Button {
    action: String,
    label: String,
    /// What it acts on, for someone who cannot see the row that it stands in.
    subject: String,
    hidden: Vec<(String, String)>,
    class: &'static str,
    is_shown: bool,
}

impl HtmlSafe for Button {}

impl Button {
    pub fn new(action: &str, label: &str) -> Self {
        Self {
            action: action.into(),
            label: label.into(),
            subject: String::new(),
            hidden: Vec::new(),
            class: "",
            is_shown: true,
        }
    }

    pub fn hidden(mut self, name: &str, value: &str) -> Self {
        self.hidden.push((name.into(), value.into()));
        self
    }

    /// Sends `name`, which is also what a screen reader adds to the label.
    pub fn acting_on(self, name: &str, value: &str) -> Self {
        Self { subject: value.into(), ..self.hidden(name, value) }
    }

    pub fn shown_if(self, is_shown: bool) -> Self {
        Self { is_shown, ..self }
    }

    pub fn primary(self) -> Self {
        Self { class: "primary", ..self }
    }

    pub fn dangerous(self) -> Self {
        Self { class: "danger", ..self }
    }
}
