//! The `sessions` plugin, with PHP's own handler.

use rosterd_tests::{Server, Site, run, wait_until};

fn serve(site: &Site) -> Server {
    site.serve_config("a", "plugins: [{name: sessions, listen: 'unix:a.sock'}]")
}

#[test]
fn sessions_expire_unless_renewed_and_never_touch_the_store() {
    let site = Site::default();
    let server = serve(&site);
    wait_until("the store is created", || site.run(&["export"]).status == 0);
    let mut client = server.client();
    wait_until("one is renewed before it expires", || {
        assert_eq!(client.ask(&["SET", "kept", "a", "PX", "300"]), "OK");
        client.ask(&["GETEX", "kept", "EX", "100"]) == "a"
    });
    for (command, reply) in [
        ("SET idle b PX 300", "OK"),
        ("SET kept c NX", "nil"),
        ("SELECT 2", "OK"),
        ("EXISTS kept", "0"),
        ("SELECT 0", "OK"),
        ("EVALSHA b70c2384248f88e6b75b9f89241a180f856ad852 1 kept other", "0"),
    ] {
        assert_eq!(client.ask(&command.split(' ').collect::<Vec<_>>()), reply, "{command}");
    }
    wait_until("the idle one expires", || client.ask(&["GET", "idle"]) == "nil");
    assert_eq!([client.ask(&["GET", "kept"]), site.ok(&["export"])], ["a", ""]);
}

#[test]
#[ignore = "needs PHP"]
fn php_processes_that_share_a_session_take_turns_by_its_lock() {
    let site = Site::default();
    let server = serve(&site);
    let options = format!(
        "-d session.save_handler=redis -d session.save_path='unix://{}?persistent=1&database=2' -d session.use_cookies=0 \
         -d session.cache_limiter= -d redis.session.locking_enabled=1 -d redis.session.lock_retries=-1 -r",
        server.socket.display()
    );
    let php = |code: &str| {
        run(
            site.program("php", &options.split(' ').collect::<Vec<_>>())
                .arg(format!("session_id('s'); {code}")),
            b"",
        )
        .ok()
    };
    let count = "for ($i = 0; $i < 25; $i++) { session_start(); $n = $_SESSION['n'] ?? 0; usleep(500); $_SESSION['n'] = $n + 1; session_write_close(); }";
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| assert_eq!(php(count), ""))))
    });
    assert_eq!(php("session_start(); session_regenerate_id(true); echo $_SESSION['n'];"), "100");
    assert_eq!(php("session_start(); echo count($_SESSION);"), "0");
}
