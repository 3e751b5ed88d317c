//! The limits of a domain hold for every kind of write, and when servers race.

use rosterd_tests::{Database, Engine, Site, assert_has};

use super::{STORES, add_user, assert_refused, ok, run};

#[test]
fn users_and_aliases_are_counted_however_they_are_made() {
    for store in STORES {
        let site = Site::on(store);
        ok(&site, "domain add example.org --max-users 2 --max-aliases 1");
        for user in ["amy@example.org", "bob@example.org", "cat@example.net"] {
            add_user(&site, user);
        }
        site.write("new.csv", "email,password\ndan@example.org,x\n");
        for command in [
            "set /users/dan@example.org/fullname Dan",
            r#"set /users/Dan@Example.org --json {"fullname":"Dan"}"#,
            "user rename cat@example.net cat@example.org",
            "import --format csv new.csv",
        ] {
            assert_refused(
                &site,
                command,
                2,
                "/domains/example.org: limits/users is 2, too few for 3",
            );
        }
        ok(&site, "user rename bob@example.org rob@example.org");
        ok(&site, "user del rob@example.org");
        add_user(&site, "dan@example.org");

        ok(&site, "alias add info@example.org amy@example.org");
        // A user's own forward is not counted.
        ok(&site, "alias add amy@example.org amy@example.net");
        ok(&site, "alias add info@example.org dan@example.org");
        assert_refused(&site, "alias add @example.org amy@example.org", 2, "limits/aliases is 1");
    }
}

#[test]
fn the_quotas_that_users_have_or_inherit_add_up_to_at_most_the_limit() {
    for store in STORES {
        let site = Site::on(store);
        ok(&site, "domain add example.org --max-bytes 100B");
        assert_refused(&site, "set /users/amy@example.org/fullname Amy", 2, "needs a quota/bytes");
        ok(&site, "set /domains/example.org/quota/bytes 30");
        ok(&site, "set /groups/big/quota/bytes 60");
        ok(&site, "set /groups/huge/quota/bytes 80");
        add_user(&site, "amy@example.org");
        add_user(&site, "bob@example.org");
        ok(&site, "set /users/bob@example.org/groups/- big");
        assert_has(&ok(&site, "domain show example.org"), &["bytes: '90'"]);
        for (command, reason) in [
            ("set /users/cat@example.org/fullname Cat", "add up to 120"),
            ("set /users/amy@example.org/quota/bytes 41", "add up to 101"),
            ("add /users/amy@example.org/quota/bytes 50", "add up to 110"),
            ("set /users/bob@example.org/groups/1 huge", "add up to 110"),
            ("set /groups/big/quota/bytes 71", "add up to 101"),
            ("set /domains/example.org/quota/bytes 41", "add up to 101"),
            ("set /users/amy@example.org/quota/bytes 0", "needs a quota/bytes"),
            ("del /domains/example.org/quota", "needs a quota/bytes"),
        ] {
            assert_refused(&site, command, 2, reason);
        }
        ok(&site, "set /users/amy@example.org/quota/bytes 40");
        ok(&site, "mv /groups/big /groups/large");
    }
}

#[test]
fn a_domain_that_is_over_a_limit_can_shrink_and_check_names_it() {
    let site = Site::default();
    ok(&site, "domain add example.org --quota 50B");
    for user in ["amy@example.org", "bob@example.org", "cat@example.org"] {
        add_user(&site, user);
    }
    ok(&site, r#"set /domains/example.org/limits --json {"users":1,"bytes":10}"#);
    let checked = run(&site, "check");
    assert_has(&checked.out, &["/domains/example.org: limits/users is 1, too few for 3"]);
    assert_eq!(checked.status, 1);
    ok(&site, "set /users/amy@example.org/quota/bytes 40");
    ok(&site, "user rename amy@example.org ann@example.org");
    ok(&site, "user del bob@example.org");
    site.store_unchecked("/users", r#"{"cat@example.org": {"quota": {"bytes": 0}}}"#);
    assert_refused(&site, "set /users/cat@example.org/quota/bytes 1T", 2, "limits/bytes");
    assert_refused(&site, "set /users/bob@example.org/fullname Bob", 2, "limits/users");
}

#[test]
fn a_limit_on_one_mount_holds_for_the_users_on_another() {
    let site = Site::default();
    site.write("two.yaml", "mounts: {/: 'sqlite:roster.db', /domains: 'yaml:domains.yaml'}");
    site.write("domains.yaml", "domains: {example.org: {limits: {users: 1}}}");
    ok(&site, "--config two.yaml set /users/amy@example.org/fullname Amy");
    let refused = run(&site, "--config two.yaml set /users/bob@example.org/fullname Bob");
    assert_has(&refused.err, &["limits/users is 1"]);
}

/// Clients of two servers, and commands, all try to take the same room.
fn race(store: &str) {
    const LIMIT: usize = 12;
    let site = Site::on(store);
    ok(&site, &format!("domain add example.org --max-users {LIMIT}"));
    let servers = [site.serve("a"), site.serve("b")];
    let create = |racer: usize, number: usize| {
        let path = format!("/users/u{racer}-{number}@example.org/fullname");
        match servers.get(racer % 3) {
            Some(server) => server.ask(&["SET", &path, "x"]),
            None => run(&site, &format!("set {path} x")).err,
        }
    };
    std::thread::scope(|scope| {
        for racer in 0..6 {
            let is_refused = move |number| create(racer, number).contains("limits/users");
            scope.spawn(move || assert!((0..1000).any(is_refused)));
        }
    });
    assert_eq!(ok(&site, "user list").lines().count(), LIMIT, "{store}");
}

#[test]
fn racing_servers_fill_a_limit_exactly() {
    STORES.into_iter().for_each(race);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn racing_servers_fill_a_limit_exactly_on_a_database_server() {
    race(&Database::new(Engine::Postgres, &[]).url());
}

#[test]
fn of_the_writes_that_share_a_commit_only_those_over_the_limit_fail() {
    let site = Site::default();
    ok(&site, "set /users/amy/fullname Amy");
    let server = site.serve("a");
    let mut client = server.client();
    let mut pipeline = String::from("SET /domains/example.org/limits/users 3\r\n");
    for number in 0..5 {
        pipeline += &format!("SET /users/u{number}@example.org/fullname x\r\n");
        pipeline += &format!("SET /users/u{number}@example.net/fullname x\r\n");
    }
    client.0.send_packed_command(pipeline.as_bytes()).unwrap();
    let refused: Vec<_> = (0..11).filter(|_| client.receive() != "OK").collect();
    assert_eq!(refused, [7, 9]);
    assert_eq!(ok(&site, "user list").lines().count(), 9);
}

#[test]
fn the_dry_run_of_an_import_says_which_domain_has_no_room() {
    let site = Site::default();
    site.store_unchecked(
        "/domains",
        r#"{"example.org": {"limits": {"users": 1}}, "example.net": {}}"#,
    );
    site.write(
        "passwd",
        "a@example.org:{PLAIN}x\nb@example.org:{PLAIN}x\nc@example.net:{PLAIN}x\n",
    );
    let ran = site.run(&["import", "--format", "dovecot", "--dry-run", "passwd"]);
    assert_has(
        &ran.err,
        &["over a limit of /domains/example.org: limits/users is 1, too few for 2"],
    );
    assert!(!ran.err.contains("example.net"), "{}", ran.err);
}
