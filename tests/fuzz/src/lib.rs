//! What must hold for each of rosterd's parsers, whatever the input. A check panics if it does not.
//!
//! `inputs/<target>/` holds seeds and each input that has found a fault. The tests replay them.
#![allow(clippy::unwrap_used)]

mod file;
mod file_protocols;
mod host;
mod import;
mod journal;
mod ldap;
mod protocols;
mod tree;

/// The clock of the journal's source, which [`journal`] includes.
mod clock {
    pub fn unix_time() -> u64 {
        1_700_000_000
    }
}

/// Checks one input.
pub type Check = fn(&[u8]);

macro_rules! targets {
    ($($name:literal => $module:ident::$check:ident,)*) => {
        /// Every check, by name.
        pub const TARGETS: &[(&str, Check)] = &[$(($name, $module::$check)),*];

        #[cfg(test)]
        mod holds_for_the_kept_inputs {
            $(#[test]
            fn $check() {
                crate::replay($name, crate::$module::$check);
            })*
        }
    };
}

targets! {
    "tree" => tree::tree,
    "resp" => protocols::resp,
    "sessions" => protocols::sessions,
    "http" => protocols::http,
    "postfix" => protocols::postfix,
    "policy" => protocols::policy,
    "dovecot-auth" => protocols::dovecot_auth,
    "dovecot-dict" => protocols::dovecot_dict,
    "saslauthd" => protocols::saslauthd,
    "pure-ftpd" => protocols::pure_ftpd,
    "ftp" => file_protocols::ftp,
    "sftp" => file_protocols::sftp,
    "ldap" => ldap::ldap,
    "plaintext" => file::plaintext,
    "yaml" => file::yaml,
    "xml" => file::xml,
    "journal" => journal::journal,
    "import" => import::import,
    "csv" => import::csv,
    "password" => import::password,
}

#[cfg(test)]
fn replay(name: &str, check: Check) {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(name);
    let files: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty(), "{name} has no inputs");
    for file in files {
        println!("{}", file.display());
        check(&std::fs::read(file).unwrap());
    }
}
