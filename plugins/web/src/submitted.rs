//! A form that a browser has sent.

use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{DefaultBodyLimit, FromRequest, Multipart, Request},
    http::header::CONTENT_TYPE,
};
use percent_encoding::percent_decode;
use rosterd_http_server::MAX_BODY;
use rosterd_plugin::{Error, admin::Failure};

use crate::visit::Refused;

/// The most bytes in a form with a file.
pub const MAX_UPLOAD: usize = 64 << 20;

#[derive(Clone, Default)]
pub struct Submitted {
    fields: Vec<(String, String)>,
    pub file: Option<Bytes>,
}

impl Submitted {
    /// Reads the body, and gives the request back without it.
    pub async fn take_from(request: Request, may_upload: bool) -> Result<(Self, Request), Failure> {
        let (head, body) = request.into_parts();
        let kind = head.headers.get(CONTENT_TYPE).map_or(&[][..], |kind| kind.as_bytes());
        let submitted = if may_upload && kind.starts_with(b"multipart/form-data") {
            Self::of_multipart(Request::from_parts(head.clone(), body)).await?
        } else {
            Self::of_urlencoded(body).await?
        };
        Ok((submitted, Request::from_parts(head, Body::empty())))
    }

    async fn of_urlencoded(body: Body) -> Result<Self, Error> {
        let bytes = to_bytes(body, MAX_BODY).await.map_err(|error| unreadable(error, MAX_BODY))?;
        // The parser would replace such bytes, and so set a password that nobody knows.
        if percent_decode(&bytes).decode_utf8().is_err() {
            return Err(Error::invalid("the form is not UTF-8"));
        }
        Ok(Self { fields: form_urlencoded::parse(&bytes).into_owned().collect(), file: None })
    }

    async fn of_multipart(mut request: Request) -> Result<Self, Error> {
        let failed = |error| unreadable(error, MAX_UPLOAD);
        DefaultBodyLimit::max(MAX_UPLOAD).apply(&mut request);
        let mut parts = Multipart::from_request(request, &()).await.map_err(Error::invalid)?;
        let mut submitted = Self::default();
        while let Some(part) = parts.next_field().await.map_err(failed)? {
            match part.file_name() {
                // A browser sends this if no file was chosen.
                Some("") => {}
                Some(_) => submitted.file = Some(part.bytes().await.map_err(failed)?),
                None => {
                    let name = part.name().unwrap_or_default().to_owned();
                    submitted.fields.push((name, part.text().await.map_err(failed)?));
                }
            }
        }
        Ok(submitted)
    }

    /// Each value that a name has, as a group of checkboxes sends them.
    pub fn all(&self, name: &str) -> Vec<String> {
        let named = self.fields.iter().filter(|(own, _)| own == name);
        named.map(|(_, value)| value.clone()).collect()
    }

    /// A field as it was typed, with plain line feeds. Several values are a line each.
    pub fn text(&self, name: &str) -> String {
        self.all(name).join("\n").replace("\r\n", "\n")
    }

    /// A field without the blanks around it; none if nothing is left.
    pub fn optional(&self, name: &str) -> Option<String> {
        let text = self.text(name).trim().to_owned();
        if text.is_empty() { None } else { Some(text) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|(own, _)| own == name)
    }
}

fn unreadable(error: impl std::fmt::Display, limit: usize) -> Error {
    Error::invalid(format!("the form cannot be read, or is over {} MiB: {error}", limit >> 20))
}

/// For the forms that need no login.
impl<S: Send + Sync> FromRequest<S> for Submitted {
    type Rejection = Refused;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refused> {
        Ok(Self::of_urlencoded(request.into_body()).await?)
    }
}
