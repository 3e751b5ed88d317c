//! `import --format ldif` on what a real slapd has stored.

use rosterd_tests::{Site, Slapd, assert_has, run};

use crate::snippets::{shell, snippet};

const SCHEMES: [&str; 7] = ["SSHA", "SHA", "SMD5", "MD5", "SSHA512", "CRYPT", "ARGON2"];

const GROUPS: &str = "
dn: cn=staff,ou=groups,dc=example,dc=org
objectClass: posixGroup
cn: staff
gidNumber: 3000
memberUid: SSHA

dn: cn=editors,ou=groups,dc=example,dc=org
objectClass: groupOfNames
cn: editors
member: uid=ray\\, zoë,ou=users,dc=example,dc=org

dn: cn=owners,ou=groups,dc=example,dc=org
objectClass: groupOfUniqueNames
cn: owners
uniqueMember: UID=Ray\\2C Zoë, OU=users, DC=example, DC=org
";

fn user(name: &str, password: &str, more: &str) -> String {
    format!(
        "dn: uid={},ou=users,dc=example,dc=org\nobjectClass: account\n\
         objectClass: extensibleObject\nuid: {name}\nuserPassword: {password}\n{more}\n\n",
        name.replace(',', "\\,")
    )
}

#[test]
#[ignore = "needs slapd"]
fn slapcats_output_arrives_with_hashes_groups_and_locks() {
    let password = "sécret";
    let hash = |scheme: &str| Slapd::hash(&format!("{{{scheme}}}"), password);
    let fullname = ["Zoë Ray"; 20].join(" ");
    let mut entries = SCHEMES.map(|scheme| user(scheme, &hash(scheme), "")).concat();
    entries += &user("ray, zoë", password, &format!("cn: {fullname}\ngidNumber: 3000"));
    entries += &user("policy", password, "pwdAccountLockedTime: 000001010000Z");
    entries += &user("flag", password, "nsAccountLock: true");
    entries += &user("marked", &hash("CRYPT").replace('}', "}!"), "");
    entries += &user("expired", password, "shadowExpire: 1");
    let slapd = Slapd::start(&(entries + GROUPS));
    let exported = slapd.slapcat();
    assert_has(&exported, &["\ndn:: ", "\nuserPassword:: ", "\n "]);

    let site = Site::default();
    let slapcat = format!(
        "slapcat() {{ (cd '{}' && /usr/sbin/slapcat -f slapd.conf \"$@\"); }}\n",
        slapd.site.path("").display()
    );
    let ran = shell(&site, &(slapcat + &snippet("import.md", "slapcat")));
    assert_has(&ran.err, &["15 new records (3 in /groups, 12 in /users)", "3 disabled"]);
    let accepts = |user: &str, password: &str| {
        site.run_with(&["user", "check", user, "--password-stdin"], password).status == 0
    };
    for name in SCHEMES {
        let dn = format!("uid={name},ou=users,{}", Slapd::BASE);
        let bind = ["-x", "-H", &slapd.url(), "-D", &dn, "-w", password];
        run(&mut site.program("ldapwhoami", &bind), b"").ok();
        assert!(!accepts(name, "secret") && accepts(name, password), "{name}");
    }
    for name in ["policy", "flag", "marked"] {
        assert!(!accepts(name, password), "{name}");
        site.ok(&["user", "enable", name]);
        assert!(accepts(name, password), "{name}");
    }
    assert!(!accepts("expired", password));
    assert_eq!(site.ok(&["get", "/users/expired/expires"]), "1970-01-02T00:00:00Z");
    assert!(accepts("ray, zoë", password));
    assert_eq!(site.ok(&["get", "/users/ray, zoë/fullname"]), fullname);
    let groups = |user: &str| site.ok(&["get", &format!("/users/{user}/groups"), "--json"]);
    assert_eq!(groups("ray, zoë"), r#"["staff","editors","owners"]"#);
    assert_eq!(groups("ssha"), r#"["staff"]"#);

    // `apply` makes the same records of what `ldapsearch` prints.
    let [imported, applied] = [Site::default(), Site::default()];
    imported.run_with(&["import", "--format", "ldif", "-"], exported).ok();
    applied
        .write("found.ldif", slapd.client("ldapsearch", &["-b", Slapd::BASE, "*", "+"], "").ok());
    applied.ok(&["apply", "--format", "ldif", "found.ldif"]);
    let zoe = ["get", "/users/ray, zoë"];
    assert_eq!(applied.ok(&zoe), imported.ok(&zoe));
}
