//! A PostfixAdmin database, as the SQL that makes it. It has the columns that rosterd and the panel's
//! documented maps read, and MySQL, PostgreSQL and SQLite all take it.
//!
//! ```text
//! let mut panel = PostfixAdmin::default();
//! panel.domain("example.org", &[]).mailbox("amy@example.org", &[("active", "0")]);
//! database.sql(&panel.sql());
//! ```

use std::path::Path;

/// Columns with the values that they have in place of their defaults. A flag is `0` or `1`.
pub type Columns<'a> = &'a [(&'a str, &'a str)];

/// `@` stands for the prefix.
const TABLES_OF_3_3: &str = "
CREATE TABLE @domain (domain VARCHAR(255) PRIMARY KEY, description VARCHAR(255) DEFAULT '',
    aliases INT DEFAULT 0, mailboxes INT DEFAULT 0, maxquota BIGINT DEFAULT 0, quota BIGINT DEFAULT 0,
    transport VARCHAR(255) DEFAULT 'virtual', backupmx BOOLEAN DEFAULT FALSE,
    password_expiry INT DEFAULT 0, active BOOLEAN DEFAULT TRUE);
CREATE TABLE @mailbox (username VARCHAR(255) PRIMARY KEY, password VARCHAR(255),
    name VARCHAR(255) DEFAULT '', maildir VARCHAR(255), quota BIGINT DEFAULT 0,
    local_part VARCHAR(255), domain VARCHAR(255),
    password_expiry TIMESTAMP DEFAULT '2000-01-01 00:00:00', active BOOLEAN DEFAULT TRUE);
CREATE TABLE @alias (address VARCHAR(255) PRIMARY KEY, goto TEXT, domain VARCHAR(255),
    active BOOLEAN DEFAULT TRUE);
CREATE TABLE @alias_domain (alias_domain VARCHAR(255) PRIMARY KEY, target_domain VARCHAR(255),
    active BOOLEAN DEFAULT TRUE);
CREATE TABLE @admin (username VARCHAR(255) PRIMARY KEY, password VARCHAR(255),
    superadmin BOOLEAN DEFAULT FALSE, active BOOLEAN DEFAULT TRUE);
CREATE TABLE @domain_admins (username VARCHAR(255), domain VARCHAR(255), active BOOLEAN DEFAULT TRUE);
CREATE TABLE @vacation (email VARCHAR(255) PRIMARY KEY, subject VARCHAR(255), body TEXT,
    activefrom TIMESTAMP DEFAULT '2000-01-01 00:00:00',
    activeuntil TIMESTAMP DEFAULT '2038-01-18 00:00:00', active BOOLEAN DEFAULT TRUE);
";

const ADDED_IN_4: &str = "
ALTER TABLE @mailbox ADD smtp_active BOOLEAN DEFAULT TRUE;
ALTER TABLE @mailbox ADD totp_secret VARCHAR(255);
ALTER TABLE @admin ADD totp_secret VARCHAR(255);
CREATE TABLE @mailbox_app_password (id INT, username VARCHAR(255), description VARCHAR(255),
    password_hash VARCHAR(255));
";

pub struct PostfixAdmin {
    prefix: String,
    statements: String,
}

impl Default for PostfixAdmin {
    fn default() -> Self {
        Self::version_4("")
    }
}

impl PostfixAdmin {
    /// The password of each mailbox and admin that is given no other.
    pub const PASSWORD: &str = "secret";
    /// That password as `md5crypt` stores it.
    pub const HASH: &str = "$1$panelsal$fnHDN8FWbC11JkocvAy19/";

    pub fn version_3_3(prefix: &str) -> Self {
        let statements = TABLES_OF_3_3.replace('@', prefix);
        let mut panel = Self { prefix: prefix.into(), statements };
        panel.domain("ALL", &[]);
        panel
    }

