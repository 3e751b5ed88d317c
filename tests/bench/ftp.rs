//! The `ftp` plugin beside Pure-FTPd, each with its users in the same MariaDB.

use std::io::{Read, Write};

use rosterd_tests::{Database, Engine, Ftp, Process, Site, free_port, root, run};

use crate::measure::{CONNECTIONS, Unit, closed_loop, compare, time};

const PASSWORD: &str = "secret";
const LARGE: usize = 1 << 30;
const BLOCK: usize = 1 << 20;
const PEER: &str = "Pure-FTPd on MariaDB";

/// Pure-FTPd must be root, since it confines its users with chroot. It gets their passwords in
/// clear text, which is the cheapest for it to check.
fn start_pure_ftpd(site: &Site, database: &Database, port: u16) -> Process {
    database.sql("CREATE TABLE ftp (name VARCHAR(32) PRIMARY KEY, password TEXT, home TEXT)");
    for user in 0..CONNECTIONS {
        let home = site.path(&format!("root/u{user}"));
        database.sql(&format!(
            "INSERT INTO ftp VALUES ('u{user}', '{PASSWORD}', '{}')",
            home.display()
        ));
    }
    let config = site.write(
        "pure.conf",
        format!(
            "MYSQLSocket {}\nMYSQLUser roster\nMYSQLPassword p@ss\nMYSQLDatabase roster\n\
             MYSQLCrypt cleartext\nMYSQLDefaultUID 65534\nMYSQLDefaultGID 65534\n\
             MYSQLGetPW SELECT password FROM ftp WHERE name='\\L'\n\
             MYSQLGetDir SELECT home FROM ftp WHERE name='\\L'\n",
            database.site.path("mysql.sock").display()
        ),
    );
    let options = format!(
        "-S 127.0.0.1,{port} -l mysql:{} -A -E -H -f none -c 500 -p 23000:25999 -g {}",
        config.display(),
        site.path("pure.pid").display()
    );
    let program = root().join("target/tools/pure-ftpd-mysql/usr/sbin/pure-ftpd-mysql");
    let mut command = site.program(program, &Vec::from_iter(options.split(' ')));
    let mut pure = Process::start(&mut command, site.path("pure.log"));
    pure.await_ready(|_| Ftp::connect(port).is_some());
    pure
}

fn login(port: u16, user: usize) -> Ftp {
    let mut client = Ftp::login(port, &format!("u{user}"), PASSWORD);
    client.expect("TYPE I", "200");
    client
}

fn visits(port: u16) -> f64 {
    closed_loop(usize::MAX, || {
        |turn: usize| {
            let mut client = login(port, turn % CONNECTIONS);
            assert_eq!(client.fetch("RETR small").unwrap().len(), 4096);
            client.expect("QUIT", "221");
        }
    })
}

/// MiB a second.
fn throughput(port: u16, command: &str, mut step: impl FnMut(&mut std::net::TcpStream)) -> f64 {
    let mut client = login(port, 0);
    let milliseconds = time(|| {
        let mut data = client.begin(command);
        (0..LARGE / BLOCK).for_each(|_| step(&mut data));
        assert_eq!(client.end(data), "226");
    });
    (LARGE / BLOCK) as f64 * 1000.0 / milliseconds
}

pub fn beside_pure_ftpd() {
    let database = Database::new(Engine::MariaDb, &[]);
    let (site, [ours, theirs]) = (Site::on(&database.socket_url()), [free_port(), free_port()]);
    for user in (0..CONNECTIONS).map(|user| format!("u{user}")) {
        site.run_with(&["user", "add", &user, "--password-stdin"], PASSWORD).ok();
        site.ok(&["set", &format!("/users/{user}/quota/bytes"), &(100 * LARGE).to_string()]);
        site.write(&format!("root/{user}/small"), [0; 4096]);
    }
    run(&mut site.program("chmod", &["-R", "a+rwX", "root", "."]), b"").ok();
    let _pure = start_pure_ftpd(&site, &database, theirs);
    let entry =
        format!("name: ftp, listen: '127.0.0.1:{ours}', root: root, passive_ports: 20000-22999");
    let config = format!("mounts: {{/: {:?}}}\nplugins: [{{{entry}}}]", site.store);
    let _server = site.serve_config("ftp", &config);

    let row = |work, goal, measure: &dyn Fn(u16) -> f64| {
        // The first gibibyte is slow for whoever goes first, while the page cache grows.
        _ = [ours, theirs].map(measure);
        compare(work, PEER, goal, Unit::PerSecond, || measure(ours), || measure(theirs));
    };
    row("FTP: connect, log in, fetch 4 KiB, quit", "2", &visits);
    let block = Vec::from_iter((0..BLOCK).map(|_| fastrand::u8(..)));
    row("FTP: upload 1 GiB, in MiB", "0.9", &|port| {
        drop(std::fs::remove_file(site.path("root/u0/large")));
        // Neither side should pay for what the other left the disk to do.
        rustix::fs::syncfs(std::fs::File::open(site.path("root")).unwrap()).unwrap();
        throughput(port, "STOR large", |data| data.write_all(&block).unwrap())
    });
    std::fs::File::open(site.path("root/u0/large")).unwrap().sync_all().unwrap();
    row("FTP: download 1 GiB, in MiB", "0.9", &|port| {
        let mut block = vec![0; BLOCK];
        throughput(port, "RETR large", |data| data.read_exact(&mut block).unwrap())
    });
}
