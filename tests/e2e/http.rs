//! The `http` plugin.

use rosterd_tests::{
    Server, Site, assert_has, exchange, free_port, http_call, http_response, root, run,
};

use crate::cli::{AS_TYPED, LARGE};

fn serve(site: &Site) -> Server {
    site.ok(&["set", "/users/amy", "--json", r#"{"password": "{PLAIN}x", "n": 1, "home": "/a"}"#]);
    site.serve_config("a", "plugins: [{name: http, listen: 'unix:a.sock', token: secret}]")
}

#[test]
fn each_resource_answers_as_its_description_says() {
    let site = Site::default();
    site.store_unchecked("/users", r#"{"stored": {"home": "/a\nuid=0"}}"#);
    let server = serve(&site);
    for (request, body, expected) in [
        ("GET /v1/tree/users/AMY", "", r#"200 {"home":"/a","n":"1"}"#),
        ("GET /v1/tree/users/amy/password", "", "404"),
        ("PUT /v1/tree/files/a%2Fb%20c/list/-", "7", r#"201 {"item":"1"}"#),
        ("GET /v1/tree/files%2Fa~1b%20c%2flist", "", r#"200 ["7"]"#),
        ("GET /v1/tree/%2Fusers%2Famy%2Fhome", "", r#"200 "/a""#),
        ("GET /v1/list/%2f", "", r#"200 {"names":["files","users"]}"#),
        ("GET /v1/tree/%2F%2Fusers", "", "400"),
        ("GET /v1/list/files", "", r#"200 {"names":["a/b c"]}"#),
        ("GET /v1/find/files/**?value=7", "", r#"200 {"paths":["/files/a~1b c/list/1"],"next":"#),
        ("GET /v1/find/files/**?value=", "", r#"200 {"paths":[]"#),
        ("GET /v1/sum/users/*/n?by=1", "", r#"200 {"amy":"1"}"#),
        ("POST /v1/take/users/amy/n", "2", "409"),
        ("POST /v1/add/users/bob/n", "2", "404"),
        ("POST /v1/add/users/amy/n", "1.5", "400"),
        ("PUT /v1/tree/users/amy/n", "{", "400"),
        ("POST /v1/password", r#"{"user": "amy", "new": "y"}"#, "403"),
        ("POST /v1/password", r#"{"user": "amy", "password": "x", "new": "a long phrase"}"#, "204"),
        ("PUT /v1/tree/users/amy+own", "{}", "204"),
        ("POST /v1/dovecot/userdb", "amy+own", "200 ok\nuser=amy+own"),
        ("PUT /v1/tree/users/.%2Famy", "{}", "204"),
        ("POST /v1/dovecot/userdb", "./amy", "503"),
        ("POST /v1/dovecot/userdb", "Amy+tag", "200 ok\nuser=amy\nhome=/a"),
        ("PUT /v1/tree/users/amy/home", r#""/a\nuid=0""#, "400"),
        ("POST /v1/dovecot/userdb", "stored", "503"),
        ("POST /v1/dovecot/userdb", "amy/password", "200 no"),
        ("DELETE /v1/tree/files/a%2Fb%20c", "", "204"),
        ("GET /v1/list/users?limt=1", "", "400"),
        ("GET /v2/tree/users/nobody", "", "400"),
        ("GET /v1/openapi.yaml", "", "200 openapi: 3.1"),
    ] {
        let answer = http_call(&server.socket, request, "", body);
        assert!(answer.starts_with(expected), "{request}: {answer}");
    }
}

#[test]
fn null_in_a_body_is_refused_and_changes_nothing() {
    let site = Site::default();
    site.ok(&["set", "/users/amy", "--json", r#"{"password": "{PLAIN}x", "home": "/a"}"#]);
    let entry = "{name: http, listen: 'unix:a.sock', token: secret, secrets: true}";
    let server = site.serve_config("a", &format!("plugins: [{entry}]"));
    let before = site.ok(&["get", "/users", "--json"]);
    for (request, body) in [
        ("POST /v1/password", r#"{"user": "amy", "new": null}"#),
        ("POST /v1/password", r#"{"user": "amy", "new": false}"#),
        ("POST /v1/password", r#"{"user": "amy", "password": "x", "new": null}"#),
        ("POST /v1/password", r#"{"user": "amy", "password": null, "new": "y"}"#),
        ("POST /v1/login", r#"{"user": null, "password": null}"#),
        ("PUT /v1/tree/users/amy/fullname", "null"),
        ("PUT /v1/tree/users/amy", r#"{"home": null, "disabled": null}"#),
        ("PUT /v1/tree/users/amy", r#"{"groups": ["a", null]}"#),
        ("POST /v1/add/users/amy/n", "null"),
    ] {
        assert_has(&http_call(&server.socket, request, "", body), &["400 ", "is not allowed here"]);
    }
    assert_eq!(site.ok(&["get", "/users", "--json"]), before);
    assert_eq!(http_call(&server.socket, "PUT /v1/tree/users/amy/home", "", "null"), "204 ");
    site.run(&["get", "/users/amy/home"]).fails(1, &["absent"]);
    let body = r#"{"word": "null", "flag": false}"#;
    assert_eq!(http_call(&server.socket, "PUT /v1/tree/files/a", "", body), "204 ");
    assert_eq!(site.ok(&["get", "/files/a", "--json"]), r#"{"flag":"false","word":"null"}"#);
}

#[test]
#[ignore = "needs openapi-python-client"]
fn a_client_generated_from_the_description_reaches_the_tree_and_reads_each_kind_of_reply() {
    let site = Site::default();
    let port = free_port();
    let entry = format!("{{name: http, listen: '127.0.0.1:{port}', token: t, secrets: true}}");
    let _server = site.serve_config("a", &format!("plugins: [{entry}]"));
    let tools = root().join("target/tools/openapi/bin");
    let mut generate = site.program(tools.join("python"), &["-m", "openapi_python_client"]);
    generate.args(["generate", "--meta=none", "--output-path=roster", "--fail-on-warning"]);
    generate.arg("--path").arg(root().join("plugins/http/openapi.yaml")).env("PATH", &tools);
    run(&mut generate, b"").ok();

    let amy = "'users/amy@example.org'";
    let credits = "'users/amy@example.org/credits'";
    let log_in = "body=Login(user='amy@example.org', password='x')";
    let user = "'amy@example.org'";
    let domains = "CreateCollection.DOMAINS";
    let change = "FieldChange('fullname', new='Amy')";
    let calls = [
        (
            "put",
            format!("{amy}, body=NodeType2.from_dict({{'credits': '5', 'a/b': ['c']}})"),
            "204",
        ),
        ("put", format!("{amy}, body='', if_none_match='*'"), "412"),
        ("list_", "''".into(), r#"200 {"names":["users"]}"#),
        ("get", "'users/amy@example.org/a~1b'".into(), r#"200 ["c"]"#),
        ("add", format!("{credits}, body=2"), r#"200 "7""#),
        ("take", format!("{credits}, body=3"), r#"200 "4""#),
        ("sum_", "'users/*/credits'".into(), r#"200 "4""#),
        (
            "find",
            "'users/**', value='c'".into(),
            r#"200 {"paths":["/users/amy@example.org/a~1b/1"]"#,
        ),
        ("password", "body=PasswordChange(user='amy@example.org', new='x')".into(), "204"),
        ("login", log_in.into(), "200"),
        ("records.who_am_i", String::new(), "200"),
        ("records.create", format!("{domains}, body=NewRecord('example.org')"), "201"),
        ("records.domain_usage", "'example.org'".into(), "200"),
        ("records.edit_record", format!("'users', {user}, body=Edit([{change}])"), "200"),
        ("records.read_record", format!("'users', {user}"), "200"),
        ("records.search_records", "'users', prefix='am'".into(), r#"200 {"records":[{"#),
        ("history.history", String::new(), r#"200 {"entries":[{"#),
        ("credentials.add_token", format!("{user}, body=NewToken('a/b')"), "201"),
        ("credentials.list_credentials", user.into(), "200"),
        ("credentials.delete_token", format!("{user}, 'a/b'"), "204"),
        ("credentials.propose_totp", user.into(), "200"),
        ("credentials.invite", user.into(), "201"),
        ("server.add_ban", "body=NewBan('192.0.2.0/24')".into(), "204"),
        ("server.list_bans", String::new(), "200 [{"),
        ("server.delete_ban", "'192.0.2.0/24'".into(), "204"),
        ("server.status", String::new(), "200"),
        ("server.start_check", String::new(), "202"),
        ("delete", amy.into(), "204"),
        ("login", log_in.into(), "403"),
    ];
    let mut script = format!(
        "import functools\nfrom roster import AuthenticatedClient\nfrom roster.models import *\n\
         client = AuthenticatedClient('http://127.0.0.1:{port}/v1', 't', httpx_args={{'trust_env': False}})\n"
    );
    for (operation, arguments, _) in &calls {
        let (tag, operation) = operation.split_once('.').unwrap_or(("default", operation));
        script += &format!(
            "from roster.api.{tag} import {operation}\n\
             response = functools.partial({operation}.sync_detailed, client=client)({arguments})\n\
             print(int(response.status_code), response.content.decode().strip())\n"
        );
    }
    let output = run(&mut site.program(tools.join("python"), &["-c", &script]), b"").ok();
    assert_eq!(output.lines().count(), calls.len());
    for (line, (operation, _, expected)) in output.lines().zip(calls) {
        assert!(line.starts_with(expected), "{operation}: {line}");
    }
}

#[test]
fn values_and_large_counters_are_exact() {
    let site = Site::default();
    let server = serve(&site);
    let call = |request: &str, body: &str| {
        http_call(&server.socket, &request.replace('@', "/users/amy/n"), "", body)
    };
    for json in AS_TYPED.map(|value| serde_json::json!(value).to_string()) {
        assert_eq!(
            [call("PUT /v1/tree@", &json), call("GET /v1/tree@", "")],
            ["204 ".into(), format!("200 {json}")]
        );
    }
    for large in LARGE.map(|large| large.to_string()) {
        assert_eq!(call("POST /v1/add@", &large), format!("200 \"{large}\""));
        assert_has(&call("POST /v1/add@", &i64::MAX.to_string()), &["400", "overflow"]);
        assert_eq!(call("POST /v1/take@", &large), "200 \"0\"");
    }
}

#[test]
fn of_racing_conditional_writes_one_wins() {
    let site = Site::default();
    let server = serve(&site);
    let response = http_response(&server.socket, "GET /v1/tree/users/amy", "", "");
    let header = format!(
        "If-Match: {}\r\n",
        response.lines().find_map(|line| line.strip_prefix("ETag: ")).unwrap()
    );
    let put = |n: u32| {
        http_call(&server.socket, "PUT /v1/tree/users/amy", &header, &format!(r#"{{"n": "w{n}"}}"#))
    };
    let answers: Vec<_> = std::thread::scope(|scope| {
        (0..8)
            .map(|n| scope.spawn(move || put(n)))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    assert_eq!(
        ["204", "412"]
            .map(|status| answers.iter().filter(|answer| answer.starts_with(status)).count()),
        [1, 7]
    );
    assert_has(
        &http_call(&server.socket, "PUT /v1/tree/users/amy", "If-None-Match: *\r\n", "1"),
        &["412"],
    );
}

#[test]
fn the_token_is_required_and_bodies_may_come_in_chunks() {
    let site = Site::default();
    let server = serve(&site);
    for authorization in ["", "Authorization: Bearer secre\r\n", "Authorization: Basic secret\r\n"]
    {
        let request = format!("GET /v1/tree/users HTTP/1.1\r\n{authorization}\r\n");
        assert!(exchange(&server.socket, request.as_bytes()).starts_with("HTTP/1.1 401"));
    }
    let head = "POST /v1/add/users/amy/n HTTP/1.1\r\nauthorization: bearer secret\r\nTransfer-Encoding: chunked\r\n";
    let request =
        format!("{head}Expect: 100-continue\r\n\r\n1\r\n4\r\n1\r\n0\r\n0\r\n\r\n").repeat(2);
    assert_has(
        &exchange(&server.socket, request.as_bytes()),
        &["HTTP/1.1 100 Continue", "\"41\"", "\"81\""],
    );
    // A proxy may have gone by the other length, so nothing after such a request is trusted.
    let request = format!("{head}Content-Length: 1\r\n\r\n1\r\n0\r\n0\r\n\r\n").repeat(2);
    assert_eq!(exchange(&server.socket, request.as_bytes()).matches("HTTP/1.1 ").count(), 1);
    site.write(
        "b.yaml",
        "plugins: [{name: http, listen: 'unix:b.sock', token: a, dovecot_token: a}]",
    );
    site.run(&["--config", "b.yaml", "check"]).fails(2, &["b.yaml:1", "must differ"]);
    // An entry with no token of its own takes only those of users.
    let server = site.serve_config("b", "plugins: [{name: http, listen: 'unix:b.sock'}]");
    for token in ["", "secret"] {
        let request = format!("GET /v1/me HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n");
        assert!(exchange(&server.socket, request.as_bytes()).starts_with("HTTP/1.1 401"));
    }
}
