//! Logging in and out, and what keeps a session safe.

use rosterd_tests::{
    Address, Database, Engine, Pages, Site, assert_has, authenticator_code, free_port, run,
    wait_until,
};

use super::{AMY, Hosting, OPERATOR, PASSWORD, serve};
use crate::history::last_id;

const AMYS_PAGE: &str = "/users/amy@example.org";
const SECURITY: &str = "/users/amy@example.org/security";

fn is_logged_in(pages: &mut Pages) -> bool {
    let page = pages.get(AMYS_PAGE);
    assert!([200, 303].contains(&page.status), "{page:?}");
    page.status == 200
}

#[test]
fn the_first_admin_needs_the_link_in_the_log_which_works_once() {
    let site = Site::default();
    let address = format!("127.0.0.1:{}", free_port());
    let server = site.start("server", &["serve", "--web", &address]);
    server.await_log("INFO ready");
    server.await_log("/setup?code=");
    let log = server.log();
    let link = log
        .split(&address)
        .find(|rest| rest.starts_with("/setup"))
        .unwrap()
        .lines()
        .next()
        .unwrap();
    let mut pages = Pages::at(address.rsplit(':').next().unwrap().parse().unwrap());
    let typed = [("user", "admin"), ("password", PASSWORD)];
    assert_eq!(pages.fill("/setup?code=guess", "setup", &typed).status, 403);

    let form = pages.get(link);
    let created = pages.submit(&form, "setup", &typed);
    assert_has(&pages.follow(created).body, &["Add a domain"]);
    assert_eq!(
        pages.submit(&form, "setup", &[("user", "second"), ("password", PASSWORD)]).status,
        403
    );
    assert_eq!(site.ok(&["user", "list"]), "admin");
}

#[test]
fn a_session_works_on_every_server_and_ends_on_all_at_logout_or_a_revocation() {
    let hosting = Hosting::start();
    let (_other, other_port) = serve(&hosting.site, "b", "");
    let revocations: [&dyn Fn(&mut Pages); 5] = [
        &|_| {
            hosting.site.ok(&["user", "disable", AMY]);
            hosting.site.ok(&["user", "enable", AMY]);
        },
        &|amy| assert_eq!(amy.clone().press("/logout", &[]).status, 303),
        &|_| {
            assert_eq!(
                hosting.log_in(AMY).press(&format!("{AMYS_PAGE}/sessions/end"), &[]).status,
                303
            )
        },
        &|_| {
            drop(hosting.site.run_with(&["user", "passwd", AMY, "--password-stdin"], PASSWORD).ok())
        },
        &|_| drop(hosting.site.ok(&["domain", "disable", "example.org"])),
    ];
    for revoke in revocations {
        let mut amy = hosting.log_in(AMY);
        let mut elsewhere = amy.clone();
        elsewhere.address = Address::Port(other_port);
        assert!(is_logged_in(&mut elsewhere));
        revoke(&mut amy);
        assert!(!is_logged_in(&mut elsewhere) && !is_logged_in(&mut amy));
    }
}

#[test]
fn a_session_stays_ended_when_a_suspension_is_lifted_and_others_go_on() {
    let hosting = Hosting::start();
    let site = &hosting.site;
    site.ok(&["set", "/users/amy@example.org/groups/-", "staff"]);
    let mut operator = hosting.log_in(OPERATOR);
    let other_server = site.serve("b");
    let by_command = |flag: &str| drop(site.ok(&["set", flag, "true"]));
    let by_client = |flag: &str| assert_eq!(other_server.ask(&["SET", flag, "true"]), "OK");
    for record in [AMYS_PAGE, "/groups/staff", "/domains/example.org"] {
        for disable in [&by_command as &dyn Fn(&str), &by_client] {
            let mut amy = hosting.log_in(AMY);
            let flag = format!("{record}/disabled");
            disable(&flag);
            site.ok(&["del", &flag]);
            assert!(!is_logged_in(&mut amy), "{record}");
        }
    }
    let mut amy = hosting.log_in(AMY);
    site.ok(&["domain", "disable", "example.org"]);
    site.ok(&["domain", "enable", "example.org"]);
    assert!(!is_logged_in(&mut amy) && is_logged_in(&mut operator));
}

