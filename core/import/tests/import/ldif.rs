//! LDIF: its syntax, and the ways in which directories lock users and list members.

use rosterd_import::Format::Ldif;

use crate::{DES, Import, fixture, import, refusal};

const SHA: &str = "5en6G6MezRroT3XKqkdPOmY/BfQ=";

fn amy_with(lines: &str) -> Import {
    import(Ldif, &format!("dn: uid=amy,dc=org\nuid: amy\n{lines}\n"))
}

#[test]
fn users_arrive_with_their_fields_and_their_primary_group_first() {
    let import = import(Ldif, &fixture(Ldif));
    assert_eq!(import.keys(), ["/users/amy", "/users/bob", "/groups/editors", "/groups/staff"]);
    import.assert_record(
        "/users/amy",
        r#"{"password": "{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=", "fullname": "Amélie Ray",
            "email": "amy@example.org", "uid": "2001", "gid": "3000", "home": "/home/amy",
            "shell": "/bin/sh", "quota": {"bytes": "1048576"}, "expires": "2030-12-31T00:00:00Z",
            "groups": ["staff", "editors"], "entry_uuid": "4aa2532a-9b68-1041-8fc1-03ecec416758",
            "ldif": {"dn": "uid=amy,ou=users,dc=example,dc=org", "sn": "Ray", "shadowexpire": "22279"}}"#,
    );
    assert_eq!(import.field("/users/bob", "groups/1"), "editors");
    assert_eq!(import.field("/users/bob", "groups/2"), "staff");
    assert_eq!(import.field("/groups/staff", "gid"), "3000");
    assert_eq!(import.notes, ["26: /users/bob: disabled: it has pwdAccountLockedTime"]);
}

#[test]
fn every_kind_of_lock_disables_the_user() {
    for (line, reason) in [
        ("pwdAccountLockedTime: 20260101120000Z", "pwdAccountLockedTime"),
        ("NSACCOUNTLOCK: True", "nsAccountLock"),
        ("nsAccountLock;vucsn-5f3a: true", "nsAccountLock"),
        ("nsAccountLock:: /w==", "nsAccountLock"),
        ("accountStatus: disabled", "accountStatus"),
        ("pwdReset: TRUE", "pwdReset"),
        ("pwdStartTime: 29990101000000Z", "pwdStartTime"),
        ("pwdEndTime: soon", "pwdEndTime"),
        ("shadowExpire: 0", "shadowExpire"),
        ("authorizedService: !ftp", "denied services"),
        ("uidNumber: 0", "root"),
        ("userPassword: {CRYPT}*", "locked"),
        ("userPassword: !", "locked"),
    ] {
        amy_with(line).assert_amy_disabled(reason);
    }
    let open = amy_with("nsAccountLock: FALSE\nshadowExpire: -1\npwdStartTime: 20200101000000Z");
    assert_eq!([open.amy("disabled"), open.amy("expires")], ["unset", "unset"]);
}

#[test]
fn the_earlier_of_two_ends_counts() {
    let import = amy_with("shadowExpire: 22279\npwdEndTime: 20290601120000+0200");
    assert_eq!(import.amy("expires"), "2029-06-01T10:00:00Z");
}

#[test]
fn a_locked_hash_is_ready_for_when_the_user_is_enabled() {
    for locked in [format!("!{{SHA}}{SHA}"), format!("{{SHA}}!{SHA}"), format!("{{crypt}}!!{DES}")]
    {
        let import = amy_with(&format!("userPassword: {locked}"));
        import.assert_amy_disabled("its password is locked");
        assert!(import.password_is("/users/amy", "secret"), "{locked}");
    }
}

#[test]
fn a_password_without_a_scheme_is_clear_text_and_a_reference_is_no_password() {
    assert!(amy_with("userPassword: thirteenchars").password_is("/users/amy", "thirteenchars"));
    for stored in ["{SASL}amy@EXAMPLE.ORG", "x", ""] {
        let import = amy_with(&format!("userPassword: {stored}"));
        assert_eq!(import.amy("password"), "unset");
        import.assert_noted("arrives without a password");
    }
}

#[test]
fn a_member_is_found_by_the_whole_dn_and_nested_groups_are_reported() {
    let import = amy_with(
        "\ndn: cn=a,dc=org\nobjectClass: groupOfUniqueNames\nuniqueMember: uid=Amy,dc=org#'01'B\n\
         \ndn: cn=b,dc=org\nobjectClass: groupOfNames\nmember: uid=amy,dc=com\nmember: cn=a,dc=org",
    );
    assert_eq!([import.amy("groups/1"), import.amy("groups/2")], ["a", "unset"]);
    import.assert_noted(r#"/groups/b: the member "uid=amy,dc=com" is left out"#);
    import.assert_noted(r#"/groups/b: the member "cn=a,dc=org" is left out"#);
}

#[test]
fn what_has_no_field_is_kept_or_reported() {
    let import = amy_with(
        "jpegPhoto:: /9j/\nsambaNTPassword: 878D\nmailLocalAddress: a@example.org\n\
         sshPublicKey: ssh-dss AAAA\nauthorizedService: imap\n\ndn: cn=admin,dc=org\nuserPassword: a",
    );
    assert_eq!(import.keys(), ["/users/amy"]);
    assert_eq!(import.amy("ldif/sambantpassword/password"), "878D");
    assert_eq!([import.amy("services/1"), import.amy("services/2")], ["imap", "ldap"]);
    for words in ["jpegphoto is left out", "no alias", "sshPublicKey is left", "cn=admin,dc=org"] {
        import.assert_noted(words);
    }
}

#[test]
fn a_file_that_is_not_a_whole_directory_is_refused_with_the_line() {
    for (file, error) in [
        ("dn: uid=a\nuid: a\ndn: uid=b", "line 3: put an empty line"),
        ("dn: uid=a\n\nnsAccountLock: true", "line 3: expected an entry"),
        ("dn: uid=a\nchangetype: delete", "line 2: this is a change"),
        ("dn: uid=a\ncn:< file:///name", "line 2: a value from a URL"),
        ("dn: uid=a\ncn:: a*", "line 2: the value after ::"),
        ("dn: uid=a\n\nsearch: 2\nresult: 4 Size limit exceeded", "line 4: the search failed"),
    ] {
        let said = refusal(Ldif, file);
        assert!(said.starts_with(error), "{said}");
    }
}
