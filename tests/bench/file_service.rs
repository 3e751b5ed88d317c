//! Encrypted visits, many small files, a large one over SFTP, and a long listing.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use rosterd_tests::{Site, run};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{
    file_servers::{FileServers, PASSWORD, Target, row},
    ftp,
    measure::{CONNECTIONS, closed_loop, scaled, time},
};

fn per_second(count: usize, work: impl FnOnce()) -> f64 {
    count as f64 * 1000.0 / time(work)
}

/// Runs commands in OpenSSH's `sftp`. Both servers get the same key exchange and the same cipher.
fn sftp(site: &Site, target: Target, commands: &str) -> String {
    let mut sftp = site.openssh("sftp", target.port);
    sftp.args(["-c", "aes128-gcm@openssh.com", "-o", "KexAlgorithms=curve25519-sha256", "-b", "-"]);
    run(sftp.arg(format!("{}@127.0.0.1", target.user(0))), commands.as_bytes()).ok()
}

fn lftp(site: &Site, target: Target, is_secure: bool, commands: &str) {
    let script = format!(
        "set cmd:fail-exit yes; set net:max-retries 1; set ssl:verify-certificate no; \
         set ftp:ssl-allow {is_secure}; set ftp:ssl-force {is_secure}; set ftp:ssl-allow-anonymous yes; \
         open -u {},{PASSWORD} -p {} 127.0.0.1; {commands}",
        target.user(0),
        target.port
    );
    run(&mut site.program("lftp", &["--norc", "-c", &script]), b"").ok();
}

/// Sends a command, unless it is empty, and gives the last line of the reply.
fn ask(control: &mut BufReader<impl Read + Write>, command: &str, code: &str) -> String {
    if !command.is_empty() {
        control.get_mut().write_all(format!("{command}\r\n").as_bytes()).unwrap();
    }
    let mut lines = control.lines().map(Result::unwrap);
    let line = lines.find(|line| matches!(line.as_bytes(), [b'1'..=b'5', _, _, b' ', ..])).unwrap();
    assert!(line.starts_with(code), "{command}: {line}");
    line
}

fn secure_visit(trusted: &ClientConfig, target: Target, user: usize) {
    // Each visit begins with a full handshake, and its data connection resumes that session.
    let mut config = trusted.clone();
    config.resumption = Default::default();
    let config = Arc::new(config);
    let dial = |port| {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
    };
    let secure = |socket| {
        let name = "127.0.0.1".try_into().unwrap();
        StreamOwned::new(ClientConnection::new(Arc::clone(&config), name).unwrap(), socket)
    };
    let mut clear = BufReader::new(dial(target.port));
    ask(&mut clear, "", "220");
    ask(&mut clear, "AUTH TLS", "234");
    let control = &mut BufReader::new(secure(clear.into_inner()));
    ask(control, &format!("USER {}", target.user(user)), "331");
    for command in [&format!("PASS {PASSWORD}"), "PBSZ 0", "PROT P", "TYPE I"] {
        ask(control, command, "2");
    }
    let port = ask(control, "EPSV", "229").split('|').nth(3).unwrap().parse().unwrap();
    let mut data = secure(dial(port));
    ask(control, "RETR small", "150");
    data.read_exact(&mut [0; 4096]).unwrap();
    data.conn.send_close_notify();
    drop(data.flush());
    drop(data.read_to_end(&mut Vec::new()));
    drop(data);
    ask(control, "", "226");
    ask(control, "QUIT", "221");
}

pub fn visits() {
    let servers = FileServers::start();
    let site = &servers.site;
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(site.path("cert.pem")).unwrap()).unwrap();
    #[allow(deprecated, reason = "the server has the same provider")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let config = &builder.with_root_certificates(roots).with_no_client_auth();
    row("FTPS: connect, log in, fetch 4 KiB, quit", "≥ 2", &servers.ftp, |target| {
        closed_loop(None, || |turn| secure_visit(config, target, turn % CONNECTIONS))
    });
    row("SFTP: connect, log in, fetch 4 KiB, quit", "≥ 2", &servers.sftp, |target| {
        closed_loop(None, || |_| drop(sftp(site, target, "get small /dev/null")))
    });
}

/// Makes `folder` empty, and open to every server.
fn reset(site: &Site, folder: &str) {
    drop(std::fs::remove_dir_all(site.path(folder)));
    run(&mut site.program("mkdir", &["-m", "777", folder]), b"").ok();
}