#[test]
fn a_suspension_by_an_apply_an_import_or_an_undo_ends_a_session_for_good() {
    let hosting = Hosting::start();
    let site = &hosting.site;
    let flag = "/users/amy@example.org/disabled";
    site.write("amy.yaml", "users: {amy@example.org: {disabled: true}}");
    site.ok(&["set", flag, "true"]);
    site.write("amy.jsonl", site.ok(&["export", AMYS_PAGE]));
    site.ok(&["del", flag]);
    let enabling = last_id(site);
    for disable in [["undo", &enabling], ["import", "amy.jsonl"], ["apply", "amy.yaml"]] {
        let mut amy = hosting.log_in(AMY);
        site.ok(&disable);
        site.ok(&["del", flag]);
        assert!(!is_logged_in(&mut amy), "{disable:?}");
    }
}

#[test]
fn changing_ones_password_needs_the_old_one_and_ends_only_the_other_sessions() {
    let hosting = Hosting::start();
    let [mut here, mut there] = [AMY, AMY].map(|user| hosting.log_in(user));
    let mut change = |old| {
        here.fill(
            SECURITY,
            "password",
            &[("new", "another password"), ("confirmation/password", old)],
        )
        .status
    };
    assert_eq!([change("not this one"), change(PASSWORD)], [400, 303]);
    assert!(is_logged_in(&mut here) && !is_logged_in(&mut there));
    Pages::logged_in(hosting.port, AMY, "another password");
}

#[test]
fn with_a_second_factor_the_password_alone_opens_nothing() {
    let hosting = Hosting::start();
    let printed = hosting.site.ok(&["user", "totp", "enable", AMY]);
    let key = printed.split("secret=").nth(1).unwrap().split('&').next().unwrap();
    let mut amy = Pages::at(hosting.port);
    let question = amy.fill(
        &format!("/login?next={SECURITY}"),
        "login",
        &[("user", AMY), ("password", PASSWORD)],
    );
    assert!(!is_logged_in(&mut amy) && !question.body.contains(PASSWORD));
    let mut with_ticket = Pages::at(hosting.port);
    with_ticket.headers =
        format!("Cookie: rosterd-session={}\r\n", question.value("code", "ticket"));
    assert!(!is_logged_in(&mut with_ticket));

    assert_eq!(amy.submit(&question, "code", &[("code", "000000")]).status, 400);
    assert_eq!(
        amy.submit(&question, "code", &[("code", &authenticator_code(key, 0))]).header("location"),
        SECURITY
    );
    assert!(is_logged_in(&mut amy));
}

#[test]
fn a_form_from_another_site_or_without_the_token_changes_nothing() {
    let hosting = Hosting::start();
    let mut amy = hosting.log_in(AMY);
    let page = amy.get(AMYS_PAGE);
    let other_token = hosting.log_in(AMY).csrf_token();
    for token in ["", &other_token] {
        assert_eq!(
            amy.submit(&page, "fields", &[("fullname", "Forged"), ("csrf", token)]).status,
            403
        );
    }
    for header in
        ["Origin: https://example.com\r\n", "Origin: null\r\n", "Sec-Fetch-Site: same-site\r\n"]
    {
        amy.headers = header.into();
        assert_eq!(amy.submit(&page, "fields", &[("fullname", "Forged")]).status, 403);
        assert_eq!(amy.post("/login", &[("user", AMY), ("password", PASSWORD)]).status, 403);
    }
    assert_eq!(hosting.get("/users/amy@example.org/fullname"), "Amy");
    assert_has(
        page.header("content-security-policy"),
        &["default-src 'none'", "frame-ancestors 'none'"],
    );
    assert_eq!(page.header("cache-control"), "no-store");
}

