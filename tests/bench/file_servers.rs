//! rosterd's FTP and SFTP, and their peers, all on the same files.
//!
//! rosterd, Pure-FTPd and ProFTPD have their users in one MariaDB. vsftpd lets anyone in, and OpenSSH
//! reads one key from a file, which is the cheapest for each.

use std::{
    fs::File,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use rosterd_tests::{Database, Process, Server, Site, free_port, root, run};

use crate::{
    accounts,
    mariadb::{database, load_table},
    measure::{CONNECTIONS, Unit, compare},
};

pub const PASSWORD: &str = "secret";

/// A server that is measured.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    pub port: u16,
    /// The one login name that it has, whose home is that of `u0`.
    only_user: Option<&'static str>,
}

impl Target {
    fn new(name: &'static str, only_user: Option<&'static str>) -> Self {
        Self { name, port: free_port(), only_user }
    }

    pub fn user(self, number: usize) -> String {
        self.only_user.map_or_else(|| format!("u{number}"), String::from)
    }

    fn is_peer(self) -> bool {
        self.name != "rosterd"
    }

    /// Has the file system sync each change in a folder, as rosterd does by itself.
    pub fn make_synchronous_if_peer(self, folder: &Path) {
        if self.is_peer() {
            run(Command::new("chattr").arg("+DS").arg(folder), b"").ok();
        }
    }

    /// Makes one large upload durable, which is cheaper than to sync each of its writes.
    pub fn sync_if_peer(self, file: &Path) {
        if self.is_peer() {
            File::open(file).unwrap().sync_all().unwrap();
            File::open(file.parent().unwrap()).unwrap().sync_all().unwrap();
        }
    }
}

pub struct FileServers {
    _server: Server,
    _peers: [Process; 4],
    /// rosterd comes first in each of these.
    pub ftp: [Target; 4],
    pub sftp: [Target; 2],
    pub site: Site,
    _database: Database,
}

/// Prints a row that compares the first of `targets` with the fastest of the others.
pub fn row(work: &str, goal: &str, targets: &[Target], rate: impl Fn(Target) -> f64) {
    let ours = targets[0];
    // The first run is slow for whoever goes first, while the page cache grows.
    rate(ours);
    let rates = targets[1..].iter().map(|&peer| (rate(peer), peer));
    let (_, best) = rates.max_by(|one, other| one.0.total_cmp(&other.0)).unwrap();
    compare(work, best.name, goal, Unit::PerSecond, || rate(ours), || rate(best));
}

impl FileServers {
    pub fn start() -> Self {
        let database = database();
        let site = accounts::site(&database.socket_url());
        load_table(&database, accounts::hash);
        let key = site.make_ssh_key("id", "ed25519");
        site.make_ssh_key("host_key", "ed25519");
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
                       -out cert.pem -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 \
                       -addext basicConstraints=CA:FALSE";
        run(site.program("openssl", &[]).args(request.split_whitespace()), b"").ok();
        for user in (0..CONNECTIONS).map(|user| format!("u{user}")) {
            site.run_with(&["user", "add", &user, "--password-stdin"], PASSWORD).ok();
            site.ok(&["set", &format!("/users/{user}/quota/bytes"), "100G"]);
            site.ok(&["set", &format!("/users/{user}/publickeys/-"), &key]);
            let small = site.write(&format!("root/{user}/small"), [0; 4096]);
            // The peers get clear text, which is the cheapest for them to check.
            let home = small.parent().unwrap().display();
            database.sql(&format!(
                "INSERT INTO users VALUES ('{user}', '{PASSWORD}', '{home}', 5000, 5000, 0, 0, '')"
            ));
        }
        run(&mut site.program("chmod", &["a+rwX", "."]), b"").ok();
        run(&mut site.program("chmod", &["-R", "a+rwX", "root"]), b"").ok();

        let ftp =
            [("rosterd", None), ("Pure-FTPd", None), ("ProFTPD", None), ("vsftpd", Some("ftp"))]
                .map(|(name, user)| Target::new(name, user));
        let sftp = [Target::new("rosterd", None), Target::new("OpenSSH", Some("daemon"))];
        let peers = [
            start_pure_ftpd(&site, &database, ftp[1].port),
            start_proftpd(&site, &database, ftp[2].port),
            start_vsftpd(&site, ftp[3].port),
            start_openssh(&site, sftp[1].port),
        ];
        let entries = format!(
            "{{name: ftp, listen: '127.0.0.1:{}', root: root, passive_ports: 20000-22999, \
              certificate: cert.pem, key: key.pem}}, {{name: sftp, listen: '127.0.0.1:{}', root: root}}",
            ftp[0].port, sftp[0].port
        );
        let server = accounts::serve(&site, &entries);
        Self { _server: server, _peers: peers, ftp, sftp, site, _database: database }
    }
}

/// The peers must be root, since they confine their users with chroot.
fn start(site: &Site, program: &str, options: &str, port: u16) -> Process {
    let tools = root().join("target/tools/ftp/usr");
    let mut command =
        site.program(tools.join("sbin").join(program), &Vec::from_iter(options.split(' ')));
    command.env("LD_LIBRARY_PATH", libraries());
    await_port(Process::start(&mut command, site.path(&format!("{program}.log"))), port)
}

