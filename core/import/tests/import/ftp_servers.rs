//! wzdftpd, Pure-FTPd and ProFTPD.

use rosterd_import::{
    Format::{Proftpd, PureFtpd, Wzdftpd},
    Role,
};

use crate::{DES, Import, fixture, import, refusal};

fn wzdftpd_amy(lines: &str) -> Import {
    import(Wzdftpd, &format!("[USERS]\nname=amy\npass={DES}\n{lines}"))
}

/// Amy, with these columns from the seventh on.
fn pure_amy(columns: &str) -> Import {
    import(PureFtpd, &format!("amy:{DES}:90:91::/srv/amy:{columns}"))
}

#[test]
fn wzdftpd_fields_go_to_their_places_and_addresses_add_up_across_groups() {
    let import = import(Wzdftpd, &fixture(Wzdftpd));
    import.assert_record(
        "/users/amy",
        r#"{"password": "abNANd1rDfiNc", "services": ["ftp"], "ftp": {"home": "/srv/ftp/amy"},
            "groups": ["Staff"], "rights": ["list", "download", "upload", "rename"],
            "ratio": {"global": 0}, "credits": {"global": 8},
            "allow_from": ["127.0.0.1", "::1", "10.1.0.0/16"],
            "wzdftpd": {"uid": 0, "rights": "0x200007", "tagline": "first = last",
                "max_dl_speed": 1024, "ip_allowed": ["127.0.0.1", "::ffff:127.0.0.1", "::1"]}}"#,
    );
    import.assert_record(
        "/groups/staff",
        r#"{"rights": ["list", "download"], "ratio": {"global": 3}, "wzdftpd": {"gid": 0,
            "rights": "0x3", "default_home": "/srv/ftp", "ip_allowed": ["*@10.1.*.*"]}}"#,
    );
    assert_eq!(
        import.notes,
        [
            "11: /users/amy: the limit max_dl_speed is not enforced",
            "11: /users/amy: its group \"gone\" is not defined above it"
        ]
    );
    assert_eq!((import.records[1].line, import.records[1].name.as_str()), (11, "Amy"));
}

#[test]
fn wzdftpd_rules_that_cannot_be_enforced_disable_the_user() {
    for (lines, reason) in [
        ("", "no address"),
        ("ip_allowed=*\nflags=OD", "deleted"),
        ("ip_allowed=*\nflags=k", "TLS"),
        ("ip_allowed=*\nflags=K", "TLS"),
        ("ip_allowed=*\npass={pam}", "PAM"),
        ("ip_allowed=127.0.0.1\nip_allowed=*.example.org", "*.example.org"),
        ("ip_allowed=amy@*", "amy@*"),
        ("ip_allowed=10.*.0.*", "10.*.0.*"),
        ("ip_allowed=10.1*", "10.1*"),
    ] {
        wzdftpd_amy(lines).assert_amy_disabled(reason);
    }
}

#[test]
fn a_wzdftpd_user_allowed_from_anywhere_has_no_address_rule_and_no_rights_by_default() {
    let import = wzdftpd_amy("ip_allowed=host.example.org\nip_allowed=*@*\nflags=d");
    assert_eq!([import.amy("allow_from"), import.amy("disabled")], ["unset", "unset"]);
    assert_eq!(import.amy("rights"), r#"["none"]"#);
}

#[test]
fn wzdftpds_any_password_becomes_no_password() {
    let import = wzdftpd_amy("pass=%\nip_allowed=*");
    assert_eq!(import.amy("password"), "unset");
    import.assert_noted("arrives without a password");
}

#[test]
fn wzdftpd_credits_past_a_counter_are_cut_and_reported() {
    let import = wzdftpd_amy("credits=18446744073709551615");
    assert_eq!(import.amy("credits/global"), i64::MAX.to_string());
    import.assert_noted("is cut from 18446744073709551615");
}

#[test]
fn without_an_empty_line_the_next_wzdftpd_user_overwrites_the_last() {
    let import = import(Wzdftpd, "[USERS]\nname=bob\nflags=D\nname=amy\nip_allowed=*");
    assert_eq!(import.records.len(), 1);
    import.assert_amy_disabled("deleted");
    import.assert_noted("2: skipped: no empty line ends \"bob\"");
}

#[test]
fn an_unknown_wzdftpd_section_stops_the_import() {
    assert!(refusal(Wzdftpd, "[USERS]\n\n[SITES]").starts_with("line 3: a section must be"));
}

#[test]
fn pure_ftpd_columns_go_to_their_places() {
    let import = import(PureFtpd, &fixture(PureFtpd));
    import.assert_record(
        "/users/amy",
        r#"{"password": "abNANd1rDfiNc", "uid": 90, "gid": 91, "fullname": "Amy Ray",
            "services": ["ftp"], "ftp": {"home": "/srv/ftp/amy/./"}, "ratio": {"global": 5},
            "quota": {"bytes": 1048576}, "allow_from": ["192.0.2.0/24", "198.51.100.7"],
            "pure-ftpd": {"upload_bandwidth": 1024, "max_sessions": 0, "quota_files": 200,
                "allow_client_ip": "192.0.2.0/24,198.51.100.7"}}"#,
    );
    assert_eq!(import.notes.len(), 2, "{:?}", import.notes);
    assert!(import.password_is("/users/bob", "secret"));
}

