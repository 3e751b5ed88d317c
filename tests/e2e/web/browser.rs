//! The pages in Chromium. With `SCREENSHOTS` set to a folder, each is also saved there as a picture.

use std::path::Path;

use rosterd_tests::{Browser, assert_has};

use super::{AMY, Hosting, OPERATOR, PASSWORD};

const PAGES: [&str; 22] = [
    "/",
    "/domains",
    "/domains/example.org",
    "/users",
    "/users/amy@example.org",
    "/users/amy@example.org/security",
    "/users/amy@example.org/mail",
    "/users/amy@example.org/files",
    "/users/root/security",
    "/users/root/totp",
    "/aliases?domain=example.org",
    "/aliases/sales@example.org",
    "/groups?q=nothing",
    "/new/users?domain=example.org",
    "/history",
    "/online",
    "/bans",
    "/check",
    "/import",
    "/tree?path=/users/amy@example.org",
    "/no/such/page",
    "/status",
];

/// Checks the page that is open, on a desktop in the light scheme and on a phone in the dark one.
#[track_caller]
fn inspect(browser: &Browser, name: &str) {
    for (width, scheme) in [(1200, "light"), (375, "dark")] {
        browser.pretend(width, scheme);
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            let name = name.replace(|character: char| !character.is_alphanumeric(), "-");
            browser.save_screenshot(&Path::new(&folder).join(format!("{width}{name}.png")));
        }
        assert_eq!(browser.accessibility_faults(), [""; 0], "{name} in {scheme}");
        assert_eq!(
            browser.script("return document.documentElement.scrollWidth"),
            width,
            "{name} is too wide"
        );
    }
    assert_eq!(browser.errors(), [""; 0], "{name}");
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn every_page_is_accessible_and_fits_a_phone_and_the_search_works_while_typing() {
    let hosting = Hosting::start();
    let site = &hosting.site;
    site.ok(&["user", "app-password", "add", AMY, "phone", "--service", "imap,smtp"]);
    site.ok(&["add", "/users/amy@example.org/stats/global/2027/01/bytesuploaded", "5000000"]);
    site.ok(&["add", "/users/amy@example.org/credits/global", "15000000"]);
    site.ok(&["ban", "add", "198.51.100.0/24", "--for", "1d"]);
    site.ok(&["user", "disable", "eve@example.net"]);
    let base = format!("http://127.0.0.1:{}", hosting.port);
    let browser = Browser::start();
    browser.open(&base);
    inspect(&browser, "/login");
    browser.type_into("Address or user name", OPERATOR);
    browser.type_into("Password", PASSWORD);
    browser.click("Log in");
    for page in PAGES {
        browser.open(&format!("{base}{page}"));
        inspect(&browser, page);
    }
    browser.await_text("main", |text| text.contains("Logins a minute"));

    browser.open(&format!("{base}/users"));
    browser.type_into("Search the users", "am");
    // The results for "a" may come first, and have the admin too.
    let is_for_am = |text: &str| !text.contains("bob@") && !text.contains("admin@");
    assert_has(&browser.await_text("#results", is_for_am), &[AMY]);
    browser.toggle("Select all");
    browser.click("Disable");
    assert_eq!(hosting.get("/users/amy@example.org/disabled"), "true");
    inspect(&browser, "/after-a-change");
    browser.click("Undo");
    assert_eq!(site.run(&["get", "/users/amy@example.org/disabled"]).status, 1);

    browser.open(&format!("{base}/new/domains"));
    browser.type_into("Domain", "not a domain");
    browser.click("Add domain");
    inspect(&browser, "/refused");
    browser.click("Check");
    browser.click("Start the check");
    browser.await_text("main", |text| text.contains("Check again"));
    inspect(&browser, "/task");
}
