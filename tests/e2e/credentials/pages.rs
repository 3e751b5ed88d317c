//! The steps of a login to the web pages.

use rosterd_tests::{Doors, Page};

pub fn log_in(doors: &Doors, user: &str, password: &str) -> Page {
    doors.pages().post("/login", &[("user", user), ("password", password)])
}

/// The cookie of a user who has no second factor.
#[track_caller]
pub fn session(doors: &Doors, user: &str, password: &str) -> String {
    let page = log_in(doors, user, password);
    assert_eq!(page.status, 303, "{}", page.body);
    page.header("set-cookie").split(';').next().unwrap().into()
}

/// What the page that asks for a code sends back with it.
#[track_caller]
pub fn ticket(doors: &Doors, user: &str, password: &str) -> String {
    log_in(doors, user, password).value("code", "ticket")
}

/// Whether the code finishes the login.
pub fn give_code(doors: &Doors, ticket: &str, code: &str) -> bool {
    let page = doors.pages().post("/login/code", &[("ticket", ticket), ("code", code)]);
    page.header("set-cookie").starts_with("rosterd-session=")
}

pub fn is_logged_in(doors: &Doors, cookie: &str) -> bool {
    let mut pages = doors.pages();
    pages.headers = format!("Cookie: {cookie}\r\n");
    let page = pages.get("/");
    assert!(matches!(page.status, 200 | 303), "{}", page.body);
    !page.header("location").starts_with("/login")
}
