//! What entries hold, and which of them a search finds.

use rosterd_tests::{
    assert_has,
    ldap_client::{LdapClient, equal, search},
};

use super::*;

#[test]
#[ignore = "needs OpenLDAP's tools"]
fn the_manuals_entries_are_what_a_search_gives() {
    let site = site();
    let directory = Directory::serve(&site);
    let manual = std::fs::read_to_string(rosterd_tests::root().join("docs/ldap.md")).unwrap();
    let shown = manual.split("```ldif\n").nth(1).unwrap().split("\n```").next().unwrap();
    assert_eq!(directory.ldif(BASE, &["(|(mail=amy@example.org)(cn=staff))"]), shown);
}

#[test]
#[ignore = "needs OpenLDAP's tools"]
fn scopes_and_filters_find_just_their_entries() {
    let site = site();
    site.store_unchecked("/groups", r#"{"away": {"disabled": true, "uid": 7}}"#);
    site.store_unchecked("/users", r#"{"cy": {"groups": ["away"], "gid": "050"}}"#);
    let directory = Directory::serve(&site);
    let users = format!("ou=users,{BASE}");
    for (base, scope, expected) in [
        (BASE, "base", "example"),
        (BASE, "one", "groups users"),
        (BASE, "sub", "example groups users amy@example.org app bob cy away cooks staff"),
        (&users, "base", "users"),
        (&users, "one", "amy@example.org app bob cy"),
        (&users, "children", "amy@example.org app bob cy"),
        (&dn("BOB"), "base", "bob"),
        (&dn("bob"), "sub", "bob"),
        (&dn("bob"), "one", ""),
        (&dn("nobody"), "base", ""),
        (&group_dn("staff"), "base", "staff"),
        ("dc=elsewhere", "sub", ""),
    ] {
        assert_eq!(
            directory.names(base, &["-s", scope, "(objectClass=*)"]).join(" "),
            expected,
            "{base} {scope}"
        );
    }
    for (filter, expected) in [
        ("(uid=AMY@example.org)", AMY),
        ("(uid=nobody)", ""),
        ("(mail=robert@EXAMPLE.net)", "bob"),
        ("(mail=bob)", ""),
        ("(mailLocalAddress=sales@example.org)", AMY),
        ("(mailLocalAddress=s*)", AMY),
        ("(cn=amy  DE vries)", AMY),
        ("(cn=a*de*s)", AMY),
        ("(cn=*s*s)", ""),
        ("(sn~=vries)", AMY),
        ("(homeDirectory=/HOME/amy)", ""),
        ("(uidNumber=7)", "cy"),
        ("(uidNumber>=8)", AMY),
        ("(uidNumber<=1000)", "cy"),
        ("(gidNumber=50)", "amy@example.org bob cy staff"),
        ("(objectClass=posixAccount)", "amy@example.org cy"),
        ("(&(objectClass=person)(!(nsAccountLock=TRUE)))", "amy@example.org app bob"),
        ("(memberOf=CN=Staff, ou=groups, dc=example, dc=org)", "amy@example.org bob"),
        ("(memberOf:1.2.840.113556.1.4.1941:=cn=cooks,ou=groups,dc=example,dc=org)", AMY),
        ("(member=uid=amy@example.org,ou=users,dc=example,dc=org)", "cooks staff"),
        ("(&(objectClass=groupOfNames)(!(memberUid=bob)))", "away cooks"),
        ("(memberUid=c*)", "away"),
        ("(&(ou:dn:=groups)(cn=c*))", "cooks"),
        ("(|(unknown=1)(uid=bob))", "bob"),
        ("(!(unknown=1))", ""),
        ("(|)", ""),
    ] {
        assert_eq!(directory.names(BASE, &[filter]).join(" "), expected, "{filter}");
    }
}

#[test]
#[ignore = "needs OpenLDAP's tools"]
fn attribute_lists_compare_and_the_subschema_work() {
    let site = site();
    let directory = Directory::serve(&site);
    let attributes = |args: &[&str]| {
        let ldif = directory.ldif(&dn("bob"), args);
        Vec::from_iter(ldif.lines().skip(1)).join("\n")
    };
    assert_eq!(
        attributes(&["MAIL", "", "unknown", "userid"]),
        "uid: bob\nmail: Robert@example.net"
    );
    assert_eq!(attributes(&["-A", "mail"]), "mail:");
    assert_eq!(attributes(&["1.1"]), "");
    assert_has(&attributes(&["+"]), &["entryUUID: ", "structuralObjectClass: inetOrgPerson"]);
    assert_has(
        &directory.ldif("cn=Subschema", &["-s", "base", "+"]),
        &["NAME 'inetOrgPerson'", "NAME 'mailQuota'"],
    );
    for (entry, assertion, status) in [
        (dn(AMY), "uidNumber:1001", 6),
        (dn(AMY), "uidNumber:1002", 5),
        (dn("bob"), "uidNumber:1", 16),
        (dn("nobody"), "uid:nobody", 32),
        (group_dn("staff"), "memberUid:bob", 6),
        (group_dn("cooks"), "memberUid:bob", 5),
    ] {
        assert_eq!(
            directory.tool("ldapcompare", READER, &[&entry, assertion]).status,
            status,
            "{assertion}"
        );
    }
    directory
        .tool("ldapsearch", READER, &["-b", BASE, "-LLL", "-E", "!sss=cn"])
        .fails(12, &["critical"]);
    assert_eq!(directory.names(BASE, &["-E", "sss=cn", "(uid=bob)"]), ["bob"]);
}

#[test]
#[ignore = "needs OpenLDAP's tools"]
fn no_secret_is_shown_or_can_be_probed() {
    let site = site();
    site.ok(&["user", "app-password", "add", AMY, "phone"]);
    let directory = Directory::serve_with(&site, "secrets: true");
    let everything = directory.ldif(BASE, &["*", "+", "userPassword", "password", "app_passwords"]);
    assert!(everything.contains(AMY) && !everything.contains('{'), "{everything}");
    for attribute in ["userPassword", "password", "2.5.4.35"] {
        for test in [
            "=*",
            "={*",
            "={PLAIN}correct horse",
            ">=a",
            "<=a",
            ":caseExactMatch:={PLAIN}correct horse",
        ] {
            assert_eq!(directory.names(BASE, &[&format!("({attribute}{test})")]), [""; 0]);
        }
        assert_eq!(directory.names(BASE, &[&format!("(!({attribute}={{*))")]), [""; 0]);
        let assertion = format!("{attribute}:{{PLAIN}}{PASSWORD}");
        assert_eq!(directory.tool("ldapcompare", READER, &[&dn("bob"), &assertion]).status, 17);
    }
    for (field, declaration) in [
        ("password", r#"{"attribute": "description"}"#),
        ("pin", r#"{"type": "hash", "attribute": "description"}"#),
        ("door/password", r#"{"type": "text", "attribute": "description"}"#),
    ] {
        let path = format!("/config/fields/users/{field}");
        site.run(&["set", &path, "--json", declaration]).fails(2, &["secret"]);
    }
}

#[test]
fn odd_names_stay_names() {
    let site = site();
    let names = [
        ("a,ou=b", r"a\2Cou\3Db"),
        ("amy+tag@example.org", r"amy\2Btag@example.org"),
        ("*", "*"),
        ("a*", "a*"),
        (r#"#"x\<y>;"#, r"\23\22x\5C\3Cy\3E\3B"),
        ("(é) 名", "(é) 名"),
        ("zoë@bücher.example", "zoë@bücher.example"),
    ];
    let record = serde_json::json!({"password": "{PLAIN}correct horse", "groups": ["a+b,c"]});
    let users = serde_json::Map::from_iter(names.map(|(name, _)| (name.into(), record.clone())));
    site.store_unchecked("/users", &serde_json::to_string(&users).unwrap());
    site.store_unchecked("/groups", r#"{"a+b,c": {"gid": 9}}"#);
    let directory = Directory::serve(&site);
    let mut reader = directory.client(READER);
    let group = group_dn(r"a\2Bb\2Cc");
    for (name, in_dn) in names {
        let answer = find(&mut reader, &equal("uid", name), &[]);
        assert_eq!(answer.dns(), [dn(in_dn)]);
        assert_eq!(answer.only_entry()["uid"], [name]);
        assert_eq!(answer.only_entry()["memberOf"], [group.as_str()]);
        assert_eq!(find(&mut reader, &equal("member", &dn(in_dn)), &[]).dns(), [group.as_str()]);
        let own = directory.client(in_dn).ask(&search(&dn(in_dn), &equal("uid", name), &[], 0));
        assert_eq!(own.dns(), [dn(in_dn)]);
    }
    assert_eq!(found(&mut reader, &equal("memberOf", &group_dn(r"a\+b\,c"))).len(), names.len());
    assert_eq!(
        found(&mut reader, &equal("mail", "zoë@xn--bcher-kva.example")),
        ["zoë@bücher.example"]
    );
    LdapClient::bound(directory.port, &dn("amy+tag@example.org"), PASSWORD);
}

#[test]
fn a_uuid_is_the_same_on_every_server_and_survives_a_rename() {
    const STORED: &str = "0b7d2c1e-5a44-103f-8a31-6f1d7f0c9e21";
    let site = site();
    site.ok(&["set", "/users/bob/entry_uuid", &STORED.to_uppercase()]);
    let uuid_of = |name: &str| {
        let directory = Directory::serve(&site);
        let mut client = directory.client(READER);
        let uuid = find(&mut client, &equal("uid", name), &["entryUUID"]).only_entry()["entryUUID"]
            .concat();
        assert_eq!(found(&mut client, &equal("entryUUID", &uuid)), [name]);
        uuid
    };
    assert_eq!(uuid_of("bob"), STORED);
    let before = uuid_of(AMY);
    let running = Directory::serve(&site);
    let mut client = running.client(READER);
    let filter = equal("entryUUID", &before);
    assert_eq!(found(&mut client, &filter), [AMY]);
    site.ok(&["user", "rename", AMY, "ann@example.org"]);
    assert_eq!(found(&mut client, &filter), ["ann@example.org"]);
    assert_eq!(uuid_of("ann@example.org"), before);
    site.run_with(&["user", "add", AMY, "--password-stdin"], PASSWORD).ok();
    assert_ne!(uuid_of(AMY), before);
}

#[test]
fn an_expired_user_is_locked_and_a_key_gives_its_class() {
    let site = site();
    let users = r#"{"cy": {"expires": "2020-01-01"}, "di": {"expires": "soon"}, "ed": {"expires": "2999-01-01", "publickeys": ["ssh-ed25519 AAAA"]}}"#;
    site.store_unchecked("/users", users);
    let directory = Directory::serve(&site);
    let mut client = directory.client(READER);
    assert_eq!(found(&mut client, &equal("nsAccountLock", "TRUE")), ["cy", "di"]);
    assert_eq!(found(&mut client, &equal("objectClass", "ldapPublicKey")), ["ed"]);
}

#[test]
fn an_alias_leads_to_exactly_the_users_who_get_its_mail() {
    let site = site();
    site.store_unchecked("/users", r#"{"cy@example.org": {}, "cy+x@example.org": {}}"#);
    let aliases = r#"{
        "amy@example.org": {"to": ["amy@example.org", "cy@example.org"]},
        "x@example.org": {"to": ["cy+x@example.org"]},
        "y@example.org": {"to": ["cy+y@example.org"]},
        "damaged@example.org": {"to": ["cy@example.org"], "incoming": "perhaps"}
    }"#;
    site.store_unchecked("/aliases", aliases);
    let directory = Directory::serve(&site);
    let mut client = directory.client(READER);
    let mut owners = |alias| found(&mut client, &equal("mailLocalAddress", alias));
    assert_eq!(owners(AMY), [AMY, "cy@example.org"]);
    assert_eq!(owners("x@example.org").len(), 1);
    assert_eq!(owners("y@example.org"), ["cy@example.org"]);
    assert_eq!(
        find(&mut client, &equal("mailLocalAddress", "damaged@example.org"), &["1.1"]).code,
        UNAVAILABLE
    );
}
