//! Who can bind, what they see, and changing a password.

use rosterd_tests::{
    assert_has,
    ldap_client::{LdapClient, bind, element, equal, present, search},
    run,
};

use super::*;

#[test]
#[ignore = "needs OpenLDAP's tools"]
fn an_anonymous_client_sees_the_root_dse_alone() {
    let site = site();
    let directory = Directory::serve(&site);
    let url = format!("ldap://127.0.0.1:{}", directory.port);
    let anonymously =
        |program, args: &[&str]| run(site.program(program, &["-x", "-H", &url]).args(args), b"");
    let root_dse = anonymously("ldapsearch", &["-b", "", "-s", "base", "+"]).ok();
    assert_has(
        &root_dse,
        &["namingContexts: dc=example,dc=org", "supportedControl: 1.2.840.113556.1.4.319"],
    );
    for base in ["", BASE, &dn(AMY), &dn("nobody"), "cn=Subschema"] {
        let refused = anonymously("ldapsearch", &["-LLL", "-b", base]);
        assert_eq!((refused.status, refused.out.as_str()), (50, ""), "{base}");
    }
    assert_eq!(anonymously("ldapcompare", &[&dn(AMY), "uidNumber:1001"]).status, 50);
    assert_eq!(anonymously("ldapwhoami", &[]).ok(), "anonymous");
}

