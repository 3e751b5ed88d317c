//! The `hooks` plugin, with real programs and a web server of the test's own.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    sync::{Arc, mpsc},
};

use rosterd_tests::{Process, Server, Site, assert_has, binary, run, wait_for, wait_until};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::Value;

use crate::{events::lines, snippets::snippet};

fn site() -> Site {
    let site = Site::default();
    site.ok(&["set", "/users/amy/password", "{PLAIN}secret"]);
    site
}

fn config(on: &str) -> String {
    format!("plugins:\n- {{name: resp, listen: 'unix:a.sock'}}\n- {{name: hooks, on: {{{on}}}}}")
}

fn serve(site: &Site, on: &str) -> Server {
    site.serve_config("a", &config(on))
}

fn write_program(site: &Site, name: &str, script: &str) {
    // A file that this process had open for writing could be busy in a child that another test forks.
    site.write("source", format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"));
    run(&mut site.program("cp", &["source", name]), b"").ok();
    fs::set_permissions(site.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
fn await_lines(site: &Site, file: &str, count: usize) -> Vec<String> {
    wait_until(&format!("{file} has {count} lines"), || lines(site, file).len() >= count);
    lines(site, file)
}

#[track_caller]
fn await_end_of(process: &str) {
    wait_until("the process has ended", || {
        fs::read_to_string(format!("/proc/{process}/stat"))
            .map_or(true, |stat| stat.contains(") Z"))
    });
}

fn accept(listener: &TcpListener) -> TcpStream {
    listener.set_nonblocking(true).unwrap();
    wait_for("the hook connects", || listener.accept().ok()).0
}

/// Reads one request and answers it. Gives its head in lower case, and its body.
fn answer(stream: impl Read + Write, status: &str) -> std::io::Result<(String, Value)> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(stream.read_line(&mut head)?, 0);
    }
    let mut body = String::new();
    stream.read_line(&mut body)?;
    let response = format!("HTTP/1.1 {status}\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n");
    stream.get_mut().write_all(response.as_bytes())?;
    Ok((head.to_lowercase(), serde_json::from_str(&body)?))
}

#[test]
fn a_program_gets_the_event_and_nothing_else_of_rosterds() {
    let site = site();
    let script = r#"printf '%s\n' "$@" > arguments; tr '\0' '\n' < /proc/$$/environ > environment
        if [ -e /proc/$$/fd/7 ]; then touch inherited; fi; cat >> events"#;
    write_program(&site, "hook", script);
    let on = "revoke: {run: [hook, 'a b', '$(touch x); *'], env: {GIVEN: '${OWN_TOKEN}'}}";
    site.write("a.yaml", config(on));
    let mut command = site.program("sh", &["-c", r#"exec "$@" 7< a.yaml"#, "sh"]);
    command.arg(binary()).args(["--config", "a.yaml", "serve"]).env("OWN_TOKEN", "t0ken");
    let mut server = Process::start(&mut command, site.path("a.log"));
    server.await_ready(|server| server.log().contains("INFO ready"));
    site.ok(&["user", "disable", "amy"]);

    let event: Value = serde_json::from_str(&await_lines(&site, "events", 1)[0]).unwrap();
    assert_eq!([&event["event"], &event["user"], &event["reason"]], ["revoke", "amy", "changed"]);
    assert_eq!(lines(&site, "arguments"), ["a b", "$(touch x); *"]);
    assert_eq!(lines(&site, "environment"), ["GIVEN=t0ken"]);
    assert!(!site.path("inherited").exists());
}

#[test]
fn a_program_is_retried_a_bounded_number_of_times_and_its_secrets_are_not_logged() {
    let site = site();
    write_program(&site, "hook", r#"echo "$1 $KEY" | tee -a runs >&2; exit 3"#);
    let server = serve(&site, "revoke: {run: [hook, s3cret], env: {KEY: s3cret}, retries: 1}");
    site.ok(&["user", "disable", "amy"]);
    server.await_log("failed for \"amy\", and gives up: exit status: 3");
    assert_eq!(lines(&site, "runs").len(), 2);
    assert!(!server.log().contains("s3cret"));
}

#[test]
fn a_program_that_takes_too_long_is_killed_with_its_children() {
    let site = site();
    write_program(&site, "hook", "sleep 600 & echo $! >> children; wait");
    // On a busy machine the first runs may be killed before they have a child.
    let server = serve(&site, "revoke: {run: [hook], timeout: 500ms, retries: 10}");
    site.ok(&["user", "disable", "amy"]);
    await_end_of(&await_lines(&site, "children", 1)[0]);
    server.await_log("it took over 500ms");
    site.reload("a", &server, "plugins: []");
    server.await_log("is stopped, with events under way: 1");
    lines(&site, "children").iter().for_each(|child| await_end_of(child));
}

#[test]
fn no_more_programs_run_at_once_than_concurrency_allows_and_a_stop_waits_for_them() {
    let site = site();
    let script = "echo start >> runs; until [ -e go ] || [ ! -e runs ]; do sleep 0.01; done; echo end >> runs";
    write_program(&site, "hook", script);
    let mut server = serve(&site, "login: {run: [hook], concurrency: 2, timeout: 5m}");
    for _ in 0..4 {
        assert_eq!(server.ask(&["LOGIN", "amy", "secret"]), "1");
    }
    await_lines(&site, "runs", 2);
    assert_eq!(crate::events::status(&site, "a")["events"][0]["queued"], 2);
    assert_eq!(lines(&site, "runs"), ["start", "start"]);
    site.write("go", "");
    // A stop waits only a few seconds, which a busy machine may need for one program.
    await_lines(&site, "runs", 6);
    assert_eq!(server.stop(), 0);
    assert_eq!(lines(&site, "runs").len(), 8);
}

#[test]
fn a_hook_that_writes_outside_its_paths_does_not_trigger_itself() {
    let site = site();
    let script = format!(
        "'{}' --store sqlite:roster.db set /users/amy/checked $$; cat >> events",
        binary().display()
    );
    write_program(&site, "hook", &script);
    let plugin_dir = std::env::var("ROSTERD_PLUGIN_DIR");
    let env =
        plugin_dir.map(|folder| format!("ROSTERD_PLUGIN_DIR: '{folder}'")).unwrap_or_default();
    let hook = format!("run: [hook], env: {{{env}}}, paths: /users/*/quota, concurrency: 1");
    let _server = serve(&site, &format!("change: {{{hook}, timeout: 1m}}"));
    site.ok(&["set", "/users/amy/quota/bytes", "1"]);
    await_lines(&site, "events", 1);
    site.ok(&["set", "/users/bob/home", "/b"]);
    site.ok(&["set", "/users/cat/quota/bytes", "1"]);
    let path = |line: &String| serde_json::from_str::<Value>(line).unwrap()["path"].clone();
    let paths = Vec::from_iter(await_lines(&site, "events", 2).iter().map(path));
    assert_eq!(paths, ["/users/amy/quota/bytes", "/users/cat"]);
    assert_ne!(site.ok(&["get", "/users/amy/checked"]), "");
}

#[test]
fn paths_take_every_wildcard_and_a_removal_counts() {
    let site = site();
    write_program(&site, "hook", "cat >> events");
    let hook = "run: [hook], paths: ['/users/*@a.org/**/bytes'], concurrency: 1, timeout: 1m";
    let _server = serve(&site, &format!("change: {{{hook}}}"));
    site.ok(&["set", "/users/bob@b.org/quota/bytes", "1"]);
    site.ok(&["set", "/users/cy@a.org/quota/bytes", "1"]);
    site.ok(&["set", "/users/cy@a.org/quota", "--json", "{}"]);
    let path = |line: &String| serde_json::from_str::<Value>(line).unwrap()["path"].clone();
    let paths = Vec::from_iter(await_lines(&site, "events", 2).iter().map(path));
    assert_eq!(paths, ["/users/cy@a.org", "/users/cy@a.org/quota"]);
}

#[test]
fn settings_that_would_silently_do_something_else_are_refused() {
    let site = site();
    for (hook, reason) in [
        ("run: [/bin/true], env: [A=b]", "`env` is no list"),
        ("post: 'http://127.0.0.1/', headers: ['A: b']", "`headers` is no list"),
        ("post: 'http://127.0.0.1/', headers: {Content-Length: 3}", "which rosterd sets"),
    ] {
        site.write("a.yaml", config(&format!("login: {{{hook}}}")));
        site.run(&["--config", "a.yaml", "check"]).fails(2, &[reason]);
    }
}

#[test]
fn a_post_is_repeated_after_a_server_error_and_follows_no_redirect() {
    let site = site();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let keys = "token: s3cret, headers: {X-Site: north}, timeout: 1m";
    let server =
        serve(&site, &format!("revoke: {{post: 'http://{address}/kick?key=s3cret', {keys}}}"));
    site.ok(&["user", "disable", "amy"]);
    let first = answer(accept(&listener), "503 Later").unwrap();
    let (head, event) = &first;
    let host = format!("host: {address}\r\n");
    let headers = ["authorization: bearer s3cret", "x-site: north", "application/json", &host];
    assert_has(head, &headers);
    assert!(head.starts_with("post /kick?key=s3cret http/1.1"));
    assert_eq!(event["user"], "amy");
    assert_eq!(answer(accept(&listener), "204 Done").unwrap(), first);

    site.ok(&["user", "del", "amy"]);
    assert_eq!(answer(accept(&listener), "302 Found").unwrap().1["reason"], "deleted");
    server.await_log("gives up: it answered 302");
    assert!(listener.accept().is_err() && !server.log().contains("s3cret"));
}

#[test]
#[ignore = "needs openssl"]
fn a_post_over_tls_reaches_only_a_server_that_is_trusted() {
    let site = site();
    for name in ["own", "other"] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key \
             -out {name}.pem -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=critical,CA:FALSE"
        );
        run(site.program("openssl", &[]).args(request.split_whitespace()), b"").ok();
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let answer_as = |name| {
        let certificate = CertificateDer::from_pem_file(site.path(&format!("{name}.pem"))).unwrap();
        let key = PrivateKeyDer::from_pem_file(site.path(&format!("{name}.key"))).unwrap();
        #[allow(deprecated, reason = "the workspace has one provider, and it is ring")]
        let builder = rustls::ServerConfig::builder().with_no_client_auth();
        let tls = Arc::new(builder.with_single_cert(vec![certificate], key).unwrap());
        let tls = rustls::ServerConnection::new(tls).unwrap();
        answer(rustls::StreamOwned::new(tls, accept(&listener)), "200 OK")
    };
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let server = serve(&site, &format!("revoke: {{post: '{url}', ca_file: own.pem, timeout: 1m}}"));
    site.ok(&["user", "disable", "amy"]);
    assert!(answer_as("other").is_err());
    assert_eq!(answer_as("own").unwrap().1["user"], "amy");
    assert_has(&server.log(), &["invalid peer certificate"]);
}

#[test]
fn a_mistake_in_a_hook_is_found_by_check_which_repeats_no_secret() {
    let site = site();
    for (on, reason) in [
        ("", "names no event"),
        ("revok: {run: [/bin/true]}", "there is no event called \"revok\""),
        ("login: {dovecot_kick: doveadm.sock}", "for the event `revoke`"),
        ("login: {timeout: 1s}", "either `run` or `post`"),
        ("login: {run: [/bin/true], post: 'http://127.0.0.1/'}", "either `run` or `post`"),
        ("login: {run: '/bin/echo s3cret'}", "no shell or PATH"),
        ("login: {run: [true]}", "no shell or PATH"),
        ("login: {run: [/bin/true], token: s3cret}", "are for `post`"),
        ("login: {run: [/bin/true], retries: 11}", "at most 10"),
        ("login: {run: [/bin/true], concurrency: 0}", "1 to 32"),
        ("login: {run: [/bin/true], timeout: 0s}", "more than 0s"),
        ("login: {run: [/bin/true], paths: /users}", "for the event `change`"),
        ("login: {post: 'ftp://127.0.0.1/s3cret'}", "http:// or https://"),
        ("login: {post: 'http://amy:s3cret@127.0.0.1/'}", "use `token` or `headers`"),
        ("login: {post: 'http://127.0.0.1/', token: ''}", "it is empty"),
        ("login: {post: 'http://127.0.0.1/', token: \"s3cret\\nX: y\"}", "authorization"),
        ("login: {post: 'https://127.0.0.1/', ca_file: a.yaml}", "has no certificate"),
    ] {
        site.write("a.yaml", config(on));
        let checked = site.run(&["--config", "a.yaml", "check"]);
        assert!(!checked.err.contains("s3cret"), "{}", checked.err);
        checked.fails(2, &["a.yaml:3", reason]);
    }
}

#[test]
fn the_manuals_hook_notes_a_revocation() {
    let site = site();
    let _server = site.serve_config("a", &snippet("hooks.md", "revoked.jsonl"));
    site.ok(&["user", "disable", "amy"]);
    assert_has(&await_lines(&site, "revoked.jsonl", 1)[0], &[r#""user":"amy""#]);
}

/// Starts a server whose hook talks to a stand-in for Dovecot, which answers `who` with `sessions`.
/// The receiver gets each name that is kicked.
fn serve_with_dovecot(site: &Site, sessions: String) -> (Server, mpsc::Receiver<String>) {
    let listener = UnixListener::bind(site.path("doveadm")).unwrap();
    let (sender, kicked) = mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let stream = stream.unwrap();
            for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                let reply = match line.strip_prefix("\t\tkick\t--\t") {
                    Some(user) => {
                        _ = sender.send(user.to_owned());
                        "\n+\n".to_owned()
                    }
                    None if line == "\t\twho" => format!("{sessions}\n+\n"),
                    None => "+\n".to_owned(),
                };
                _ = (&stream).write_all(reply.as_bytes());
            }
        }
    });
    let hook = format!("revoke: {{dovecot_kick: '{}'}}", site.path("doveadm").display());
    (serve(site, &hook), kicked)
}

#[test]
fn a_user_who_was_disabled_while_the_server_was_down_is_kicked_but_not_a_delivery() {
    let site = site();
    site.ok(&["set", "/groups/late", "--json", r#"{"note": "unpaid", "disabled": true}"#]);
    site.ok(&["set", "/users/bob/groups/-", "late"]);
    site.ok(&["set", "/users/cat/groups/-", "late"]);
    let rows = [("amy", "imap"), ("bob", "imap"), ("cat", "lmtp")]
        .map(|(user, service)| format!("{user}\t1\t{service}\t(7)\t(192.0.2.1)"));
    let (_server, kicked) = serve_with_dovecot(&site, rows.join("\t"));
    // The stand-in lists the same sessions again, so the second name shows that bob was the only one.
    for _ in 0..2 {
        assert_eq!(wait_for("somebody is kicked", || kicked.try_recv().ok()), "bob");
    }
}

#[test]
fn a_name_that_dovecot_reads_as_an_address_is_never_kicked() {
    let site = site();
    let users = ["192.0.2.1", "amy"];
    for user in users {
        site.ok(&["set", &format!("/users/{user}/password"), "{PLAIN}secret"]);
    }
    let (_server, kicked) = serve_with_dovecot(&site, users.join("\t"));
    for user in users {
        site.ok(&["user", "disable", user]);
    }
    assert_eq!(wait_for("somebody is kicked", || kicked.try_recv().ok()), "amy");
}
