//! HTTP responses.

use std::io::Write;

use rosterd_plugin::{Error, ErrorKind, Node, json};

pub struct Response {
    status: u16,
    kind: &'static str,
    header: Option<(&'static str, String)>,
    body: String,
}

impl Response {
    pub fn new(status: u16, kind: &'static str, body: impl Into<String>) -> Self {
        Self { status, kind, header: None, body: body.into() }
    }

    pub fn empty(status: u16) -> Self {
        Self::new(status, "", "")
    }

    /// A JSON object whose fields are given as JSON.
    pub fn object<'a>(status: u16, fields: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        let fields: Vec<_> =
            fields.into_iter().map(|(name, json)| format!("{}:{json}", quoted(name))).collect();
        Self::new(status, "application/json", format!("{{{}}}\n", fields.join(",")))
    }

    pub fn json(node: &Node) -> Self {
        Self::new(200, "application/json", json::to_string(node) + "\n")
    }

    pub fn problem(status: u16, reason: &str) -> Self {
        Self::object(status, [("error", quoted(reason))])
    }

    pub fn with(self, name: &'static str, value: String) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    pub fn send(&self, head_only: bool, closes: bool, out: &mut Vec<u8>) {
        let Self { status, kind, header, body } = self;
        let reason = http::StatusCode::from_u16(*status).ok().and_then(|s| s.canonical_reason());
        _ = write!(out, "HTTP/1.1 {status} {}\r\n", reason.unwrap_or_default());
        if !kind.is_empty() {
            _ = write!(out, "Content-Type: {kind}\r\nContent-Length: {}\r\n", body.len());
        }
        if let Some((name, value)) = header {
            _ = write!(out, "{name}: {value}\r\n");
        }
        out.extend(if closes { &b"Connection: close\r\n\r\n"[..] } else { b"\r\n" });
        out.extend(if head_only { &[] } else { body.as_bytes() });
    }
}

pub fn quoted(text: &str) -> String {
    json::to_string(&text.into())
}

/// A JSON array of strings.
pub fn array<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    format!("[{}]", texts.map(quoted).collect::<Vec<_>>().join(","))
}

impl From<Error> for Response {
    fn from(error: Error) -> Self {
        let problem = |status| Self::problem(status, &error.to_string());
        match error.kind() {
            ErrorKind::Invalid => problem(400),
            ErrorKind::Denied => problem(403),
            ErrorKind::Unavailable => problem(503).with("Retry-After", "1".into()),
            ErrorKind::Unknown => problem(504),
        }
    }
}
