//! `ldappasswd` as the first thing that an imported user does.

use rosterd_tests::run;

use super::directory::Directory;

#[test]
#[ignore = "needs ldap-utils"]
fn a_password_can_be_changed_while_the_bind_upgrades_its_weak_hash() {
    let directory = Directory::with_users();
    let url = format!("ldap://{}", directory.address);
    for user in ["amy@example.org", "eve@example.net"] {
        let dn = format!("uid={user},ou=users,dc=example,dc=org");
        let mut change = directory.site.program("ldappasswd", &["-x", "-H", &url, "-D", &dn]);
        run(change.args(["-w", "secret", "-a", "secret", "-s", "correct horse"]), b"").ok();
        assert!(directory.accepts(user, "correct horse"));
    }
}
