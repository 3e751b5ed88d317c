//! The `user` commands.

use rosterd_tests::{Site, assert_has};

#[test]
fn the_user_commands_manage_an_account() {
    let site = Site::default();
    let with = |command, password: &str| {
        site.run_with(&["user", command, "Amy", "--password-stdin"], password)
    };
    with("add", "\n").fails(2, &["1 to 4096 bytes"]);
    with("add", "first\r\n").ok();
    with("add", "again").fails(1, &["exists"]);
    assert_has(&site.ok(&["get", "/users/amy/password"]), &["$argon2id$v=19$m=19456,t=2,p=1$"]);
    with("passwd", "second \n").ok();
    assert_eq!(
        ["first", "second", "second "].map(|password| with("check", password).status),
        [1, 1, 0]
    );
    site.ok(&[
        "set",
        "/groups/staff",
        "--json",
        r#"{"quota": {"bytes": 9, "messages": 8}, "credits": 5, "services": ["ftp"]}"#,
    ]);
    site.ok(&["set", "/users/amy/groups/-", "Staff"]);
    site.ok(&["set", "/users/amy/quota/bytes", "1"]);
    site.ok(&["user", "disable", "amy"]);
    with("check", "second ").fails(1, &["disabled"]);
    site.ok(&["user", "enable", "amy"]);
    with("check", "second ").ok();
    let shown = "disabled: 'false'\ngroups:\n- Staff\nquota:\n  bytes: '1'\n  messages: '8'\nservices:\n- ftp";
    assert_eq!(site.ok(&["user", "show", "amy"]), shown);
    site.run(&["user", "passwd", "amy"]).fails(2, &["--password-stdin"]);
    site.ok(&["user", "del", "amy"]);
    site.run(&["user", "disable", "amy"]).fails(1, &["no user"]);
}

#[test]
fn one_bcrypt_hash_works_under_each_prefix() {
    let site = Site::default();
    for prefix in ["$2a$", "$2b$", "$2y$", "{BLF-CRYPT}$2y$"] {
        site.ok(&[
            "set",
            "/users/amy/password",
            &format!("{prefix}04$FW0MeJleR9L/04B9bW9UeuV490.KcXa3hvRccW3dCUHayt48cnr8S"),
        ]);
        assert_eq!(
            ["old", "odd"]
                .map(|p| site.run_with(&["user", "check", "amy", "--password-stdin"], p).status),
            [0, 1]
        );
    }
}
