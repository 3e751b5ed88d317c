//! From an empty store to mail that is read with an app password, all in a browser.

use rosterd_tests::{Browser, MailSystem, assert_has, authenticator_code, free_port, wait_for};

use super::{AMY, STORE, STRANGER};

const PASSWORD: &str = "correct horse";

fn accept_invitation(browser: &Browser) {
    let link = browser.text("code");
    browser.click("Log out");
    browser.open(&link);
    assert_eq!(browser.accessibility_faults(), [""; 0]);
    browser.type_into("New password", PASSWORD);
    browser.click("Set the password");
}

#[test]
#[ignore = "needs root, Postfix, Dovecot and Chromium"]
fn a_customer_is_set_up_and_a_user_reads_mail_with_a_second_factor_and_an_app_password() {
    let mail = MailSystem::start(STORE);
    let config =
        format!("state_dir: web\nplugins: [{{name: web, listen: '127.0.0.1:{}'}}]", free_port());
    let web = mail.site.serve_config("web", &config);
    let link = wait_for("the link is logged", || {
        web.log().split_whitespace().find(|word| word.contains("/setup?")).map(String::from)
    });
    let browser = Browser::start();

    // The first admin
    browser.open(&link);
    assert_eq!(browser.accessibility_faults(), [""; 0]);
    browser.type_into("Password", PASSWORD);
    browser.click("Create the admin");
    browser.click("Add a domain");
    browser.type_into("Domain", "example.org");
    browser.click("Add domain");
    browser.click("Invite an admin");
    browser.type_into("Address", "boss");
    browser.click("Add user");
    assert_eq!(browser.accessibility_faults(), [""; 0]);

    // The domain's admin
    accept_invitation(&browser);
    assert_eq!(browser.text("h1"), "example.org");
    browser.click("Add a user");
    browser.type_into("Address", "amy");
    browser.click("Add user");

    // The user
    accept_invitation(&browser);
    assert_eq!(browser.text("h1"), AMY);
    browser.click("Security");
    browser.click("Set up a second factor");
    let key = browser.text("code");
    browser.type_into("The six digits that the app shows", &authenticator_code(&key, 0));
    browser.type_into("Your current password", PASSWORD);
    browser.click("Turn it on");
    assert_eq!(browser.text("code").lines().count(), 10);
    browser.click("Log out");
    browser.type_into("Address or user name", AMY);
    browser.type_into("Password", PASSWORD);
    browser.click("Log in");
    assert_eq!(browser.accessibility_faults(), [""; 0]);
    browser.type_into("Code", &authenticator_code(&key, 1));
    browser.click("Log in");
    browser.click("Security");
    browser.toggle("New app password");
    browser.type_into("What it is for", "phone");
    browser.toggle("imap");
    browser.type_into("Your current password", PASSWORD);
    browser.click("Make the app password");
    let app_password = browser.text("code");
    assert_eq!(browser.errors(), [""; 0]);

    mail.catch_up();
    mail.deliver(STRANGER, AMY, "Subject: Welcome\r\n\r\nHello");
    let mut imap = mail.imap(AMY, &app_password);
    imap.ok("SELECT INBOX");
    assert_has(&imap.ok("FETCH 1 BODY[]"), &["Subject: Welcome"]);
    assert_has(&mail.doveadm(&["auth", "test", AMY, PASSWORD]).out, &["auth failed"]);
}