#[test]
fn pure_ftpd_rules_that_cannot_be_enforced_disable_the_user() {
    for (columns, reason) in [
        (":::::::192.0.2.1", "allowed server addresses"),
        ("::::::::192.0.2.1", "denied server addresses"),
        (":::::::::host.example.org", "host.example.org"),
        ("::::::::::192.0.2.1", "denied client addresses"),
        (":::::::::::900-1800", "login hours"),
    ] {
        pure_amy(columns).assert_amy_disabled(reason);
    }
}

#[test]
fn an_uneven_pure_ftpd_ratio_never_becomes_free() {
    for (columns, ratio) in [("::2:1", "1"), ("::2:5", "2"), ("::0:0", "unset")] {
        assert_eq!(pure_amy(columns).amy("ratio/global"), ratio);
    }
    pure_amy("::2:5").assert_noted("the ratio 2:5 becomes 1:2");
}

#[test]
fn root_arrives_disabled() {
    for format in [PureFtpd, Proftpd] {
        import(format, &format!("amy:{DES}:0:91::/root:")).assert_amy_disabled("root's");
    }
}

#[test]
fn a_password_that_the_ftp_server_could_not_check_does_not_start_to_work() {
    for (format, text) in [(PureFtpd, "{PLAIN}secret"), (Proftpd, "secret")] {
        let import = import(format, &format!("amy:{text}:90:91::/srv/amy:"));
        assert_eq!(import.amy("password"), "unset");
        assert_eq!(import.amy(&format!("{format}/password")), text);
    }
}

#[test]
fn a_locked_proftpd_user_is_disabled_and_keeps_the_hash() {
    import(Proftpd, &fixture(Proftpd)).assert_record(
        "/users/bob",
        r#"{"password": "abNANd1rDfiNc", "disabled": true, "uid": 90, "gid": 91,
            "services": ["ftp"], "ftp": {"home": "/srv/ftp/bob"}, "proftpd": {"shell": "/bin/false"}}"#,
    );
}

#[test]
fn a_proftpd_group_gives_a_record_and_memberships() {
    let import = import(Proftpd, "staff:*:91:amy,bob");
    import.assert_record("/groups/staff", r#"{"gid": 91, "proftpd": {"members": ["amy", "bob"]}}"#);
    import.assert_record("/users/bob", r#"{"groups": ["staff"]}"#);
    let roles: Vec<_> = import.records.iter().map(|record| record.role).collect();
    assert_eq!(roles, [Role::Whole, Role::Membership, Role::Membership]);
}

#[test]
fn a_bad_proftpd_line_is_skipped_unless_all_are_bad() {
    let import = import(Proftpd, &format!("carl:{DES}:x:91::/srv:\n{}", fixture(Proftpd)));
    assert_eq!(import.records.len(), 2);
    import.assert_noted("1: skipped: expected name:hash");
    assert!(refusal(Proftpd, fixture(PureFtpd).lines().next().unwrap()).starts_with("line 1: "));
}
