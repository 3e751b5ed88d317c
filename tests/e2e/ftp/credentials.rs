//! App passwords, the second factor and bans on FTP.

use rosterd_tests::Ftp;
use serde_json::json;

use super::{PASSWORD, Pair};

#[test]
fn with_a_second_factor_only_an_app_password_logs_in_and_not_from_a_banned_address() {
    let pair = Pair::new(json!({"amy": {}}));
    let site = &pair.site;
    let add = |label, service| {
        site.ok(&["user", "app-password", "add", "amy", label, "--service", service])
    };
    let for_ftp = add("backup", "ftp");
    let for_mail = add("phone", "imap");
    site.ok(&["user", "totp", "enable", "amy"]);
    site.ok(&["ban", "add", "127.0.0.8"]);
    let login = |address, password| {
        let mut client = Ftp::dial_from(address, pair.ports[0]);
        client.reply();
        client.try_login("amy", password)[..3].to_owned()
    };
    assert_eq!(login("127.0.0.7", &for_ftp), "230");
    assert_eq!(login("127.0.0.7", &for_mail), "530");
    assert_eq!(login("127.0.0.7", PASSWORD), "530");
    assert_eq!(login("127.0.0.8", &for_ftp), "530");
}
