//! rosterd beside its peers, in one run: `scripts/bench [SECTION...]`.

mod accounts;
mod apply;
mod bulk;
mod chart;
mod crowd;
mod distance;
mod dovecot;
mod embedded;
mod file_servers;
mod file_service;
mod files;
mod ftp;
mod history;
mod kick;
mod large_store;
mod ldap;
mod logins;
mod mariadb;
mod measure;
mod overload;
mod panels;
mod postmap;
mod redis;
mod scale;
mod servers;
mod smtpd;
mod soak;
mod sqlite;
mod web;
mod width;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

type Section = (&'static str, fn());

/// The main table, which is what runs if no section is named.
const PEERS: &[Section] = &[
    ("postmap", postmap::beside_mysql_map),
    ("logins", logins::beside_dovecot),
    ("mariadb", mariadb::beside_mariadb),
    ("redis", redis::cached_reads),
    ("sessions", redis::sessions),
    ("ftp", ftp::beside_peers),
    ("sqlite", sqlite::beside_sqlite),
];

const OTHERS: &[Section] = &[
    ("embedded", embedded::cached_get),
    ("smtpd", smtpd::beside_postfixadmin),
    ("servers", servers::on_one_store),
    ("distance", distance::through_a_slow_link),
    ("file-visits", file_service::visits),
    ("small-files", file_service::small_files),
    ("sftp-large", file_service::large_file),
    ("listing", file_service::listing),
    ("files", files::beside_parsers),
    ("apply", apply::beside_parsing),
    ("panels", panels::beside_json_lines),
    ("file-reads", files::reads),
    ("overload", overload::beyond_capacity),
    ("flood", overload::flood),
    ("slow-database", overload::slow_database),
    ("idle", overload::idle_connections),
    ("soak", soak::with_faults),
    ("web", web::among_a_million),
    ("scale", scale::by_accounts),
    ("bulk", bulk::by_accounts),
    ("history", history::among_a_million),
    ("ldap", ldap::beside_slapd),
    ("kick", kick::after_a_revocation),
    ("width", width::by_shape),
];

fn main() {
    let all = [PEERS, OTHERS].concat();
    let section = |name: String| {
        let found = all.iter().find(|section| section.0 == name);
        *found.unwrap_or_else(|| {
            panic!("the sections are {:?}", Vec::from_iter(all.iter().map(|s| s.0)))
        })
    };
    let wanted =
        Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')).map(section));
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    rosterd_tests::binary();
    if wanted.is_empty() {
        PEERS.iter().for_each(|(_, run)| run());
        chart::speeds(&measure::SPEEDS.lock().unwrap());
    }
    wanted.iter().for_each(|(_, run)| run());
}
