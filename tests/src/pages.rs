//! A client of the web pages that keeps its cookies and fills in forms, and runs no script.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::SystemTime,
};

/// A response.
#[derive(Debug, PartialEq)]
pub struct Page {
    pub status: u16,
    /// In lower case, except for their values.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// Sends one request to a port on loopback. Each of `headers` ends in CRLF.
pub(crate) fn request(port: u16, request: &str, headers: &str, body: &[u8]) -> Page {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let length = body.len();
    let head = format!(
        "{request} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{headers}Content-Length: {length}\r\n\r\n"
    );
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut stream = BufReader::new(stream);
    let status = read_line(&mut stream)[9..12].parse().unwrap();
    let mut page = Page { status, headers: Vec::new(), body: String::new() };
    while let Some((name, value)) = read_line(&mut stream).split_once(':') {
        page.headers.push((name.to_lowercase(), value.trim().into()));
    }
    if page.header("transfer-encoding") != "chunked" {
        let length = page.header("content-length").parse().unwrap_or(0);
        stream.take(length).read_to_string(&mut page.body).unwrap();
        return page;
    }
    while let Ok(length @ 1..) = u64::from_str_radix(&read_line(&mut stream), 16) {
        (&mut stream).take(length).read_to_string(&mut page.body).unwrap();
        read_line(&mut stream);
    }
    page
}

fn read_line(stream: &mut impl BufRead) -> String {
    let mut line = String::new();
    stream.read_line(&mut line).unwrap();
    line.trim_end().into()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn unescape(html: &str) -> String {
    let entities =
        [("&#34;", "\""), ("&#39;", "'"), ("&#60;", "<"), ("&#62;", ">"), ("&#38;", "&")];
    entities.iter().fold(html.into(), |text: String, (entity, plain)| text.replace(entity, plain))
}

impl Page {
    /// It is empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    /// The text between two marks.
    #[track_caller]
    pub fn between(&self, start: &str, end: &str) -> String {
        unescape(
            between(&self.body, start, end)
                .unwrap_or_else(|| panic!("no {start} in {}", self.body)),
        )
    }

    /// Where the form with this id is sent, and what a browser would send if nothing were typed.
    #[track_caller]
    pub fn form(&self, id: &str) -> (String, Vec<(String, String)>) {
        let form = between(&self.body, &format!("<form id=\"{id}\""), "</form>");
        let form = form.unwrap_or_else(|| panic!("no form {id} in {}", self.body));
        let mut fields = Vec::new();
        for (position, _) in form.match_indices('<') {
            let (tag, rest) = form[position..].split_once('>').unwrap();
            let Some(name) = between(tag, " name=\"", "\"") else { continue };
            let value = match tag.split(' ').next() {
                Some("<textarea") => between(rest, "\n", "</textarea>"),
                Some("<select") => {
                    let options = rest.split("</select>").next().unwrap();
                    let selected =
                        options.split('<').find(|option| option.contains("\" selected>"));
                    between(selected.unwrap_or(options), "value=\"", "\"")
                }
                Some("<button") => None,
                _ if tag.contains("type=\"checkbox\"") && !tag.ends_with(" checked") => None,
                _ if tag.contains("type=\"checkbox\"") => {
                    between(tag, " value=\"", "\"").or(Some("on"))
                }
                _ => between(tag, " value=\"", "\"").or(Some("")),
            };
            fields.extend(value.map(|value| (unescape(name), unescape(value))));
        }
        (unescape(between(form, "action=\"", "\"").unwrap()), fields)
    }

    /// What stands in one field of a form.
    #[track_caller]
    pub fn value(&self, form: &str, name: &str) -> String {
        let found = self.form(form).1.into_iter().find(|(own, _)| own == name);
        found.unwrap_or_else(|| panic!("no field {name} in {}", self.body)).1
    }
}

#[derive(Clone)]
pub struct Pages {
    pub port: u16,
    /// Headers for every request. Each ends in CRLF.
    pub headers: String,
    cookies: BTreeMap<String, String>,
}

impl Pages {
    pub fn at(port: u16) -> Self {
        Self { port, headers: String::new(), cookies: BTreeMap::new() }
    }

    #[track_caller]
    pub fn logged_in(port: u16, user: &str, password: &str) -> Self {
        let mut pages = Self::at(port);
        let page = pages.post("/login", &[("user", user), ("password", password)]);
        assert_eq!(page.status, 303, "{}", page.body);
        pages
    }

    pub fn send(&mut self, line: &str, headers: &str, body: &[u8]) -> Page {
        let cookies =
            Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}")));
        let headers = format!("{}{headers}Cookie: {}\r\n", self.headers, cookies.join("; "));
        let page = request(self.port, line, &headers, body);
        for (_, cookie) in page.headers.iter().filter(|(name, _)| name == "set-cookie") {
            match cookie.split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        page
    }

    pub fn get(&mut self, url: &str) -> Page {
        self.send(&format!("GET {url}"), "", b"")
    }

    /// Sends exactly these fields.
    pub fn post(&mut self, url: &str, fields: &[(&str, &str)]) -> Page {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.send(
            &format!("POST {url}"),
            "Content-Type: application/x-www-form-urlencoded\r\n",
            body.as_bytes(),
        )
    }

    /// What each of this session's forms sends back.
    pub fn csrf_token(&mut self) -> String {
        self.get("/no/such/page").between("name=\"csrf\" value=\"", "\"")
    }

    /// As [`Pages::post`], with the session's token.
    pub fn press(&mut self, url: &str, fields: &[(&str, &str)]) -> Page {
        let token = self.csrf_token();
        self.post(url, &[fields, &[("csrf", &token)]].concat())
    }

    /// Sends a form of `page`, with `typed` in place of what it has.
    #[track_caller]
    pub fn submit(&mut self, page: &Page, form: &str, typed: &[(&str, &str)]) -> Page {
        let (action, shown) = page.form(form);
        let untouched =
            shown.iter().filter(|(name, _)| typed.iter().all(|(other, _)| other != name));
        let untouched = untouched.map(|(name, value)| (name.as_str(), value.as_str()));
        self.post(&action, &Vec::from_iter(untouched.chain(typed.iter().copied())))
    }

    /// Opens a page, and sends one of its forms.
    #[track_caller]
    pub fn fill(&mut self, url: &str, form: &str, typed: &[(&str, &str)]) -> Page {
        let page = self.get(url);
        self.submit(&page, form, typed)
    }

    /// The page that a response redirects to.
    #[track_caller]
    pub fn follow(&mut self, redirect: Page) -> Page {
        assert_eq!(redirect.status, 303, "{}", redirect.body);
        self.get(redirect.header("location"))
    }
}

/// What an authenticator app with this key in base 32 shows after some of its steps of 30 seconds.
pub fn authenticator_code(key: &str, steps: u64) -> String {
    let key = totp_rs::Secret::try_from_base32(key).unwrap();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    totp_rs::Builder::new()
        .with_secret(key)
        .build_noncompliant()
        .generate(now + 30 * steps)
        .to_string()
}