    pub fn version_4(prefix: &str) -> Self {
        let mut panel = Self::version_3_3(prefix);
        panel.statements += &ADDED_IN_4.replace('@', prefix);
        panel
    }

    pub fn domain(&mut self, name: &str, columns: Columns) -> &mut Self {
        self.insert("domain", &[("domain", name)], columns)
    }

    /// Makes a domain an alias of another. Both must be added as domains too.
    pub fn alias_domain(&mut self, name: &str, target: &str, columns: Columns) -> &mut Self {
        self.insert("alias_domain", &[("alias_domain", name), ("target_domain", target)], columns)
    }

    /// Adds a mailbox with the alias to itself that the panel gives it.
    pub fn mailbox(&mut self, address: &str, columns: Columns) -> &mut Self {
        self.mailbox_with_targets(address, address, columns)
    }

    /// Adds a mailbox whose own alias leads to `goto`, and is active if the mailbox is.
    pub fn mailbox_with_targets(
        &mut self,
        address: &str,
        goto: &str,
        columns: Columns,
    ) -> &mut Self {
        let (local_part, domain) = address.rsplit_once('@').unwrap();
        let maildir = format!("{domain}/{local_part}/");
        let defaults = [
            ("username", address),
            ("password", Self::HASH),
            ("maildir", &maildir),
            ("local_part", local_part),
            ("domain", domain),
        ];
        let active = Vec::from_iter(columns.iter().copied().filter(|(name, _)| *name == "active"));
        self.insert("mailbox", &defaults, columns).alias(address, goto, &active)
    }

    /// Adds an alias, or with `@domain` a catch-all. `goto` has commas between its targets.
    pub fn alias(&mut self, address: &str, goto: &str, columns: Columns) -> &mut Self {
        let (_, domain) = address.rsplit_once('@').unwrap();
        self.insert("alias", &[("address", address), ("goto", goto), ("domain", domain)], columns)
    }

    /// Adds an admin of `domains`. The domain `ALL` makes a superadmin.
    pub fn admin(&mut self, name: &str, domains: &[&str], columns: Columns) -> &mut Self {
        for domain in domains {
            self.insert("domain_admins", &[("username", name), ("domain", domain)], &[]);
        }
        let superadmin = if domains.contains(&"ALL") { "1" } else { "0" };
        let defaults = [("username", name), ("password", Self::HASH), ("superadmin", superadmin)];
        self.insert("admin", &defaults, columns)
    }

    /// Adds a row to any table. No value may have a backslash, which MySQL reads as an escape.
    pub fn insert(&mut self, table: &str, defaults: Columns, columns: Columns) -> &mut Self {
        let is_replaced = |name| columns.iter().any(|(other, _)| *other == name);
        let all = defaults.iter().filter(|(name, _)| !is_replaced(*name)).chain(columns);
        let (names, values): (Vec<_>, Vec<_>) =
            all.map(|(name, value)| (*name, format!("'{}'", value.replace('\'', "''")))).unzip();
        self.statements += &format!(
            "INSERT INTO {}{table} ({}) VALUES ({});\n",
            self.prefix,
            names.join(", "),
            values.join(", ")
        );
        self
    }

    /// The statements that create and fill the tables.
    pub fn sql(&self) -> String {
        // MySQL's CREATE TABLE ends a transaction, so the last one begins after them all.
        let last_create = self.statements.rfind("CREATE TABLE").unwrap();
        let end = last_create + self.statements[last_create..].find(';').unwrap() + 1;
        let (tables, rows) = self.statements.split_at(end);
        format!("{tables}\nBEGIN;{rows}COMMIT;\n")
    }

    pub fn write_sqlite(&self, file: &Path) {
        let connection = rusqlite::Connection::open(file).unwrap();
        // Given all at once, SQLite would copy the rest of the text for each statement.
        for statement in self.sql().split_inclusive(";\n") {
            connection.execute_batch(statement).unwrap();
        }
    }
}
