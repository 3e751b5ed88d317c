//! The clients that need root, which `scripts/test` gives to every module called `mail`.

mod dovecot;
mod nslcd;
mod proftpd;
mod roundcube;

use std::path::PathBuf;

/// A file of the packages that `scripts/setup` unpacks without installing them.
fn unpacked(path: &str) -> PathBuf {
    rosterd_tests::root().join("target/tools/unpacked").join(path)
}
