//! Postfix's `ldap:` maps, which bind with version 2.

use rosterd_tests::{Ran, run};

use super::directory::{AMY, BOB, DISABLED, Directory};

#[test]
#[ignore = "needs postfix-ldap"]
fn postfix_finds_mailboxes_and_aliases_and_tells_a_miss_from_an_outage() {
    let mut directory = Directory::with_users();
    let site = &directory.site;
    for (file, filter) in [("mailboxes", "(uid=%s)"), ("aliases", "(mailLocalAddress=%s)")] {
        let settings = directory.snippet("server_host") + &directory.snippet(filter);
        site.write(&format!("rosterd-{file}.cf"), settings);
    }
    let maps = directory.snippet("virtual_alias_maps").replace("/etc/postfix", ".");
    // Postfix waits for a main.cf that has only just changed.
    let main_cf = std::fs::File::open(site.write("main.cf", maps)).unwrap();
    main_cf.set_modified(std::time::UNIX_EPOCH).unwrap();

    let look_up = |parameter: &str, key: &str| -> Ran {
        let mut postconf = site.program("/usr/sbin/postconf", &["-c", ".", "-h", parameter]);
        let map = run(&mut postconf, b"").ok();
        run(&mut site.program("/usr/sbin/postmap", &["-c", ".", "-q", key, &map]), b"")
    };
    assert_eq!(look_up("virtual_mailbox_maps", "Amy@Example.org").ok(), AMY);
    assert_eq!(look_up("virtual_mailbox_maps", BOB).ok(), BOB);
    assert_eq!(look_up("virtual_alias_maps", "team@example.org").ok(), format!("{AMY},{BOB}"));
    for parameter in ["virtual_mailbox_maps", "virtual_alias_maps"] {
        for missing in [DISABLED, "nobody@example.org", "*@example.org"] {
            let ran = look_up(parameter, missing);
            assert_eq!((ran.status, ran.out.as_str(), ran.err.as_str()), (1, "", ""), "{missing}");
        }
    }
    directory.server.stop();
    look_up("virtual_mailbox_maps", AMY).fails(1, &["query error"]);
}