fn libraries() -> PathBuf {
    root().join(format!("target/tools/ftp/usr/lib/{}-linux-gnu", std::env::consts::ARCH))
}

fn await_port(mut peer: Process, port: u16) -> Process {
    peer.await_ready(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());
    peer
}

fn start_pure_ftpd(site: &Site, database: &Database, port: u16) -> Process {
    let config = format!(
        "MYSQLSocket {}\nMYSQLUser roster\nMYSQLPassword p@ss\nMYSQLDatabase roster\n\
         MYSQLCrypt cleartext\nMYSQLDefaultUID 5000\nMYSQLDefaultGID 5000\n\
         MYSQLGetPW SELECT password FROM users WHERE name='\\L'\n\
         MYSQLGetDir SELECT home FROM users WHERE name='\\L'\n",
        database.site.path("mysql.sock").display()
    );
    let options = format!(
        "-S 127.0.0.1,{port} -l mysql:{} -A -E -H -f none -c 500 -p 23000:25999 -g {} \
         -L 1000000:5 -Y 1 -2 {here}cert.pem,{here}key.pem",
        site.write("pure.conf", config).display(),
        site.path("pure.pid").display(),
        here = site.path("").display(),
    );
    start(site, "pure-ftpd-mysql", &options, port)
}

fn start_proftpd(site: &Site, database: &Database, port: u16) -> Process {
    let config = format!(
        "ModulePath {modules}\nLoadModule mod_sql.c\nLoadModule mod_sql_mysql.c\nUser nobody\nGroup nogroup\n\
         DefaultAddress 127.0.0.1\nSocketBindTight on\nUseIPv6 off\nPort {port}\nPassivePorts 26000 28999\n\
         TCPBacklog 128\nPidFile {here}pro.pid\nScoreboardFile off\nWtmpLog off\nTransferLog none\n\
         SyslogLevel error\nUseReverseDNS off\nDelayEngine off\nControlsEngine off\nRequireValidShell off\n\
         DefaultRoot ~\nAuthOrder mod_sql.c\nSQLBackend mysql\nSQLAuthTypes Plaintext\nSQLAuthenticate users\n\
         SQLConnectInfo roster@{socket} root\nSQLUserInfo users name password uid gid home NULL\n\
         AllowOverwrite on\nLoadModule mod_tls.c\nTLSEngine on\nTLSOptions NoSessionReuseRequired\n\
         TLSECCertificateFile {here}cert.pem\nTLSECCertificateKeyFile {here}key.pem\n",
        modules = root().join("target/tools/ftp/usr/lib/proftpd").display(),
        here = site.path("").display(),
        socket = database.site.path("mysql.sock").display(),
    );
    start(site, "proftpd", &format!("-n -c {}", site.write("pro.conf", config).display()), port)
}

fn start_vsftpd(site: &Site, port: u16) -> Process {
    let config = format!(
        "listen=YES\nlisten_address=127.0.0.1\nlisten_port={port}\nrun_as_launching_user=YES\n\
         seccomp_sandbox=NO\nisolate=NO\nisolate_network=NO\nmax_per_ip=0\npasv_min_port=29000\n\
         pasv_max_port=31999\nanonymous_enable=YES\nftp_username=nobody\nanon_root={here}root/u0\nwrite_enable=YES\n\
         anon_upload_enable=YES\nanon_other_write_enable=YES\nanon_umask=022\nssl_enable=YES\n\
         allow_anon_ssl=YES\nrequire_ssl_reuse=NO\nssl_request_cert=NO\nssl_ciphers=HIGH\n\
         rsa_cert_file={here}cert.pem\nrsa_private_key_file={here}key.pem\n",
        here = site.path("").display(),
    );
    start(site, "vsftpd", &site.write("vsftpd.conf", config).to_string_lossy(), port)
}

/// It runs as `daemon`, and so needs no account of its own.
fn start_openssh(site: &Site, port: u16) -> Process {
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {here}host_key\nAuthorizedKeysFile {here}id.pub\n\
         StrictModes no\nUsePAM no\nPidFile none\nMaxStartups 200\nLogLevel ERROR\n\
         Subsystem sftp internal-sftp -d {here}root/u0\n",
        here = site.path("").display(),
    );
    let config = site.write("sshd.conf", config);
    run(&mut site.program("chown", &["daemon", "host_key", "id.pub", "sshd.conf"]), b"").ok();
    // A copy is used, since `daemon` may not be able to reach the project's folder.
    let tools = root().join("target/tools/ftp/usr");
    std::fs::copy(tools.join("sbin/sshd"), site.path("sshd")).unwrap();
    std::fs::copy(libraries().join("libwrap.so.0"), site.path("libwrap.so.0")).unwrap();
    let mut command =
        site.program("setpriv", &["--reuid=daemon", "--regid=daemon", "--clear-groups"]);
    command.arg(site.path("sshd")).args(["-D", "-e", "-f"]).arg(config);
    command.env("LD_LIBRARY_PATH", site.path(""));
    await_port(Process::start(&mut command, site.path("sshd.log")), port)
}
