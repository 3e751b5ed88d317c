//! rosterd beside its peers, in one run: `cargo bench -p rosterd-tests [-- SECTION...]`.

mod accounts;
mod embedded;
mod files;
mod mail;
mod mariadb;
mod ftp;
mod measure;
mod sqlite;

const SECTIONS: &[(&str, fn())] = &[
    ("redis", sqlite::beside_redis),
    ("sqlite", sqlite::beside_sqlite),
    ("streaming", sqlite::streaming),
    ("mariadb", mariadb::beside_mariadb),
    ("servers", mariadb::many_servers),
    ("postmap", mail::postmap),
    ("logins", mail::logins),
    ("sessions", mail::sessions),
    ("embedded", embedded::cached_get),
    ("files", files::beside_parsers),
    ("file-reads", files::reads),
    ("ftp", ftp::beside_pure_ftpd),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names: Vec<_> = SECTIONS.iter().map(|section| section.0).collect();
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the sections are {names:?}");
    rosterd_tests::binary();
    println!("| Work | rosterd | Peer | Its result | Ratio | Goal |\n|---|--:|---|--:|--:|--:|");
    SECTIONS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.to_string()))
        .for_each(|(_, run)| run());
}
