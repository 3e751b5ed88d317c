//! The two cookies: the session, and the notice that the next page shows.

use axum::http::{HeaderMap, HeaderValue, header::COOKIE};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

/// A notice is cut to this many bytes, since a browser drops a cookie of over 4 KiB.
const LONGEST_NOTICE: usize = 1200;

#[derive(Clone, Copy)]
pub enum Cookie {
    Session,
    Notice,
}

impl Cookie {
    /// With the prefix, a browser takes the cookie only over TLS and from this very host.
    fn name(self, is_secure: bool) -> String {
        let prefix = if is_secure { "__Host-" } else { "" };
        match self {
            Self::Session => format!("{prefix}rosterd-session"),
            Self::Notice => format!("{prefix}rosterd-notice"),
        }
    }

    pub fn read(self, headers: &HeaderMap, is_secure: bool) -> Option<String> {
        let wanted = self.name(is_secure);
        // Another program on the same host may have set cookies that are not ASCII.
        let lines =
            headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        for line in lines {
            let mut pairs = line.split(';').filter_map(|pair| pair.trim().split_once('='));
            if let Some((_, value)) = pairs.find(|(name, _)| *name == wanted) {
                return Some(value.into());
            }
        }
        None
    }

    /// The `Set-Cookie` header that sets it, or removes it if `value` is empty.
    pub fn header(self, value: &str, is_secure: bool) -> HeaderValue {
        let secure = if is_secure { "; Secure" } else { "" };
        let expiry = if value.is_empty() { "; Max-Age=0" } else { "" };
        let name = self.name(is_secure);
        let header = format!("{name}={value}; Path=/; HttpOnly; SameSite=Lax{secure}{expiry}");
        header.try_into().expect("a session's secret and an encoded notice are plain ASCII")
    }
}

/// What a page says about the change that has led to it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    /// The id of the change, if it can be undone.
    pub undo: Option<String>,
    pub is_warning: bool,
}

impl Notice {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn encode(mut self) -> String {
        if self.text.len() > LONGEST_NOTICE {
            self.text.truncate(self.text.floor_char_boundary(LONGEST_NOTICE));
            self.text.push('…');
        }
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_string(&self).unwrap_or_default())
    }

    pub fn decode(cookie: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cookie).ok()?).ok()
    }
}
