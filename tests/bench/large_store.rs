//! A large SQLite store with its history and indexes, in which each domain has a hundred users.
//!
//! It takes minutes to make one. If `BENCH_STORES` names a folder, the stores are kept there, and
//! later runs use them again.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use rosterd_tests::{Server, Site, WebSession};
use serde_json::json;

use crate::accounts::{self, hash};

pub const USERS_PER_DOMAIN: usize = 100;
pub const OPERATOR: &str = "operator";
/// The admin of the domain number 0.
pub const DOMAIN_ADMIN: &str = "admin";
pub const PASSWORD: &str = "secret";

pub fn domain(number: usize) -> String {
    format!("d{number:06}.example")
}

/// The names of one domain's users are spread over the whole collection.
pub fn name(user: usize) -> String {
    format!("u{:02}@{}", user % USERS_PER_DOMAIN, domain(user / USERS_PER_DOMAIN))
}

pub struct LargeStore {
    pub site: Site,
    pub users: usize,
    folder: PathBuf,
}

impl LargeStore {
    pub fn open(users: usize) -> Self {
        let mut site = Site::default();
        let stores = std::env::var_os("BENCH_STORES").map_or_else(|| site.path(""), PathBuf::from);
        let folder = std::path::absolute(stores.join(users.to_string())).unwrap();
        site.store = format!("sqlite:{}", folder.join("roster.db").display());
        let store = Self { site, users, folder };
        // This file is written last, so a store without it was left unfinished.
        let last_file = store.folder.join("plain-bytes");
        if !last_file.exists() {
            drop(fs::remove_file(store.folder.join("roster.db")));
            fs::create_dir_all(&store.folder).unwrap();
            store.import();
            fs::write(last_file, store.measure_plain_table().to_string()).unwrap();
        }
        store
    }

    fn import(&self) {
        let export = self.site.path("users.jsonl");
        let mut file = BufWriter::new(File::create(&export).unwrap());
        for number in 0..self.users / USERS_PER_DOMAIN {
            let path = format!("/domains/{}", domain(number));
            writeln!(file, "{}", json!({"path": path, "value": {"quota": {"bytes": 1 << 30}}}))
                .unwrap();
        }
        for (admin, manages) in [(OPERATOR, "*".into()), (DOMAIN_ADMIN, domain(0))] {
            let value = json!({"password": format!("{{PLAIN}}{PASSWORD}"), "manages": [manages]});
            writeln!(file, "{}", json!({"path": format!("/users/{admin}"), "value": value}))
                .unwrap();
        }
        for user in 0..self.users {
            let value = format!(r#"{{"password":"{}","fullname":"User {user}"}}"#, hash(user));
            writeln!(file, r#"{{"path":"/users/{}","value":{value}}}"#, name(user)).unwrap();
        }
        file.flush().unwrap();
        self.site.ok(&["import", "users.jsonl"]);
        fs::remove_file(export).unwrap();
    }

    /// The bytes that the same users take in a table with a column a field and an index on the domain.
    fn measure_plain_table(&self) -> u64 {
        let file = self.site.path("plain.db");
        let mut database = rusqlite::Connection::open(&file).unwrap();
        let create = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; \
             CREATE TABLE users (name TEXT PRIMARY KEY, password TEXT, fullname TEXT, domain TEXT); \
             CREATE INDEX by_domain ON users (domain)";
        database.execute_batch(create).unwrap();
        let transaction = database.transaction().unwrap();
        let mut insert = transaction.prepare("INSERT INTO users VALUES (?, ?, ?, ?)").unwrap();
        for user in 0..self.users {
            let domain = domain(user / USERS_PER_DOMAIN);
            insert.execute([name(user), hash(user), format!("User {user}"), domain]).unwrap();
        }
        drop(insert);
        transaction.commit().unwrap();
        let bytes = size_of_file(&file);
        fs::remove_file(file).unwrap();
        bytes
    }

    pub fn bytes(&self) -> u64 {
        size_of_file(&self.folder.join("roster.db"))
    }

    pub fn bytes_as_plain_table(&self) -> u64 {
        fs::read_to_string(self.folder.join("plain-bytes")).unwrap().parse().unwrap()
    }

    /// Reads the file once, so that it is in the page cache as it is on a server that is in use.
    pub fn read_into_page_cache(&self) {
        let mut file = File::open(self.folder.join("roster.db")).unwrap();
        std::io::copy(&mut file, &mut std::io::sink()).unwrap();
    }

    pub fn random_user(&self) -> usize {
        fastrand::usize(..self.users)
    }

    /// A server with `resp` on `a.sock`, and with the web pages and these entries of other `plugins`.
    pub fn serve(&self, plugins: &str) -> Server {
        let common = "{name: resp, listen: 'unix:a.sock'}, {name: web, listen: 'unix:web.sock'}";
        accounts::serve(&self.site, &format!("{common}, {plugins}"))
    }

    pub fn log_in(&self, admin: &str) -> WebSession {
        WebSession::log_in(&self.site.path("web.sock"), admin, PASSWORD).expect("a login")
    }

    /// Fetches a web page, which must have the text `expected`.
    pub fn visit(&self, session: &WebSession, url: &str, expected: &str) {
        let page = session.page(&self.site.path("web.sock"), url).expect(url);
        assert!(page.contains(expected), "{url} lacks {expected}: {page}");
    }
}

fn size_of_file(file: &Path) -> u64 {
    file.metadata().unwrap().len()
}
