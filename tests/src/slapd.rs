//! A private OpenLDAP server on mdb, to import from and to compare rosterd with.

use std::{fs, net::TcpStream};

use crate::{Process, Ran, Site, free_port, run};

/// Indexes are on what clients look users up by. `ppolicy` defines the attributes of a lock.
const CONFIG: &str = "
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
include /etc/ldap/schema/inetorgperson.schema
include /etc/ldap/schema/misc.schema
include local.schema
modulepath /usr/lib/ldap
moduleload back_mdb
moduleload memberof
moduleload ppolicy
moduleload argon2
moduleload pw-sha2
loglevel 0
sizelimit unlimited

database mdb
directory data
maxsize 4294967296
dbnosync
index objectClass,uid,cn,mail,mailLocalAddress,uidNumber,gidNumber eq
index member,memberUid,memberOf,entryUUID eq
access to attrs=userPassword by self write by anonymous auth
access to * by users read
";

/// The attributes that Debian's schemas lack, under the arc that RFC 5612 reserves for examples.
/// An entry that has them needs the class `extensibleObject`.
const SCHEMA: &str = "
attributetype ( 1.3.6.1.4.1.32473.1 NAME 'nsAccountLock'
  EQUALITY caseIgnoreMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.15 )
attributetype ( 1.3.6.1.4.1.32473.2 NAME 'sshPublicKey'
  EQUALITY octetStringMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.40 )
attributetype ( 1.3.6.1.4.1.32473.3 NAME 'mailQuota'
  EQUALITY integerMatch ORDERING integerOrderingMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.27 )
attributetype ( 1.3.6.1.4.1.32473.4 NAME 'authorizedService'
  EQUALITY caseIgnoreMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.15 )
";

/// Any user who has bound may read everything but passwords.
pub struct Slapd {
    /// First, so that it ends before its folder goes.
    pub process: Process,
    pub site: Site,
    pub port: u16,
}

impl Slapd {
    pub const BASE: &str = "dc=example,dc=org";
    /// The administrator, whose password is `secret`.
    pub const ADMIN: &str = "cn=admin,dc=example,dc=org";

    /// A server with the base, `ou=users` and `ou=groups`, and below them the LDIF `entries`.
    /// They are loaded as they are, so a user has `memberOf` only if their entry says so.
    pub fn start(entries: &str) -> Self {
        let site = Site::default();
        let (base, admin) = (Self::BASE, Self::ADMIN);
        site.write("local.schema", SCHEMA);
        site.write("slapd.conf", format!("{CONFIG}suffix {base}\nrootdn {admin}\nrootpw secret\n"));
        fs::create_dir(site.path("data")).unwrap();

        let mut ldif = format!("dn: {base}\nobjectClass: domain\ndc: example\n\n");
        for unit in ["users", "groups"] {
            ldif +=
                &format!("dn: ou={unit},{base}\nobjectClass: organizationalUnit\nou: {unit}\n\n");
        }
        site.write("entries.ldif", ldif + entries);
        let arguments = ["-q", "-f", "slapd.conf", "-l", "entries.ldif"];
        run(&mut site.program("/usr/sbin/slapadd", &arguments), b"").ok();

        let port = free_port();
        let url = format!("ldap://127.0.0.1:{port}");
        let arguments = ["-d", "0", "-f", "slapd.conf", "-h", &url];
        let mut command = site.program("/usr/sbin/slapd", &arguments);
        let mut process = Process::start(&mut command, site.path("slapd.log"));
        process.await_ready(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { process, site, port }
    }

    pub fn url(&self) -> String {
        format!("ldap://127.0.0.1:{}", self.port)
    }

    /// Runs one of OpenLDAP's clients, such as `ldapsearch`, as the administrator.
    pub fn client(&self, program: &str, args: &[&str], input: &str) -> Ran {
        let login = ["-x", "-H", &self.url(), "-D", Self::ADMIN, "-w", "secret"];
        run(self.site.program(program, &login).args(args), input.as_bytes())
    }

    /// The whole directory, as `slapcat` prints it.
    pub fn slapcat(&self) -> String {
        run(&mut self.site.program("/usr/sbin/slapcat", &["-f", "slapd.conf"]), b"").ok()
    }

    /// Hashes a password in a scheme such as `{SSHA}`, as `slappasswd` does. `{CRYPT}` is SHA-512.
    pub fn hash(scheme: &str, password: &str) -> String {
        let mut command = std::process::Command::new("/usr/sbin/slappasswd");
        // It loads only one module.
        let module = if scheme == "{ARGON2}" { "argon2" } else { "pw-sha2" };
        command.args(["-o", &format!("module-load={module}")]);
        if scheme == "{CRYPT}" {
            command.args(["-c", "$6$%.16s"]);
        } else {
            command.args(["-h", scheme]);
        }
        run(command.args(["-s", password]), b"").ok()
    }
}