#[test]
fn a_login_leads_only_to_these_pages() {
    let hosting = Hosting::start();
    for next in ["//example.com", "https://example.com", "/\\example.com", "/\t/example.com"] {
        let page = Pages::at(hosting.port)
            .post("/login", &[("user", AMY), ("password", PASSWORD), ("next", next)]);
        assert_eq!(page.header("location"), "/");
    }
}

#[test]
fn only_a_named_proxy_is_believed_about_the_client() {
    let hosting = Hosting::start_on(Site::default(), "proxies: [127.0.0.1]");
    let (_direct, direct_port) = serve(&hosting.site, "b", "");
    hosting.site.ok(&["set", "/users/amy@example.org/allow_from/-", "192.0.2.7"]);
    let log_in = |port, headers: &str| {
        let mut pages = Pages::at(port);
        pages.headers = headers.into();
        pages.post("/login", &[("user", AMY), ("password", PASSWORD)])
    };
    let proxied = log_in(hosting.port, "X-Forwarded-For: 192.0.2.7\r\n");
    assert_has(proxied.header("set-cookie"), &["__Host-", "Secure", "HttpOnly", "SameSite=Lax"]);
    assert_has(proxied.header("strict-transport-security"), &["max-age"]);
    assert_eq!(log_in(direct_port, "X-Forwarded-For: 192.0.2.7\r\n").status, 403);
    assert_eq!(log_in(hosting.port, "X-Forwarded-For: 192.0.2.7, 192.0.2.8\r\n").status, 403);
    assert_has(
        &log_in(hosting.port, "X-Forwarded-For: 192.0.2.7\r\nX-Forwarded-Proto: http\r\n").body,
        &["https"],
    );
}

#[test]
fn beyond_loopback_the_pages_need_tls_or_a_proxy() {
    let site = Site::default();
    let check = |settings: &str| {
        site.write(
            "c.yaml",
            format!("plugins: [{{name: web, listen: '0.0.0.0:8424', {settings}}}]"),
        );
        site.run(&["--config", "c.yaml", "check", "--no-data"])
    };
    site.ok(&["domain", "add", "example.org"]);
    check("").fails(2, &["TLS", "proxies"]);
    check("proxies: [10.0.0.5], url: example.org").fails(2, &["url"]);
    check("proxies: [10.0.0.5], url: 'https://example.org/'").ok();
}

#[test]
#[ignore = "needs openssl and curl"]
fn tls_is_built_in() {
    let site = Site::default();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out chain.pem \
                   -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1";
    run(&mut site.program("openssl", &Vec::from_iter(request.split_whitespace())), b"").ok();
    let hosting = Hosting::start_on(site, "certificate: chain.pem, key: key.pem");
    let url = format!("https://127.0.0.1:{}/login", hosting.port);
    let form = format!("user={AMY}&password={PASSWORD}");
    let arguments = ["-si", "--noproxy", "*", "--cacert", "chain.pem", "-d", &form, &url];
    assert_has(
        &run(&mut hosting.site.program("curl", &arguments), b"").ok(),
        &["303", "__Host-rosterd-session=", "Secure"],
    );
}

#[test]
#[ignore = "needs MariaDB"]
fn an_outage_says_try_later_and_logs_nobody_out() {
    let mut database = Database::new(Engine::MariaDb, &[]);
    let hosting = Hosting::start_on(Site::on(&database.url()), "");
    let mut amy = hosting.log_in(AMY);
    database.stop();
    wait_until("the server has noticed", || amy.get(AMYS_PAGE).status != 200);
    for page in [amy.get(AMYS_PAGE), amy.post("/login", &[("user", AMY), ("password", PASSWORD)])] {
        assert_eq!(page.status, 503);
        assert!(page.body.contains("try later") && !page.body.contains("mysql"), "{}", page.body);
    }
    database.start();
    wait_until("the session works again", || amy.get(AMYS_PAGE).status == 200);
    assert!(!hosting.server.log().contains("panic"));
}
