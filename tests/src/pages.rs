//! A client of the web pages that keeps its cookies and fills in forms, and runs no script.

use std::{collections::BTreeMap, io, time::SystemTime};

use crate::http_client::{Address, request};

/// A response.
#[derive(Debug, PartialEq)]
pub struct Page {
    pub status: u16,
    /// In lower case, except for their values.
    pub headers: Vec<(String, String)>,
    pub body: String,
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

    #[track_caller]
    pub(crate) fn csrf_token(&self) -> String {
        self.between("name=\"csrf\" value=\"", "\"")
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
    pub address: Address,
    /// Headers for every request. Each ends in CRLF.
    pub headers: String,
    cookies: BTreeMap<String, String>,
}

impl Pages {
    pub fn at(port: u16) -> Self {
        Self::new(Address::Port(port))
    }

    pub(crate) fn new(address: Address) -> Self {
        Self { address, headers: String::new(), cookies: BTreeMap::new() }
    }

    pub(crate) fn has_session(&self) -> bool {
        self.cookies.keys().any(|name| name.ends_with("rosterd-session"))
    }

    #[track_caller]
    pub fn logged_in(port: u16, user: &str, password: &str) -> Self {
        let mut pages = Self::at(port);
        let page = pages.post("/login", &[("user", user), ("password", password)]);
        assert_eq!(page.status, 303, "{}", page.body);
        pages
    }

    pub fn send(&mut self, line: &str, headers: &str, body: &[u8]) -> Page {
        self.try_send(line, headers, body).unwrap()
    }

    pub(crate) fn try_send(&mut self, line: &str, headers: &str, body: &[u8]) -> io::Result<Page> {
        let cookies =
            Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}")));
        let headers = format!("{}{headers}Cookie: {}\r\n", self.headers, cookies.join("; "));
        let page = request(&self.address, line, &headers, body)?;
        for (_, cookie) in page.headers.iter().filter(|(name, _)| name == "set-cookie") {
            match cookie.split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        Ok(page)
    }

    pub fn get(&mut self, url: &str) -> Page {
        self.try_get(url).unwrap()
    }

    pub(crate) fn try_get(&mut self, url: &str) -> io::Result<Page> {
        self.try_send(&format!("GET {url}"), "", b"")
    }

    /// Sends exactly these fields.
    pub fn post(&mut self, url: &str, fields: &[(&str, &str)]) -> Page {
        self.try_post(url, fields).unwrap()
    }

    pub(crate) fn try_post(&mut self, url: &str, fields: &[(&str, &str)]) -> io::Result<Page> {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.try_send(
            &format!("POST {url}"),
            "Content-Type: application/x-www-form-urlencoded\r\n",
            body.as_bytes(),
        )
    }

    /// What each of this session's forms sends back.
    pub fn csrf_token(&mut self) -> String {
        self.get("/no/such/page").csrf_token()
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