#[test]
fn a_failed_bind_leaves_the_connection_anonymous() {
    let site = site();
    site.store_unchecked("/users", r#"{"blank": {"password": "{PLAIN}"}, "none": {"home": "/x"}}"#);
    let directory = Directory::serve(&site);
    let sasl =
        element(0x60, [&[2, 1, 3, 4, 0], &element(0xa3, element(4, "EXTERNAL"))[..]].concat());
    for (request, code) in [
        (bind(3, &dn(READER), ""), INVALID_CREDENTIALS),
        (bind(3, &dn("blank"), ""), INVALID_CREDENTIALS),
        (bind(3, &dn("none"), ""), INVALID_CREDENTIALS),
        (bind(3, &dn(READER), "wrong"), INVALID_CREDENTIALS),
        (bind(3, &dn("nobody"), PASSWORD), INVALID_CREDENTIALS),
        (bind(3, "", PASSWORD), INVALID_CREDENTIALS),
        (bind(3, "uid=app,ou=users,dc=other", PASSWORD), INVALID_CREDENTIALS),
        (bind(4, &dn(READER), PASSWORD), PROTOCOL_ERROR),
        (sasl, 7),
        (bind(3, "", ""), SUCCESS),
    ] {
        let mut client = directory.client(READER);
        assert_eq!(client.ask(&request).code, code, "{}", request.escape_ascii());
        assert_eq!(find(&mut client, &equal("uid", AMY), &[]).code, INSUFFICIENT_ACCESS);
    }
}

#[test]
fn version_2_and_a_name_without_a_dn_bind_too() {
    let site = site();
    let directory = Directory::serve(&site);
    for name in [&dn(READER), READER, "UID=App, OU=Users, DC=Example, DC=org"] {
        let mut client = LdapClient::connect(directory.port);
        assert_eq!(client.ask(&bind(2, name, PASSWORD)).code, SUCCESS);
        assert_eq!(found(&mut client, &equal("mail", AMY)), [AMY]);
    }
}

#[test]
fn a_bind_is_a_login_to_the_service_ldap() {
    let site = site();
    let app_password = |label, service| {
        site.ok(&["user", "app-password", "add", AMY, label, "--service", service])
    };
    let for_ldap = app_password("cloud", "ldap");
    let for_imap = app_password("phone", "imap");
    site.ok(&["set", "/users/bob/services", "--json", r#"["imap"]"#]);
    let directory = Directory::serve(&site);
    let mut client = LdapClient::connect(directory.port);
    assert_eq!(client.ask(&bind(3, &dn(AMY), &for_ldap)).code, SUCCESS);
    assert_eq!(client.ask(&bind(3, &dn(AMY), &for_imap)).code, INVALID_CREDENTIALS);
    assert_eq!(client.ask(&bind(3, &dn("bob"), PASSWORD)).code, INVALID_CREDENTIALS);

    let guesses = (0..12).map(|guess| client.ask(&bind(3, &dn("nobody"), &guess.to_string())).code);
    assert_eq!(
        Vec::from_iter(guesses),
        [[INVALID_CREDENTIALS; 10].as_slice(), &[UNAVAILABLE; 2]].concat()
    );
}

#[test]
fn a_user_sees_their_own_entry_and_no_other_member_of_their_groups() {
    let site = site();
    let directory = Directory::serve(&site);
    let mut client = directory.client(READER);
    assert_eq!(client.ask(&bind(3, &dn("bob"), PASSWORD)).code, SUCCESS);
    assert_eq!(found(&mut client, &present("cn")), ["bob", "staff"]);
    assert_eq!(found(&mut client, &equal("mail", "robert@example.net")), ["bob"]);
    assert_eq!(find(&mut client, &equal("cn", "staff"), &[]).only_entry()["member"], [dn("bob")]);
    for (attribute, value) in [
        ("uid", AMY),
        ("uidNumber", "1001"),
        ("mailLocalAddress", "sales@example.org"),
        ("member", &dn(AMY)),
        ("memberUid", AMY),
        ("cn", "cooks"),
    ] {
        assert_eq!(found(&mut client, &equal(attribute, value)), [""; 0], "{attribute}");
    }
    for base in [dn(AMY), group_dn("cooks")] {
        let answer = client.ask(&search(&base, &present("objectClass"), &[], 0));
        assert_eq!((answer.code, answer.entries.len()), (SUCCESS, 0));
    }
}

#[test]
fn a_revocation_has_reached_a_live_connection_when_the_command_returns() {
    let site = site();
    let directory = Directory::serve(&site);
    let revocations: [(&str, &[&str]); 3] = [
        (AMY, &["set", "/domains/example.org/disabled", "true"]),
        ("bob", &["set", "/users/bob/password", "{PLAIN}another"]),
        (READER, &["user", "disable", READER]),
    ];
    for (user, command) in revocations {
        let mut client = directory.client(user);
        assert_eq!(found(&mut client, &equal("uid", user)), [user]);
        site.ok(command);
        let refused = find(&mut client, &equal("uid", user), &[]);
        assert_eq!((refused.code, refused.entries.len()), (INSUFFICIENT_ACCESS, 0), "{user}");
        assert_eq!(client.ask(&bind(3, &dn(user), PASSWORD)).code, INVALID_CREDENTIALS);
    }
}

#[test]
fn readers_are_recorded_for_the_other_servers() {
    let site = site();
    let config =
        config(&site, free_port(), "default_domain: example.org").replace("[app]", "[amy]");
    let _server = site.serve_config("a", &config);
    rosterd_tests::wait_until("amy is listed", || {
        site.run(&["get", "/config/ldap/readers"]).out.contains(AMY)
    });
}

#[test]
#[ignore = "needs OpenLDAP's tools"]
fn a_password_is_changed_with_the_old_one_or_by_an_admin() {
    const NEW: &str = "a quite different phrase";
    let site = site();
    let directory = Directory::serve(&site);
    let opens = |user, password| {
        LdapClient::connect(directory.port).ask(&bind(3, &dn(user), password)).code == SUCCESS
    };
    assert_eq!(directory.tool("ldapwhoami", AMY, &[]).ok(), format!("dn:{}", dn(AMY)));
    let amy = dn(AMY);
    let refusals: [(&str, &[&str], &str); 6] = [
        (AMY, &["-s", NEW], "give the old password"),
        (AMY, &["-a", PASSWORD], "give the new password"),
        (AMY, &["-a", "wrong", "-s", NEW], "(49)"),
        (AMY, &["-a", PASSWORD, "-s", "123"], "(19)"),
        ("bob", &["-s", NEW, &amy], "(50)"),
        (READER, &["-s", NEW, &amy], "(50)"),
    ];
    for (user, args, reason) in refusals {
        assert_has(&directory.tool("ldappasswd", user, args).out, &[reason]);
    }
    assert!(opens(AMY, PASSWORD));

    directory.tool("ldappasswd", AMY, &["-a", PASSWORD, "-s", NEW]).ok();
    assert!(opens(AMY, NEW) && !opens(AMY, PASSWORD));
    directory.tool("ldappasswd", READER, &["-a", NEW, "-s", "set through a reader", &amy]).ok();
    assert!(opens(AMY, "set through a reader"));
    site.ok(&["set", "/users/bob/manages", "--json", r#"["example.org"]"#]);
    directory.tool("ldappasswd", "bob", &["-s", "chosen by her own admin", &amy]).ok();
    assert!(opens(AMY, "chosen by her own admin"));
}

#[test]
#[ignore = "needs OpenLDAP's tools"]
fn nothing_else_can_be_written() {
    let site = site();
    // His own bind would upgrade a weak hash.
    site.run_with(&["user", "passwd", "bob", "--password-stdin"], PASSWORD).ok();
    let directory = Directory::serve(&site);
    let before = site.ok(&["get", "/users/bob/password"]);
    site.write(
        "change.ldif",
        format!("dn: {}\nchangetype: modify\nreplace: userPassword\nuserPassword: x\n", dn("bob")),
    );
    directory.tool("ldapmodify", "bob", &["-f", "change.ldif"]).fails(53, &["cannot be changed"]);
    directory.tool("ldapdelete", READER, &[&dn("bob")]).fails(53, &["cannot be changed"]);
    assert_eq!(site.ok(&["get", "/users/bob/password"]), before);
}
