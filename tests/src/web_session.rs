//! A login to the web pages on a unix socket, without a browser.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::Path,
};

/// The cookie of someone who has logged in. It holds on every server of the store.
#[derive(Clone)]
pub struct WebSession {
    cookie: String,
}

/// The whole response, which is empty if the server is away. A request with a `form` is a `POST`.
fn request(socket: &Path, url: &str, cookie: &str, form: Option<&str>) -> String {
    let method = if form.is_some() { "POST" } else { "GET" };
    let body = form.unwrap_or_default();
    let request = format!(
        "{method} {url} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nCookie: {cookie}\r\n\
         Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut response = String::new();
    if let Ok(mut stream) = UnixStream::connect(socket)
        && stream.write_all(request.as_bytes()).is_ok()
    {
        drop(stream.read_to_string(&mut response));
    }
    response
}

impl WebSession {
    /// There is none if the server has refused the login, or has not answered.
    pub fn log_in(socket: &Path, user: &str, password: &str) -> Option<Self> {
        let form = format!("user={user}&password={password}");
        let response = request(socket, "/login", "", Some(&form));
        let mut cookies = response.lines().filter_map(|line| line.strip_prefix("set-cookie: "));
        let cookie = cookies.find(|cookie| cookie.contains("rosterd-session="))?;
        Some(Self { cookie: cookie.split(';').next()?.into() })
    }

    /// The page, or else the whole response if its status is not 200.
    pub fn page(&self, socket: &Path, url: &str) -> Result<String, String> {
        let response = request(socket, url, &self.cookie, None);
        if response.starts_with("HTTP/1.1 200") { Ok(response) } else { Err(response) }
    }

    /// Logs out with the form on the page `url`, and says whether the server has confirmed it.
    pub fn log_out(&self, socket: &Path, url: &str) -> bool {
        let Ok(page) = self.page(socket, url) else { return false };
        let (_, rest) = page.split_once(r#"name="csrf" value=""#).expect(&page);
        let form = format!("csrf={}", rest.split('"').next().unwrap());
        request(socket, "/logout", &self.cookie, Some(&form)).contains("rosterd-session=;")
    }
}
