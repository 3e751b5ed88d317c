//! The three servers, and the faults that befall them.

use std::{fs, os::unix::fs::FileExt, path::PathBuf, thread::sleep, time::Duration};

use rosterd_tests::{Proxy, Server, Site, built, free_port, wait_until};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use super::topology::Topology;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Killed,
    KilledHoldingTheLock,
    Stopped,
    StoppedHoldingTheLock,
    DatabaseCrash,
    DatabaseFrozen,
    CommitReplyLost,
    /// And the database cannot be asked about it for a while.
    CommitReplyLostInAnOutage,
    JournalDiskFull,
    TornJournalTail,
    Cloned,
}

impl Fault {
    pub const ALL: [Self; 11] = [
        Self::Killed,
        Self::KilledHoldingTheLock,
        Self::Stopped,
        Self::StoppedHoldingTheLock,
        Self::DatabaseCrash,
        Self::DatabaseFrozen,
        Self::CommitReplyLost,
        Self::CommitReplyLostInAnOutage,
        Self::JournalDiskFull,
        Self::TornJournalTail,
        Self::Cloned,
    ];
}

pub struct Fleet<'a> {
    pub servers: Vec<Server>,
    /// One between each server and its database.
    proxies: Vec<Proxy>,
    urls: Vec<String>,
    site: &'a Site,
    /// Where each server takes FTP.
    pub ftp_ports: [u16; 3],
    topology: &'a mut dyn Topology,
}

impl<'a> Fleet<'a> {
    /// `scheme` names a faulty plugin to use in place of the real one.
    pub fn start(site: &'a Site, topology: &'a mut dyn Topology, scheme: Option<&str>) -> Self {
        let proxies = Vec::from_iter((0..3).map(|server| Proxy::new(topology.port(server))));
        site.install_probe(scheme.unwrap_or("probe"));
        site.install("odbc", &built("librosterd_odbc.so"));
        let urls = proxies
            .iter()
            .map(|proxy| topology.url(proxy.port).replacen("mysql", scheme.unwrap_or("mysql"), 1))
            .collect();
        let ftp_ports = [(); 3].map(|()| free_port());
        let mut fleet = Self { servers: Vec::new(), proxies, urls, site, ftp_ports, topology };
        fleet.servers = (0..3).map(|server| fleet.serve(server)).collect();
        fleet
    }

    fn serve(&self, server: usize) -> Server {
        let plugins = format!(
            "{{name: web, listen: 'unix:web{server}.sock'}}, \
             {{name: ftp, listen: '127.0.0.1:{}', root: root, passive_ports: 20000-22999}}",
            self.ftp_ports[server]
        );
        self.serve_with(&format!("s{server}"), server, &plugins)
    }

    /// A server with `resp`, and with these entries of other `plugins`.
    fn serve_with(&self, name: &str, url: usize, plugins: &str) -> Server {
        let mounts = format!("plugin_dirs: [plugins]\nmounts: {{/: '{}'}}", self.urls[url]);
        self.site.serve_config(
            name,
            &format!("{mounts}\nplugins: [{{name: resp, listen: 'unix:{name}.sock'}}, {plugins}]"),
        )
    }

    pub fn sockets(&self) -> Vec<PathBuf> {
        self.servers.iter().map(|server| server.socket.clone()).collect()
    }

    fn journals(&self, name: &str) -> Vec<PathBuf> {
        let files = self.site.path(&format!("{name}.state/journal/root")).read_dir().unwrap();
        let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        files.sort();
        files
    }

    pub fn inflict(&mut self, fault: Fault, at: usize, random: &mut fastrand::Rng) {
        let (name, pause) = (format!("s{at}"), Duration::from_millis(random.u64(200..1200)));
        let (server, proxy) = (&self.servers[at], &self.proxies[at]);
        if matches!(fault, Fault::KilledHoldingTheLock | Fault::StoppedHoldingTheLock) {
            proxy.trap(self.topology.end_of_locking_request(), server.freezer());
            proxy.await_sprung();
        }
        match fault {
            Fault::Killed | Fault::KilledHoldingTheLock | Fault::TornJournalTail => {
                drop(self.servers.remove(at));
                if let Some(file) =
                    self.journals(&name).last().filter(|_| fault == Fault::TornJournalTail)
                {
                    // A frame ends with a path, so the last byte that is not zero is the end of one.
                    let end =
                        fs::read(file).unwrap().iter().rposition(|&byte| byte != 0).unwrap_or(0)
                            + 1;
                    let torn = [90, 0, 0, 0, 1, 2, 3, 4, 5, 6];
                    fs::File::options()
                        .write(true)
                        .open(file)
                        .unwrap()
                        .write_all_at(&torn, end as u64)
                        .unwrap();
                }
                self.servers.insert(at, self.serve(at));
            }
            Fault::Stopped | Fault::StoppedHoldingTheLock => {
                server.signal(Signal::STOP);
                sleep(if fault == Fault::Stopped { pause } else { pause + Duration::from_secs(3) });
                server.signal(Signal::CONT);
            }
            Fault::DatabaseCrash => {
                self.topology.crash(at);
                self.proxies
                    .iter()
                    .enumerate()
                    .for_each(|(server, proxy)| proxy.lead_to(self.topology.port(server)));
            }
            Fault::DatabaseFrozen => {
                self.topology.process(at).signal_all(Signal::STOP);
                sleep(pause + Duration::from_secs(4));
                self.topology.process(at).signal_all(Signal::CONT);
            }
            Fault::CommitReplyLost | Fault::CommitReplyLostInAnOutage => {
                let closed = rosterd_tests::free_port();
                proxy.lead_to(if fault == Fault::CommitReplyLost {
                    self.topology.port(at)
                } else {
                    closed
                });
                proxy.lose_next_commit();
                proxy.await_sprung();
                sleep(pause);
                proxy.lead_to(self.topology.port(at));
            }
            Fault::JournalDiskFull => {
                let limit = |current| {
                    prlimit(
                        Pid::from_raw(server.id() as i32),
                        Resource::Fsize,
                        Rlimit { current, maximum: None },
                    )
                };
                limit(Some(0)).unwrap();
                sleep(pause);
                limit(None).unwrap();
            }
            Fault::Cloned => {
                // While the database is slow, the original has adds that it has not flushed.
                proxy.set_latency(100);
                sleep(Duration::from_millis(50));
                for file in self.journals(&name) {
                    let copy =
                        format!("clone.state/journal/root/{}", file.file_name().unwrap().display());
                    drop(fs::read(&file).map(|bytes| self.site.write(&copy, bytes)));
                }
                let mut clone = self.serve_with("clone", (at + 1) % 3, "");
                wait_until("the clone has replayed", || {
                    clone.ask(&["EXISTS", "/users/pool"]) == "1"
                });
                clone.stop();
                proxy.set_latency(0);
            }
        }
    }

    pub fn stop(&mut self) {
        self.servers.iter_mut().for_each(|server| assert_eq!(server.stop(), 0));
    }
}
