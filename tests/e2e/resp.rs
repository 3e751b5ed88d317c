//! The `resp` plugin, with real clients.

use redis::Commands;
use rosterd_tests::{Server, Site, assert_has, exchange, run};

use crate::{
    cli::{AS_TYPED, LARGE},
    transfer::users,
};

fn with_users(count: usize) -> (Site, Server) {
    let site = Site::default();
    site.run_with(&["import", "-"], users(count)).ok();
    let server = site.serve("a");
    (site, server)
}

#[test]
fn each_command_answers_as_documented() {
    let (_site, server) = with_users(2);
    let mut client = server.client();
    for (command, reply) in [
        ("MSET /users/john/a/x 1 /users/john/a/y 2 /users/john/list/- first", "OK"),
        ("MGET /users/john/a/x /users/john/a /users/nobody/a", "[1, nil, nil]"),
        ("GET /users/john/a", "-WRONGTYPE /users/john/a has fields: read it with TREE.GET"),
        ("EXISTS /users /users/john/a /users/john/b /nothing", "2"),
        (
            "MSET /users/john/b 1 /users/john/a 2",
            "-ERR /users/john/a has fields, so it cannot hold a value: delete it, or replace it as JSON",
        ),
        ("GET /users/john/b", "nil"),
        ("SET /users/john/a/x 5 NX", "nil"),
        ("SET /users/john/a/x 5 IFEQ 1", "OK"),
        ("DECRBY /users/john/a/x 7", "-2"),
        ("INCR /users/nobody/n", "nil"),
        ("TAKE /users/john/a/y 3", "nil"),
        ("TAKE /users/john/a/y 2", "0"),
        ("TREE.GET /users/john", r#"{"a":{"x":"-2","y":"0"},"list":["first"]}"#),
        ("TREE.LS /users AFTER john COUNT 1", "[u000000]"),
        ("TREE.SUM /users/*/n BY 1", "[u000000, 0, u000001, 1]"),
        ("DEL /users/john/a /users/john/b /users/u000000", "2"),
        ("get", "-ERR wrong number of arguments for 'get' command"),
        ("GET john", r#"-ERR bad path "john": it must start with /"#),
        ("FLUSHALL\r\n+OK", r"-ERR unknown command 'FLUSHALL\r\n+OK'"),
    ] {
        assert_eq!(client.ask(&command.split(' ').collect::<Vec<_>>()), reply, "{command}");
    }
}

#[test]
fn values_and_large_counters_are_exact() {
    let (_site, server) = with_users(1);
    let (mut client, path) = (server.client(), "/users/u000000/n");
    for value in AS_TYPED {
        assert_eq!([client.ask(&["SET", path, value]), client.ask(&["GET", path])], ["OK", value]);
    }
    for large in LARGE.map(|large| large.to_string()) {
        assert_eq!(
            [client.ask(&["INCRBY", path, &large]), client.ask(&["GET", path])],
            [large.as_str(); 2]
        );
        assert_has(&client.ask(&["INCRBY", path, &i64::MAX.to_string()]), &["-ERR", "overflow"]);
        assert_eq!(client.ask(&["TAKE", path, &large]), "0");
    }
}

#[test]
fn a_pipeline_is_answered_in_order() {
    let (_site, server) = with_users(1);
    let round = "INCRBY /users/u000000/n 5\nSET /users/u000000/n 0\nSET bad 1\nINCR /users/u000000/n\nGET /users/u000000/n\nDEL /users/u000000/n\n";
    let replies =
        ":5\r\n+OK\r\n-ERR bad path \"bad\": it must start with /\r\n:1\r\n$1\r\n1\r\n:1\r\n";
    assert_eq!(exchange(&server.socket, round.repeat(50).as_bytes()), replies.repeat(50));
}

#[test]
fn a_client_may_send_a_long_pipeline_before_it_reads() {
    let (_site, server) = with_users(1);
    let replies = exchange(&server.socket, "GET /users/u000000/n\r\n".repeat(100_000).as_bytes());
    assert_eq!(replies, "$1\r\n0\r\n".repeat(100_000));
}

#[test]
fn a_bad_frame_is_named_and_ends_the_connection() {
    let (_site, server) = with_users(1);
    for (frame, reason) in [
        ("*1\r\n:5\r\n", "byte 4 of the request: expected '$', got ':'"),
        ("*1\r\n*1\r\n*1\r\n", "byte 4 of the request: expected '$', got '*'"),
        ("*1\r\n$2\r\nPING\r\n", "byte 10 of the request: expected CRLF after 2 bytes"),
        ("*1\r\n$99999999999\r\n", "byte 4 of the request: the length is over the limit"),
        ("*-1\r\n", "byte 1 of the request: expected a length"),
    ] {
        let replies = exchange(&server.socket, format!("PING\r\n{frame}PING\r\n").as_bytes());
        assert!(
            replies.starts_with(&format!("+PONG\r\n-ERR Protocol error at {reason}")),
            "{replies}"
        );
        assert_eq!(replies.lines().count(), 2);
    }
}

#[test]
fn a_client_library_scans_and_commits_transactions() {
    let (_site, server) = with_users(2500);
    let redis = &mut server.client().0;
    let keys: Vec<String> = redis.scan_match("/users/u*7/n").unwrap().map(Result::unwrap).collect();
    assert_eq!((keys.len(), keys[249].as_str()), (250, "/users/u002497/n"));
    let mut transfer = redis::pipe();
    transfer.atomic().incr("/users/u000000/n", 2).cmd("TAKE").arg("/users/u000003/n").arg(2);
    assert_eq!(transfer.query(redis), Ok(Some((2, 1))));
    assert_eq!(transfer.query(redis), Ok(None::<(i64, i64)>));
    assert_eq!(redis.get("/users/u000000/n"), Ok(2));
}

#[test]
fn a_subscriber_hears_of_other_instances_writes() {
    let (site, server) = with_users(1);
    let mut client = server.client();
    assert_eq!(client.ask(&["PSUBSCRIBE", "/users/j*"]), "[psubscribe, /users/j*, 1]");
    site.ok(&["set", "/users/amy/a", "1"]);
    site.ok(&["set", "/users/john/a", "1"]);
    site.ok(&["del", "/users/john"]);
    assert_eq!(client.receive(), "[pmessage, /users/j*, /users/john, set]");
    assert_eq!(client.receive(), "[pmessage, /users/j*, /users/john, del]");
    assert_eq!(
        [client.ask(&["PUNSUBSCRIBE"]), client.ask(&["PING"])],
        ["[punsubscribe, /users/j*, 0]", "PONG"]
    );
}

#[test]
#[ignore = "needs redis-cli and redis-benchmark"]
fn the_redis_tools_work() {
    let (site, server) = with_users(1);
    let tool = |program, args: &str, input: &str| {
        let ran = run(
            &mut site.program(
                program,
                &format!("-s a.sock {args}").split_whitespace().collect::<Vec<_>>(),
            ),
            input.as_bytes(),
        );
        assert_eq!(ran.err, "");
        ran.ok()
    };
    assert_eq!(
        tool("redis-cli", "", "SET /users/john/name \"John Doe\"\nGET /users/john/name\n"),
        "OK\nJohn Doe"
    );
    assert_eq!(tool("redis-cli", "-3 GET /users/john/name", ""), "John Doe");
    assert_eq!(tool("redis-cli", "--scan", ""), "/users/john/name\n/users/u000000/n");
    assert_has(
        &tool("redis-cli", "--pipe", "SET /users/john/a 1\r\nSET /users/john/b 2\r\n"),
        &["errors: 0, replies: 2"],
    );
    for command in [
        "-t ping",
        "-r 9 SET /users/u__rand_int__/a x",
        "GET /users/john/a",
        "-P 5 INCRBY /users/john/n 3",
    ] {
        assert_has(
            &tool("redis-benchmark", &format!("-q -c 4 -n 400 {command}"), ""),
            &["requests per second"],
        );
    }
    assert_eq!(server.ask(&["GET", "/users/john/n"]), "1200");
}
