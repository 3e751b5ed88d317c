//! Lookups by index, `check`, `history` and `undo`, among a million users.

use std::io::{BufWriter, Write};

use rosterd_tests::{Database, Engine, Site, http_call};

use crate::{
    accounts::{self, hash},
    bulk::cost,
    measure::{median, time},
};

const USERS: usize = 1_000_000;
/// Each domain and each group has a hundred users, who are spread over the whole collection.
const TERMS: usize = USERS / 100;

fn name(user: usize) -> String {
    format!("u{user:07}@d{}.example", user % TERMS)
}

fn write_export(site: &Site) {
    let mut file = BufWriter::new(std::fs::File::create(site.path("users.jsonl")).unwrap());
    for user in 0..USERS {
        let value = serde_json::json!({
            "password": hash(user), "groups": [format!("g{}", user * 7 % TERMS)],
            "quota": {"bytes": 1 << 30}, "credits": {"global": 1},
        });
        let line = serde_json::json!({"path": format!("/users/{}", name(user)), "value": value});
        writeln!(file, "{line}").unwrap();
    }
}

/// The median milliseconds that `work` takes for a term which it has not had before.
fn for_a_new_term(mut work: impl FnMut(usize)) -> f64 {
    median((0..41).map(|_| time(|| work(fastrand::usize(..TERMS)))).collect())
}

fn lookups(site: &Site) -> [String; 5] {
    let list = |option: &str, term: String| {
        assert_eq!(site.ok(&["user", "list", option, &term]).lines().count(), 100);
    };
    let get = for_a_new_term(|user| drop(site.ok(&["get", &format!("/users/{}", name(user))])));
    let domain = for_a_new_term(|term| list("--domain", format!("d{term}.example")));
    let group = for_a_new_term(|term| list("--group", format!("g{term}")));

    let server = accounts::serve(site, "{name: http, listen: 'unix:a.sock', token: secret}");
    let find = |query: String| {
        let found = http_call(&server.socket, &format!("GET /v1/find/users/{query}"), "", "");
        assert_eq!(found.matches("/users/").count(), 100, "{found}");
    };
    let served_domain = for_a_new_term(|term| find(format!("*@d{term}.example")));
    let served_group = for_a_new_term(|term| find(format!("*/groups/*?value=g{term}")));
    [served_domain, served_group, get, domain, group].map(|time| format!("{time:.1} ms"))
}

pub fn among_a_million() {
    println!(
        "\n| Store | Domain, served | Group, served | `get` | `user list --domain` | `--group` \
         | `import` | `check` | `history` of a user | `undo` |"
    );
    println!("|---|{}", "--:|".repeat(9));
    for store in ["SQLite", "MariaDB", "PostgreSQL"] {
        let database = match store {
            "MariaDB" => Some(Database::new(
                Engine::MariaDb,
                &["--innodb-buffer-pool-size=6G", "--innodb-log-file-size=1G"],
            )),
            "PostgreSQL" => Some(Database::new(Engine::Postgres, &["-cshared_buffers=2GB"])),
            _ => None,
        };
        let site = database.as_ref().map_or_else(Site::default, |at| Site::on(&at.socket_url()));
        write_export(&site);
        let groups = (0..TERMS).map(|group| (format!("g{group}"), serde_json::json!("")));
        site.store_unchecked("/groups", &serde_json::Value::from_iter(groups).to_string());
        let imported = cost(&site, &["import", "users.jsonl"]);
        let looked_up = lookups(&site).join(" | ");
        let checked = cost(&site, &["check"]);
        let of_one_user = ["history", &format!("/users/{}", name(1))];
        let listed = cost(&site, &of_one_user);
        let history = site.ok(&of_one_user);
        let undone = cost(&site, &["undo", history.split(' ').next().unwrap()]);
        assert_eq!(site.ok(&["ls"]), "groups");
        println!("| {store} | {looked_up} | {imported} | {checked} | {listed} | {undone} |");
    }
}
