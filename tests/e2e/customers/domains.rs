//! Adding, suspending and deleting a domain, and the defaults that it gives.

use rosterd_tests::{
    Database, Doors, Engine,
    Said::{No, Yes},
    Site, assert_has, exchange, wait_until,
};

use super::{STORES, add_user, assert_refused, ok, run};
use crate::history::{last_id, logs_in};

#[test]
fn slips_in_the_domain_commands_are_refused() {
    let site = Site::default();
    ok(&site, "domain add Example.org --max-users 5 --quota 1G");
    assert_eq!(ok(&site, "domain list"), "example.org");
    assert_eq!(
        ok(&site, "domain list --json"),
        r#"{"limits":{"users":"5"},"name":"example.org","quota":{"bytes":"1073741824"}}"#
    );
    assert_refused(&site, "domain add example.org", 1, "exists");
    assert_refused(&site, "domain add amy@example.net", 2, "is not a domain");
    assert_refused(&site, "domain add example.net.", 2, "is not a domain");
    assert_refused(&site, "domain add example.net --max-users many", 2, "a whole number");
    assert_refused(
        &site,
        "domain add example.net --alias-of example.com",
        2,
        "no domain example.com",
    );
    for command in ["show", "disable", "enable", "del --yes"] {
        assert_refused(&site, &format!("domain {command} example.net"), 1, "no domain example.net");
    }
    assert_refused(&site, "set /domains/example.net/disabled true", 2, "nothing to disable");
    assert_refused(&site, "domain add example.net --quota 2", 2, "give its unit");
    assert_refused(&site, "user add amy@@example.org", 2, "expected an address");
    assert_refused(&site, "alias add a@example.org nobody@example.org", 2, "nobody@example.org");
    assert_refused(&site, "domain del example.org", 2, "add --yes");
    let added = site.run_with(&["user", "add", "amy@exmaple.org", "--password-stdin"], "x");
    assert_has(&added.err, &["there is no domain exmaple.org"]);
}

#[test]
fn a_domain_gives_defaults_after_the_groups_and_nothing_else() {
    let site = Site::default();
    let domain = r#"{"quota": {"bytes": 1, "messages": 2}, "incoming": "defer", "transport": "a:",
        "send_limit": {"day": 3}, "senders": ["bob"], "limits": {"users": 9}, "note": "n", "home": "/x"}"#;
    site.ok(&["set", "/domains/example.org", "--json", domain]);
    ok(&site, "set /groups/staff/quota/bytes 5");
    ok(&site, r#"set /users/amy@example.org --json {"groups":["staff"],"transport":"b:"}"#);
    let shown = ok(&site, "user show amy@example.org").replace('\n', " ");
    assert_eq!(
        shown,
        "groups: - staff incoming: defer quota:   bytes: '5'   messages: '2' send_limit:   day: '3' \
         transport: 'b:'"
    );
}

#[test]
fn a_suspension_holds_at_once_on_every_server_and_no_user_lifts_it() {
    let site = Site::default();
    // This is how release 0.1.0 lets a domain be made.
    ok(&site, "set /domains/example.org OK");
    add_user(&site, "amy@example.org");
    add_user(&site, "bob@example.net");
    ok(&site, "user enable amy@example.org");
    let servers = [Doors::open(&site, "a", ""), Doors::open(&site, "b", "")];
    let logins = |user| servers.each_ref().map(|doors| doors.login(user, "x"));
    assert_eq!(logins("amy@example.org"), [Yes, Yes]);

    ok(&site, "domain disable example.org");
    assert_eq!(logins("amy@example.org"), [No, No]);
    assert_eq!(logins("bob@example.net"), [Yes, Yes]);
    ok(&site, "set /users/amy@example.org/groups/- late");
    ok(&site, "set /groups/late/disabled true");
    let enabled = run(&site, "user enable amy@example.org");
    assert_has(&enabled.err, &["still disabled by /groups/late and /domains/example.org"]);
    assert_eq!(enabled.status, 1);
    assert_refused(&site, "del /domains/example.org", 2, "rosterd domain del");

    ok(&site, "domain enable example.org");
    assert_eq!(logins("amy@example.org"), [No, No]);
    ok(&site, "set /groups/late/disabled false");
    assert_eq!(logins("amy@example.org"), [Yes, Yes]);
    // A domain with no record has users all the same.
    assert_eq!(servers[0].server.ask(&["SET", "/domains/example.net/disabled", "true"]), "OK");
    assert_eq!(logins("bob@example.net"), [No, No]);
}

/// Two customers, of which the one that stays names the other in every possible way.
fn two_customers(store: &str) -> Site {
    let site = Site::on(store);
    ok(&site, "domain add gone.example --quota 1G");
    ok(&site, "domain add stays.example");
    ok(&site, "domain add short.example --alias-of gone.example");
    for user in ["amy@gone.example", "bob@gone.example", "cat@stays.example"] {
        add_user(&site, user);
    }
    for command in [
        "alias add info@gone.example amy@gone.example cat@stays.example",
        "alias add @gone.example bob@gone.example",
        "alias add both@stays.example info@gone.example cat@stays.example amy@short.example",
        "alias add only@stays.example amy+x@gone.example",
        "alias add chain@stays.example only@stays.example",
        "set /domains/stays.example/senders/- bob@gone.example",
        r#"set /users/cat@stays.example/manages --json ["gone.example","stays.example"]"#,
    ] {
        ok(&site, command);
    }
    site
}

