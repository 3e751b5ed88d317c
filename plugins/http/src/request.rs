//! A request that has been read whole: its headers, its query and its body.

use std::borrow::Cow;

use http::{HeaderName, header::CONTENT_TYPE, request::Parts};
use rosterd_plugin::{Error, Node, Path, Result, fields::Schema, json};

pub struct Request {
    pub head: Parts,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: HeaderName) -> Option<Cow<'_, str>> {
        self.head.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
    }

    pub fn parameters(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes())
    }

    /// Whether the query has this parameter, even if it is empty.
    pub fn has_parameter(&self, name: &str) -> bool {
        self.parameters().any(|(given, _)| given == name)
    }

    /// The query, as a type whose fields are its parameters. An empty one reads as none.
    pub fn query<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        let query: Node =
            self.parameters().map(|(name, value)| (name, value.as_ref().into())).collect();
        query.decode().map_err(|error| Error::invalid(error).at("the query"))
    }

    /// The body without a byte order mark.
    pub fn content(&self) -> &[u8] {
        self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body)
    }

    /// Whether the body is a form. The header alone does not say, since `curl -d` sends it with JSON too.
    pub fn is_form(&self) -> bool {
        let kind = self.header(CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
        kind.starts_with("application/x-www-form-urlencoded")
            && !self.content().trim_ascii_start().starts_with(b"{")
    }

    /// The body as a subtree. A program sends `null` for a variable that it failed to set, so that
    /// is refused rather than stored as a word.
    pub fn json(&self) -> Result<Node> {
        self.json_refusing(&["null"])
    }

    /// As [`Request::json`], but `null` can stand for "no value" where a known field at or below
    /// `path` takes that.
    pub fn json_for(&self, path: &Path) -> Result<Node> {
        json_for(path, self.content())
    }

    /// The body as a subtree, in which none of `words` may stand without quotes.
    pub fn json_refusing(&self, words: &[&str]) -> Result<Node> {
        json::parse_refusing(self.content(), words)
    }
}

/// Reads what is to be stored at `path`. It refuses a `null` that would be stored as a word.
pub fn json_for(path: &Path, text: &[u8]) -> Result<Node> {
    let node = json::parse(text)?;
    let rest = Schema::built_in().place(path.names()).without_nulls(node.clone());
    // Parsing again gives the error, with its place in the text.
    if rest.as_ref().is_some_and(has_null) {
        json::parse_refusing(text, &["null"])
    } else {
        Ok(node)
    }
}

fn has_null(node: &Node) -> bool {
    node.is_null() || node.children().values().any(has_null)
}
