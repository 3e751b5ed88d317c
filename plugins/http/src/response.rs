//! HTTP responses.

use http::{
    HeaderName, HeaderValue, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use rosterd_plugin::{
    Node,
    admin::{Failure, FailureKind},
    json,
};

/// What a route answers. A failure becomes a response too.
pub type Reply = Result<Response, Failure>;

pub struct Response(http::Response<String>);

impl Response {
    pub fn new(status: u16, kind: &'static str, body: impl Into<String>) -> Self {
        let Self(mut response) = Self::empty(status);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        *response.body_mut() = body.into();
        Self(response)
    }

    pub fn empty(status: u16) -> Self {
        let mut response = http::Response::default();
        *response.status_mut() = StatusCode::from_u16(status).expect("a status has three digits");
        Self(response)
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

    /// Adds a header. Its value must not come from the client or the store.
    pub fn with(mut self, name: HeaderName, value: String) -> Self {
        let value = value.try_into().expect("the plugin's own header values are plain ASCII");
        self.0.headers_mut().insert(name, value);
        self
    }
}

impl From<Response> for http::Response<String> {
    fn from(Response(response): Response) -> Self {
        response
    }
}

pub fn quoted(text: &str) -> String {
    json::to_string(&text.into())
}

/// A JSON array of strings.
pub fn array<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    format!("[{}]", texts.map(quoted).collect::<Vec<_>>().join(","))
}

impl From<Failure> for Response {
    fn from(failure: Failure) -> Self {
        let problem = |status| {
            let mut fields = vec![("error", quoted(&failure.message))];
            fields.extend(failure.field.as_deref().map(|field| ("field", quoted(field))));
            Self::object(status, fields)
        };
        match failure.kind {
            FailureKind::Invalid => problem(400),
            FailureKind::NotLoggedIn => problem(401).with(WWW_AUTHENTICATE, "Bearer".into()),
            FailureKind::Denied => problem(403),
            FailureKind::Absent => problem(404),
            FailureKind::Conflict => problem(409),
            FailureKind::Unavailable => problem(503).with(RETRY_AFTER, "1".into()),
            FailureKind::Unknown => problem(504),
        }
    }
}