#[test]
fn deleting_a_domain_leaves_nothing_that_names_it() {
    for store in STORES {
        let site = two_customers(store);
        assert_has(&ok(&site, "domain show gone.example"), &["users: '2'", "aliases: '2'"]);
        let deleted = run(&site, "domain del gone.example --yes");
        assert_has(&deleted.err, &["with 2 users and 2 aliases", "deleted short.example"]);
        let left = [
            r#"{"path":"/aliases/both@stays.example","value":{"to":["cat@stays.example"]}}"#,
            r#"{"path":"/domains/stays.example","value":""}"#,
            r#"{"path":"/users/cat@stays.example","value":{"manages":["stays.example"],"password":"{PLAIN}x"}}"#,
        ];
        assert_eq!(site.exported_records(), left.join("\n"), "{store}");
        ok(&site, "check");
    }
}

#[test]
fn the_users_of_a_deleted_domain_lose_their_rights_on_folders() {
    for store in STORES {
        let site = Site::on(store);
        ok(&site, "domain add example.org");
        for user in ["amy@example.org", "bob@example.org", "zoe@example.net"] {
            add_user(&site, user);
            ok(&site, &format!("set /files/~1shared/rights/users/{user}/- list"));
        }
        ok(&site, "domain del example.org --yes");
        assert_eq!(ok(&site, "ls /files/~1shared/rights/users"), "zoe@example.net");
    }
}

#[test]
fn one_undo_brings_a_deleted_domain_back() {
    let site = two_customers("sqlite:roster.db");
    for user in ["amy@gone.example", "bob@gone.example"] {
        // The history keeps no password that is clear text.
        site.run_with(&["user", "passwd", user, "--password-stdin"], "y").ok();
    }
    let before = site.exported_records();
    ok(&site, "domain del gone.example --yes");
    ok(&site, &format!("undo {}", last_id(&site)));
    assert_eq!(site.exported_records(), before);
    assert!(logs_in(&site, "amy@gone.example", "y"));
}

#[test]
fn deleting_a_domain_keeps_exactly_the_targets_that_still_get_mail() {
    let site = Site::default();
    for command in [
        "domain add gone.example",
        "domain add backup.example --relay",
        "domain add short.example --alias-of gone.example",
        "set /users/amy@gone.example/fullname Amy",
        "alias add own@short.example amy@example.com",
        "alias add all@stays.example amy@short.example own@short.example boss@backup.example",
        "domain del gone.example --yes",
        "domain del backup.example --yes",
    ] {
        ok(&site, command);
    }
    assert_eq!(ok(&site, "domain list"), "short.example");
    assert_eq!(
        ok(&site, "alias list --domain stays.example"),
        "all@stays.example\town@short.example, boss@backup.example"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn in_an_outage_cached_users_are_served_whether_their_domain_has_a_record_or_not() {
    let mut database = Database::new(Engine::Postgres, &[]);
    let site = Site::on(&database.url());
    ok(&site, "domain add bücher.example");
    let users = ["amy@example.org", "amy@bücher.example", "amy@xn--bcher-kva.example"];
    users.iter().for_each(|user| add_user(&site, user));
    let plugins = "[{name: resp, listen: 'unix:a.sock'}, {name: postfix, listen: 'unix:map'}]";
    let server =
        site.serve_config("a", &format!("mounts: {{/: {:?}}}\nplugins: {plugins}", site.store));
    let transports = || {
        users.map(|user| {
            let request = format!("transport {user}");
            exchange(&site.path("map"), format!("{}:{request},", request.len()).as_bytes())
        })
    };
    for user in users {
        assert_eq!(server.ask(&["SET", &format!("/users/{user}/transport"), "lmtp:a"]), "OK");
    }
    assert_eq!(transports(), ["9:OK lmtp:a,"; 3]);
    database.kill();
    // While the lease holds, the cache still says that this domain is absent.
    wait_until("the lease runs out", || {
        server.ask(&["GET", "/domains/example.org"]).starts_with("-TRYAGAIN")
    });
    assert_eq!(transports(), ["9:OK lmtp:a,"; 3]);
    for (user, count) in users.into_iter().zip(["1", "1", "2"]) {
        assert_eq!(server.ask(&["INCR", &format!("/users/{user}/credits/global")]), count);
    }
}

#[test]
fn enabling_says_if_the_mail_is_still_kept_out() {
    let site = Site::default();
    ok(&site, r#"set /domains/example.org --json {"disabled":true,"incoming":"reject"}"#);
    add_user(&site, "amy@example.org");
    for command in ["domain enable example.org", "user enable amy@example.org"] {
        assert_has(&run(&site, command).err, &["gets no mail, since `incoming` is reject"]);
    }
}
