//! LDAPS, StartTLS, and the settings that are refused.

use rosterd_tests::ldap_client::{bind, extended, message};

use super::*;

const START_TLS: &str = "1.3.6.1.4.1.1466.20037";
const CERTIFICATE: &str = "certificate: server.pem, key: server.key";

#[test]
#[ignore = "needs OpenLDAP's tools and openssl"]
fn ldaps_and_start_tls_work_with_a_checked_certificate() {
    let site = site();
    let openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key \
        -out server.pem -subj /CN=rosterd -addext subjectAltName=IP:127.0.0.1";
    run(&mut site.program("sh", &["-c", openssl]), b"").ok();
    let who_am_i = |scheme: &str, directory: &Directory, args: &[&str]| {
        let url = format!("{scheme}://127.0.0.1:{}", directory.port);
        let mut tool =
            site.program("ldapwhoami", &["-x", "-H", &url, "-D", &dn(AMY), "-w", PASSWORD]);
        run(
            tool.args(args).env("LDAPTLS_CACERT", "server.pem").env("LDAPTLS_REQCERT", "demand"),
            b"",
        )
    };
    let explicit = Directory::serve_with(&site, CERTIFICATE);
    let implicit = Directory::serve_with(&site, &format!("{CERTIFICATE}, implicit_tls: true"));
    let amy = format!("dn:{}", dn(AMY));
    assert_eq!(who_am_i("ldap", &explicit, &["-ZZ"]).ok(), amy);
    assert_eq!(who_am_i("ldaps", &implicit, &[]).ok(), amy);
    rosterd_tests::assert_has(&who_am_i("ldap", &implicit, &[]).err, &["Can't contact"]);
    who_am_i("ldaps", &implicit, &["-ZZ"]).fails(1, &["started already"]);
    who_am_i("ldap", &Directory::serve(&site), &["-ZZ"]).fails(1, &["no certificate"]);

    // What was sent in clear must never count as if it had come through TLS.
    let mut client = LdapClient::connect(explicit.port);
    client.send_bytes(&[message(1, &extended(START_TLS)), message(2, &bind(3, "", ""))].concat());
    assert_eq!(client.receive().message, "nothing may follow StartTLS in clear");
}

#[test]
fn unsafe_or_wrong_settings_are_refused() {
    let site = Site::default();
    let good = config(&site, free_port(), "");
    for (config, reason) in [
        (good.replace("127.0.0.1", "0.0.0.0"), "passwords would cross the network in clear"),
        (good.replace(BASE, "example.org"), "expected a DN"),
        (good.replace("readers", "reader"), "reader"),
        (good.replace("readers", "implicit_tls: true, readers"), "needs `certificate` and `key`"),
    ] {
        site.write("a.yaml", config);
        let refused = site.run(&["--config", "a.yaml", "check", "--no-data"]);
        assert_ne!(refused.status, 0);
        rosterd_tests::assert_has(&(refused.out + &refused.err), &[reason]);
    }
}
