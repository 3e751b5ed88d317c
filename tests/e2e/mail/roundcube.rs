//! Roundcube, with the manual's settings.

use rosterd_tests::{MailSystem, assert_has, run};
use serde_json::json;

use super::{AMY, BOB, STORE};

/// A browser with its own cookies, at a loopback address that is not Roundcube's.
struct Browser<'a> {
    mail: &'a MailSystem,
    address: &'a str,
}

impl Browser<'_> {
    fn open(&self, query: &str, form: &[&str]) -> String {
        let jar = format!("cookies-{}", self.address);
        let url = format!("http://127.0.0.1:{}/?{query}", self.mail.port(80));
        let mut curl = self.mail.site.program("curl", &["-sSL", "-b", &jar, "-c", &jar, &url]);
        curl.args(["--interface", self.address]);
        for field in form {
            curl.args(["--data-urlencode", field]);
        }
        run(&mut curl, b"").ok()
    }

    /// Sends a form with the token of the page that it is on.
    fn submit(&self, page: &str, action: &str, form: &[&str]) -> String {
        let page = self.open(page, &[]);
        let (_, rest) =
            page.split_once("name=\"_token\" value=\"").unwrap_or_else(|| panic!("{page}"));
        let token = format!("_token={}", rest.split('"').next().unwrap());
        self.open(action, &[form, &[&token]].concat())
    }

    fn logs_in(&self, user: &str, password: &str) -> bool {
        let form = [&*format!("_user={user}"), &format!("_pass={password}")];
        self.submit("", "_task=login&_action=login", &form).contains("_task=logout")
    }

    fn change_password(&self, old: &str, new: &str) -> String {
        let page = "_task=settings&_action=plugin.password";
        let form = [
            &*format!("_curpasswd={old}"),
            &format!("_newpasswd={new}"),
            &format!("_confpasswd={new}"),
        ];
        self.submit(page, &format!("{page}-save"), &form)
    }
}

#[test]
#[ignore = "needs root, Postfix, Dovecot and Roundcube"]
fn rosterd_is_told_the_browsers_address() {
    let mail = MailSystem::start_with(STORE, "auth_failure_delay = 0");
    mail.add_users(json!({AMY: {"allow_from": ["127.0.0.7"]}, BOB: {}}));
    assert!(Browser { mail: &mail, address: "127.0.0.7" }.logs_in(AMY, "secret"));
    mail.site.ok(&["ban", "add", "127.0.0.8"]);
    assert!(!Browser { mail: &mail, address: "127.0.0.8" }.logs_in(BOB, "secret"));
    assert!(Browser { mail: &mail, address: "127.0.0.9" }.logs_in(BOB, "secret"));
    assert_has(
        &mail.site.read("rosterd.log"),
        &["login failed: remote=127.0.0.8 service=\"imap\""],
    );
}

#[test]
#[ignore = "needs root, Postfix, Dovecot and Roundcube"]
fn the_stock_password_plugin_works_for_a_user_with_services_and_addresses() {
    let mail = MailSystem::start(STORE);
    mail.add_users(json!({AMY: {"services": ["imap", "smtp"], "allow_from": ["127.0.0.7"]}}));
    let browser = Browser { mail: &mail, address: "127.0.0.7" };
    assert!(browser.logs_in(AMY, "secret"));
    let check = |password: &str| {
        mail.site.run_with(&["user", "check", AMY, "--password-stdin"], password).status
    };

    assert_has(&browser.change_password("secret", "password1"), &["Could not save new password"]);
    assert_has(&mail.site.read("roundcube/data/errors.log"), &["too common"]);
    assert_eq!(check("secret"), 0);

    let new = "grüne wiese & 100% +more";
    assert_has(&browser.change_password("secret", new), &["Successfully saved"]);
    assert_eq!([check("secret"), check(new)], [1, 0]);
    assert_has(&mail.site.ok(&["history", &format!("/users/{AMY}/password")]), &["127.0.0.7"]);
}

#[test]
#[ignore = "needs root, Postfix, Dovecot and Roundcube"]
fn neither_token_of_the_example_can_delete_a_user() {
    let mail = MailSystem::start(STORE);
    mail.add_users(json!({AMY: {}}));
    let url = format!("http://127.0.0.1:{}/v1/tree/users/{AMY}", mail.port(1));
    for (file, before) in [("rosterd.lua", "TOKEN = \""), ("roundcube/config.inc.php", "Bearer ")] {
        let text = mail.site.read(file);
        let header = format!("Authorization: Bearer {}", &text.split_once(before).unwrap().1[..32]);
        let mut curl = mail.site.program("curl", &["-sS", "-X", "DELETE", "-H", &header, &url]);
        assert_has(&run(&mut curl, b"").ok(), &["opens only"]);
    }
    mail.imap(AMY, "secret");
}
