//! Roundcube's address book and password change, in a session that Dovecot has let in.

use std::{fs, net::TcpStream};

use rosterd_tests::{Process, assert_has, free_port, run};

use super::dovecot::Dovecot;
use crate::ldap_clients::directory::{AMY, BOB, DISABLED, Directory};

fn start(directory: &Directory, imap_port: u16, address: &str) -> Process {
    let site = &directory.site;
    let folder = site.path("roundcube").display().to_string();
    let config = format!(
        "<?php\n\
         $config['imap_host'] = '127.0.0.1:{imap_port}';\n\
         $config['db_dsnw'] = 'sqlite:///{folder}/roundcube.db?mode=0600';\n\
         $config['temp_dir'] = '{folder}';\n\
         $config['log_driver'] = 'php';\n\
         $config['des_key'] = 'twenty-four characters..';\n\
         $config['password_minimum_length'] = 0;\n\
         $config['plugins'] = [];\n{}{}",
        directory.snippet("ldap_public"),
        directory.snippet("password_driver"),
    );
    site.write("roundcube/config.inc.php", config);
    for file in ["defaults.inc.php", "mimetypes.php"] {
        fs::copy(format!("/etc/roundcube/{file}"), format!("{folder}/{file}")).unwrap();
    }
    let mut php = site.program("php", &["-S", address, "-t", "/var/lib/roundcube/public_html"]);
    let mut process = Process::start(php.env("ROUNDCUBE_CONFIG_DIR", folder), site.path("php.log"));
    process.await_ready(|_| TcpStream::connect(address).is_ok());
    process
}

#[test]
#[ignore = "needs root, dovecot-ldap and Roundcube"]
fn roundcube_completes_addresses_of_the_own_domain_and_changes_a_password() {
    let directory = Directory::with_users();
    let dovecot = Dovecot::start(&directory);
    let address = format!("127.0.0.1:{}", free_port());
    let _php = start(&directory, dovecot.port, &address);
    let curl = |query: &str| {
        let url = format!("http://{address}/?{query}");
        directory.site.program("curl", &["-sSL", "-b", "jar", "-c", "jar", &url])
    };
    let post = |query: &str, fields: &[&str]| {
        let page = run(&mut curl("_task=settings"), b"").ok();
        let (_, rest) = page.split_once(r#""request_token":""#).expect(&page);
        let (token, _) = rest.split_once('"').unwrap();
        let mut command = curl(query);
        command.args(["-d", &format!("_token={token}")]);
        command.args(fields.iter().flat_map(|field| ["--data-urlencode", field]));
        run(&mut command, b"").ok()
    };

    let page = post("_task=login&_action=login", &[&format!("_user={BOB}"), "_pass=secret"]);
    assert_has(&page, &[BOB, "logout"]);
    let found = post("_task=mail&_action=autocomplete&_remote=1", &["_search=ray"]);
    assert_has(&found, &[AMY, "lie Ray", BOB]);
    assert!(!found.contains(DISABLED) && !found.contains("eve@"), "{found}");

    let change_to = |password: &str| {
        let new = format!("_newpasswd={password}");
        let again = format!("_confpasswd={password}");
        post("_task=settings&_action=plugin.password-save", &["_curpasswd=secret", &new, &again])
    };
    assert_has(&change_to("short"), &["constraint violation"]);
    assert!(directory.accepts(BOB, "secret"));
    assert_has(&change_to("correct horse"), &["Successfully saved"]);
    assert!(directory.accepts(BOB, "correct horse"));
    assert!(!directory.accepts(BOB, "secret"));
}