pub fn small_files() {
    let servers = FileServers::start();
    let site = &servers.site;
    let count = scaled(400).max(CONNECTIONS);
    for number in 0..count {
        site.write(&format!("local/{}/{number}", number % CONNECTIONS), [7; 4096]);
    }
    let measure = |way, clients, files: Files| {
        let targets = if way == "SFTP" { &servers.sftp[..] } else { &servers.ftp };
        let kind = match files {
            Files::New => "new",
            Files::Overwritten => "overwriting",
            Files::NewAndUnsyncedByPeers => "new, but the peer does not sync",
        };
        let work = format!("{way}: upload files of 4 KiB, {clients} at a time, {kind}");
        let goal = if files == Files::NewAndUnsyncedByPeers { "" } else { "≥ 1" };
        row(&work, goal, targets, |target| {
            // Each run gets a new folder, so that new files have no records either.
            let folder = format!("{}-{}", target.name, fastrand::u64(..));
            let on_disk = format!("root/u0/{folder}");
            reset(site, &on_disk);
            if files != Files::NewAndUnsyncedByPeers {
                target.make_synchronous_if_peer(&site.path(&on_disk));
            }
            if files == Files::Overwritten {
                upload_small_files(site, target, way, &folder, CONNECTIONS);
            }
            rustix::fs::syncfs(std::fs::File::open(site.path("root")).unwrap()).unwrap();
            per_second(count, || upload_small_files(site, target, way, &folder, clients))
        });
    };
    for clients in [1, CONNECTIONS] {
        measure("FTP", clients, Files::New);
        measure("FTP", clients, Files::Overwritten);
    }
    measure("FTP", 1, Files::NewAndUnsyncedByPeers);
    measure("FTPS", 1, Files::New);
    measure("SFTP", 1, Files::New);
    measure("SFTP", CONNECTIONS, Files::New);
}

#[derive(Clone, Copy, PartialEq)]
enum Files {
    New,
    Overwritten,
    NewAndUnsyncedByPeers,
}

/// Uploads what is in `local`, with one client or with one for each of its folders.
fn upload_small_files(site: &Site, target: Target, way: &str, folder: &str, clients: usize) {
    let upload = |files: String| match way {
        "SFTP" => drop(sftp(site, target, &format!("put local/{files} {folder}"))),
        _ => lftp(site, target, way == "FTPS", &format!("mput -O {folder} local/{files}")),
    };
    if clients == 1 {
        return upload("*/*".into());
    }
    std::thread::scope(|scope| {
        for client in 0..clients {
            scope.spawn(move || upload(format!("{client}/*")));
        }
    });
}

pub fn large_file() {
    let servers = FileServers::start();
    let site = &servers.site;
    let mebibytes = scaled(1024);
    site.write("large", Vec::from_iter((0..1 << 20).map(|_| fastrand::u8(..))).repeat(mebibytes));
    row(
        &format!("SFTP: upload {mebibytes} MiB, in MiB, synced"),
        "≥ 1",
        &servers.sftp,
        |target| {
            reset(site, "root/u0/up");
            rustix::fs::syncfs(std::fs::File::open(site.path("root")).unwrap()).unwrap();
            per_second(mebibytes, || drop(sftp(site, target, "put -f large up/large")))
        },
    );
    row(&format!("SFTP: download {mebibytes} MiB, in MiB"), "≥ 1", &servers.sftp, |target| {
        per_second(mebibytes, || drop(sftp(site, target, "get up/large /dev/null")))
    });
}

pub fn listing() {
    let servers = FileServers::start();
    let site = &servers.site;
    let count = scaled(100_000);
    for number in 0..count {
        site.write(&format!("root/u0/many/{number}"), "");
    }
    row(&format!("FTP: list {count} files, in files"), "≥ 1", &servers.ftp, |target| {
        let mut client = ftp::login(target, 0);
        client.expect("CWD many", "250");
        per_second(count, || assert!(client.fetch("LIST").unwrap().lines().count() >= count))
    });
    row(&format!("SFTP: list {count} files, in files"), "≥ 1", &servers.sftp, |target| {
        per_second(count, || assert!(sftp(site, target, "ls -lf many").lines().count() >= count))
    });
}
