//! Tables, and lists of facts.

use askama::Template;

use super::{Html, Time};

/// What stands in one place of a table.
#[derive(Template)]
#[template(
    source = "{% match self %}{% when Self::Text(text) %}{{ text }}{% when Self::Part(part) %}{{ part }}{% endmatch %}",
    ext = "html"
)]
pub enum Cell {
    Text(String),
    Part(Html),
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn part(part: impl Into<Html>) -> Self {
        Self::Part(part.into())
    }

    /// A Unix time, or `otherwise` if there is none.
    pub fn time_or(seconds: Option<i64>, otherwise: &str) -> Self {
        match seconds {
            Some(seconds) => Self::part(Time::of_unix(seconds)),
            None => Self::text(otherwise),
        }
    }
}

/// On a phone each row becomes a block, with the headings beside its cells.
#[derive(Template)]
#[template(path = "table.html")]
pub struct Table {
    /// A column of buttons has an empty heading.
    headings: Vec<&'static str>,
    rows: Vec<Vec<Html>>,
    /// What stands in its place if it has no rows.
    if_empty: String,
}

impl Table {
    pub fn new(headings: &[&'static str], if_empty: impl Into<String>) -> Self {
        Self { headings: headings.into(), rows: Vec::new(), if_empty: if_empty.into() }
    }

    pub fn add_row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().map(Html::from).collect());
    }
}

/// A few values, each under its name.
#[derive(Default, Template)]
#[template(path = "facts.html")]
pub struct Facts(Vec<(String, Html)>);

impl Facts {
    pub fn add(&mut self, name: impl Into<String>, value: Cell) {
        self.0.push((name.into(), value.into()));
    }
}
