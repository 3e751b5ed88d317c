//! The parts that pages are made of.
//!
//! Each part is a template, which escapes every text that it is given. Parts nest as [`Html`], which
//! only a template can make. So no page joins strings into markup.

mod chart;
mod form;
mod page;
mod table;
mod text;

use std::fmt;

use askama::{Template, filters::HtmlSafe};
pub use chart::{Chart, QrCode};
pub use form::{Button, Control, Form, Group, Input, Refusal};
pub use page::{Card, Layout, Page};
pub use table::{Cell, Facts, Table};
pub use text::{brief, capitalized, count, number_at, sentence, size, text_at, texts_at, time_at};

/// A part that has been rendered.
#[derive(Clone)]
pub struct Html(String);

impl<T: Template> From<T> for Html {
    fn from(part: T) -> Self {
        Self(part.to_string())
    }
}

impl fmt::Display for Html {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl HtmlSafe for Html {}

#[derive(Clone, Template)]
#[template(path = "link.html")]
pub struct Link {
    label: String,
    url: String,
    is_current: bool,
    class: &'static str,
}

impl HtmlSafe for Link {}

impl Link {
    pub fn new(label: impl Into<String>, url: impl Into<String>) -> Self {
        Self { label: label.into(), url: url.into(), is_current: false, class: "" }
    }

    pub fn current_if(self, is_current: bool) -> Self {
        Self { is_current, ..self }
    }

    /// Makes it look like a button.
    pub fn button(self) -> Self {
        Self { class: "button", ..self }
    }

    /// Makes it look like the page's main button.
    pub fn primary(self) -> Self {
        Self { class: "button primary", ..self }
    }
}

#[derive(Template)]
#[template(source = "<p>{{ self.0 }}</p>", ext = "html")]
pub struct Paragraph(pub String);

/// Some parts side by side.
#[derive(Template)]
#[template(
    source = r#"<div class="row">{% for part in self.0 %}{{ part }}{% endfor %}</div>"#,
    ext = "html"
)]
pub struct Row(pub Vec<Html>);

/// A part that opens when its title is clicked.
#[derive(Template)]
#[template(path = "folded.html")]
pub struct Folded {
    pub title: String,
    pub is_open: bool,
    pub content: Html,
}

/// A secret that is shown once, with a button that copies it.
#[derive(Template)]
#[template(path = "secret.html")]
pub struct Secret {
    pub label: String,
    pub value: String,
}

/// A word about a record's state.
#[derive(Clone, Template)]
#[template(source = r#"<span class="badge {{ tone }}">{{ text }}</span>"#, ext = "html")]
pub struct Badge {
    text: String,
    tone: &'static str,
}

impl HtmlSafe for Badge {}

impl Badge {
    pub fn good(text: &str) -> Self {
        Self { text: text.into(), tone: "good" }
    }

    pub fn bad(text: &str) -> Self {
        Self { text: text.into(), tone: "bad" }
    }

    pub fn plain(text: &str) -> Self {
        Self { text: text.into(), tone: "plain" }
    }
}

/// How much of a limit is used.
#[derive(Template)]
#[template(path = "meter.html")]
pub struct Meter {
    used: u64,
    limit: Option<u64>,
    text: String,
}

impl Meter {
    /// `show` writes one of the two numbers.
    pub fn new(used: u64, limit: Option<u64>, show: fn(u64) -> String) -> Self {
        let text = match limit {
            Some(limit) => format!("{} of {}", show(used), show(limit)),
            None => format!("{}, no limit", show(used)),
        };
        Self { used, limit, text }
    }
}

/// A time in UTC. The script shows it in the browser's zone.
#[derive(Template)]
#[template(
    source = r#"<time datetime="{{ self.0 }}">{{ self.0.strftime("%Y-%m-%d %H:%M UTC") }}</time>"#,
    ext = "html"
)]
pub struct Time(jiff::Timestamp);

impl HtmlSafe for Time {}

impl Time {
    pub fn of_unix(seconds: i64) -> Self {
        Self(jiff::Timestamp::from_second(seconds).unwrap_or_default())
    }
}
