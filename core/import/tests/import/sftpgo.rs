//! SFTPGo's dump.

use rosterd_import::Format::Sftpgo;

use crate::{Import, fixture, import, refusal};

/// Amy with these further fields, beside these groups.
fn amy_with(fields: &str, groups: &str) -> Import {
    let amy =
        format!(r#"{{"username": "amy", "status": 1, "permissions": {{"/": ["*"]}}, {fields}}}"#);
    import(Sftpgo, &format!(r#"{{"users": [{amy}], "groups": [{groups}]}}"#))
}

#[test]
fn fields_go_to_their_places_and_admins_stay_out() {
    let import = import(Sftpgo, &fixture(Sftpgo));
    import.assert_record(
        "/users/amy",
        r#"{"password": "{PLAIN}secret", "services": ["ftp"], "ftp": {"home": "/srv/ftp/amy"},
            "gid": 91, "quota": {"bytes": 4096}, "usage": {"ftp": {"bytes": 7}},
            "expires": "2030-12-31T00:00:00Z", "publickeys": ["ssh-ed25519 AAAA"],
            "rights": ["list", "download", "mkdir"], "allow_from": ["192.0.2.0/24"],
            "sftpgo": {"email": "amy@example.org", "max_sessions": 2,
                "permissions": {"/": ["list", "download", "create_dirs"]},
                "filters": {"allowed_ip": ["192.0.2.0/24"]}}}"#,
    );
    assert_eq!(import.records.len(), 1);
    assert_eq!(
        import.notes,
        [
            "4: /users/amy: the limit max_sessions is not enforced",
            "14: skipped: \"admins\": only users and groups are imported"
        ]
    );
}

#[test]
fn a_password_means_what_it_does_to_sftpgo() {
    for (stored, typed) in [
        ("{MD5}5ebe2294ecd0e0f08eab7690d2a6ee69", "secret"),
        ("{SHA256}2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b", "secret"),
        ("$2a$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW", "secret"),
        ("abNANd1rDfiNc", "abNANd1rDfiNc"),
        ("{PLAIN}a", "{PLAIN}a"),
        ("!$a ", "!$a "),
    ] {
        let import = amy_with(&format!(r#""password": "{stored}""#), "");
        assert!(import.password_is("/users/amy", typed), "{stored}");
    }
}

#[test]
fn rules_that_cannot_be_enforced_disable_the_user() {
    for (fields, reason) in [
        (r#""status": 0"#, "status"),
        (r#""Filters": {"Denied_IP": ["192.0.2.0/24"]}"#, "denied addresses"),
        (r#""filters": {"denied_protocols": ["FTP"]}"#, "FTP logins"),
        (r#""filters": {"denied_login_methods": ["password"]}"#, "password logins"),
        (r#""filters": {"access_time": [{"day_of_week": 0, "from": "09:00"}]}"#, "login hours"),
        (r#""filters": {"totp_config": {"enabled": true}}"#, "second factor"),
        (r#""filters": {"file_patterns": [{"path": "/"}]}"#, "file names"),
        (r#""filesystem": {"provider": 1}"#, "remote"),
        (r#""groups": [{"name": "gone", "type": 2}]"#, "not in the dump"),
    ] {
        amy_with(fields, "").assert_amy_disabled(reason);
    }
    let harmless =
        r#""filters": {"denied_protocols": ["DAV"], "denied_login_methods": ["publickey"]}"#;
    assert_eq!(amy_with(harmless, "").amy("disabled"), "unset");
}

#[test]
fn rights_are_those_that_every_folder_grants() {
    for (folders, rights) in [
        (r#""/": ["*"], "/In": ["list", "delete_files", "delete_dirs"]"#, r#"["list","delete"]"#),
        (r#""/": ["*"], "/closed": []"#, r#"["none"]"#),
        (r#""/": ["*"], "/closed": null"#, r#"["none"]"#),
        (r#""/in": ["*"]"#, r#"["none"]"#),
    ] {
        let import = amy_with(&format!(r#""permissions": {{{folders}}}"#), "");
        assert_eq!(import.amy("rights"), rights);
        import.assert_noted("differ by folder");
    }
}

#[test]
fn a_group_acts_on_its_members_by_the_type_of_membership() {
    let group = r#"{"name": "g", "user_settings": {"home_dir": "/srv/%username%", "quota_size": 9,
        "permissions": {"/": ["list"]}, "filters": {"allowed_ip": ["10.0.0.0/8"]}}}"#;
    let member = |kind: u8| {
        let own = r#""home_dir": "/own", "filters": {"allowed_ip": ["192.0.2.0/24"]}"#;
        let import =
            amy_with(&format!(r#"{own}, "groups": [{{"name": "g", "type": {kind}}}]"#), group);
        ["ftp/home", "quota/bytes", "rights/2", "allow_from/2"].map(|path| import.amy(path))
    };
    assert_eq!(member(1), ["/srv/amy", "9", "unset", "10.0.0.0/8"]);
    assert_eq!(member(2), ["/own", "unset", "download", "10.0.0.0/8"]);
    assert_eq!(member(3), ["/own", "unset", "download", "unset"]);
}

#[test]
fn a_groups_rule_disables_its_members() {
    let group = r#"{"name": "g", "user_settings": {"filters": {"denied_ip": ["10.0.0.0/8"]}}}"#;
    amy_with(r#""groups": [{"name": "g", "type": 2}]"#, group)
        .assert_amy_disabled("denied addresses");
}

#[test]
fn secrets_are_kept_in_password_fields() {
    let fields = r#""filters": {"recovery_codes": [{"secret": {"payload": "a"}}]},
        "filesystem": {"azblobconfig": {"sas_url": {"status": "Plain", "payload": "b"}}}"#;
    let import = amy_with(fields, "");
    assert_eq!(import.amy("sftpgo/filters/recovery_codes/1/secret/password"), r#"{"payload":"a"}"#);
    assert!(import.amy("sftpgo/filesystem/azblobconfig/sas_url/password").contains(r#""b""#));
}

#[test]
fn a_broken_dump_is_refused_with_its_line() {
    for (file, cause) in [
        ("{\n\"users\": [,", "line 2: bad JSON"),
        ("\"secret\"", "line 1: bad JSON: expected one object"),
        ("{\"username\": \"amy\"}", "line 1: expected a dump"),
        ("{\"users\":\n\"secret\"}", "line 2: expected a list"),
        ("{\"users\": [\n\n{\"status\": 1}]}", "line 3: the name is empty"),
        (
            r#"{"users": [{"username": "a", "filters": "secret"}]}"#,
            "line 1: filters is not an object",
        ),
        (
            r#"{"users": [{"username": "a", "filters": {"allowed_ip": "::1"}}]}"#,
            "line 1: filters.allowed_ip is not a list",
        ),
    ] {
        let error = refusal(Sftpgo, file);
        assert!(error.starts_with(cause) && !error.contains("secret"), "{error}");
    }
}
