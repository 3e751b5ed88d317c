//! A login to the web pages, for work that goes on while servers fail.

use std::path::Path;

use crate::{Address, Pages};

/// Someone who has logged in. Each request names the unix socket of any server of the store.
#[derive(Clone)]
pub struct WebSession(Pages);

impl WebSession {
    /// There is none if the server has refused the login, or has not answered.
    pub fn log_in(socket: &Path, user: &str, password: &str) -> Option<Self> {
        let mut pages = Pages::new(Address::Socket(socket.into()));
        pages.try_post("/login", &[("user", user), ("password", password)]).ok()?;
        if pages.has_session() { Some(Self(pages)) } else { None }
    }

    fn at(&self, socket: &Path) -> Pages {
        let mut pages = self.0.clone();
        pages.address = Address::Socket(socket.into());
        pages
    }

    /// The page, or else what came in its place: a status with its `location`, or an error.
    pub fn page(&self, socket: &Path, url: &str) -> Result<String, String> {
        match self.at(socket).try_get(url) {
            Ok(page) if page.status == 200 => Ok(page.body),
            Ok(page) => Err(format!("{}, location: {}", page.status, page.header("location"))),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Logs out with the form on the page `url`, and says whether the server has confirmed it.
    pub fn log_out(&self, socket: &Path, url: &str) -> bool {
        let mut pages = self.at(socket);
        let page = match pages.try_get(url) {
            Ok(page) if page.status == 200 => page,
            _ => return false,
        };
        pages.try_post("/logout", &[("csrf", &page.csrf_token())]).is_ok() && !pages.has_session()
    }
}
