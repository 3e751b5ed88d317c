//! Where a request comes from, whether it may be served, and the headers that every response has.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Extension,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderValue, Method,
        header::{
            CACHE_CONTROL, CONTENT_TYPE, HOST, ORIGIN, SET_COOKIE, STRICT_TRANSPORT_SECURITY,
        },
    },
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use rosterd_http_server::Client;
use rosterd_plugin::admin::{Admin, Caller, Credential, Failure, FailureKind, server::NoteProxy};

use crate::{
    Site,
    cookies::{Cookie, Notice},
    view::{Layout, Page},
    visit::Refused,
};

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    // With `no-referrer`, a browser would send no `Origin` with a form.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
];

/// Someone who asks for a page, logged in or not.
#[derive(Clone)]
pub struct Visitor {
    pub site: Arc<Site>,
    /// The browser's address, as this server or its proxy has seen it.
    pub remote: Option<IpAddr>,
    /// Whether the browser's connection is encrypted.
    is_secure: bool,
    /// What links to these pages begin with.
    pub base_url: String,
    /// The secret in their cookie, which has not been checked.
    pub session: Option<String>,
    pub notice: Option<Notice>,
}

impl Visitor {
    fn of(site: Arc<Site>, client: Client, headers: &HeaderMap) -> Self {
        let is_proxied = site.is_proxy(client.address);
        let forwarded = if is_proxied { forwarded_address(&site, headers) } else { None };
        let is_secure =
            client.is_tls || (is_proxied && text(headers, "x-forwarded-proto") != Some("http"));
        let scheme = if is_secure { "https" } else { "http" };
        let host = text(headers, HOST.as_str()).unwrap_or_default();
        Self {
            remote: forwarded.or(client.address),
            is_secure,
            base_url: site.url.clone().unwrap_or_else(|| format!("{scheme}://{host}")),
            session: Cookie::Session.read(headers, is_secure),
            notice: Cookie::Notice
                .read(headers, is_secure)
                .and_then(|cookie| Notice::decode(&cookie)),
            site,
        }
    }

    pub fn admin(&self, credential: Credential) -> Admin {
        self.site.host.admin(Caller { credential, remote: self.remote })
    }

    /// A page for someone who is not logged in.
    pub fn show(&self, page: Page) -> Response {
        Layout { notice: self.notice.clone(), ..Layout::bare(page) }.into_response()
    }

    /// Sends the browser on to a page that shows `notice`.
    pub fn redirect(&self, url: &str, notice: Notice) -> Response {
        let cookie = Cookie::Notice.header(&notice.encode(), self.is_secure);
        ([(SET_COOKIE, cookie)], Redirect::to(url)).into_response()
    }

    /// Makes a response set the session's cookie, or remove it if `secret` is empty.
    pub fn with_session(&self, secret: &str, mut response: Response) -> Response {
        response.headers_mut().append(SET_COOKIE, Cookie::Session.header(secret, self.is_secure));
        response
    }

    /// A proxy that has not named its client stands for all of them, so their typos must not ban it.
    async fn vouch_if_proxy(&self) {
        if let Some(address) = self.remote
            && self.site.is_proxy(self.remote)
        {
            drop(self.site.as_listener().call(&NoteProxy { address }).await);
        }
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        let denied = |reason| Err(Failure::new(FailureKind::Denied, reason));
        if !self.is_secure && !self.remote.is_none_or(|remote| remote.is_loopback()) {
            return denied("these pages need an encrypted connection: use https");
        }
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if !is_read && self.is_from_other_site(request.headers()) {
            return denied("this form was sent from another site");
        }
        Ok(())
    }

    /// Browsers say where a form was. A request that says nothing is not a browser's.
    fn is_from_other_site(&self, headers: &HeaderMap) -> bool {
        if let Some(relation) = text(headers, "sec-fetch-site") {
            return !matches!(relation, "same-origin" | "none");
        }
        let Some(origin) = text(headers, ORIGIN.as_str()) else { return false };
        let host = origin.split_once("://").map(|(_, host)| host);
        origin != self.base_url && host != text(headers, HOST.as_str())
    }

    fn add_headers(&self, response: &mut Response) {
        let headers = response.headers_mut();
        for (name, value) in HEADERS {
            headers.insert(name, HeaderValue::from_static(value));
        }
        headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        if self.is_secure {
            headers.insert(STRICT_TRANSPORT_SECURITY, HeaderValue::from_static("max-age=31536000"));
        }
        let is_page =
            text(headers, CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with("text/html"));
        if is_page && self.notice.is_some() {
            headers.append(SET_COOKIE, Cookie::Notice.header("", self.is_secure));
        }
    }
}

impl Site {
    /// Only a program on this machine can use a unix socket, so that is a proxy too.
    fn is_proxy(&self, address: Option<IpAddr>) -> bool {
        address.is_none_or(|address| self.proxies.iter().any(|network| network.contains(&address)))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The last address in `X-Forwarded-For` that is no proxy's. A client can have made up those before it.
fn forwarded_address(site: &Site, headers: &HeaderMap) -> Option<IpAddr> {
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    let mut nearest = None;
    for hop in hops {
        let hop = str::from_utf8(hop).ok()?.trim();
        // Some proxies add the client's port.
        let address =
            hop.parse().or(hop.parse().map(|with_port: std::net::SocketAddr| with_port.ip()));
        nearest = Some(IpAddr::to_canonical(&address.ok()?));
        if !site.is_proxy(nearest) {
            break;
        }
    }
    nearest
}

/// Runs around every request.
pub async fn receive(
    State(site): State<Arc<Site>>,
    Extension(client): Extension<Client>,
    mut request: Request,
    next: Next,
) -> Response {
    let visitor = Visitor::of(site, client, request.headers());
    let mut response = match visitor.check(&request) {
        Ok(()) => {
            if request.method() == Method::POST {
                visitor.vouch_if_proxy().await;
            }
            request.extensions_mut().insert(visitor.clone());
            next.run(request).await
        }
        Err(failure) => Refused(failure).into_response(),
    };
    if let Some(failure) = response.extensions_mut().remove::<Failure>() {
        response = visitor.show(Page::of_failure(&failure));
    }
    visitor.add_headers(&mut response);
    response
}
