//! rosterd on MariaDB, beside MariaDB itself and Redis.

use mysql::{Conn, OptsBuilder, prelude::Queryable};
use redis::{IntoConnectionInfo, RedisConnectionInfo};
use rosterd_tests::{Client, Database, Engine, Server};

use crate::{
    accounts::{self, USERS, get_home, hash, home, name, random_home, random_user},
    measure::{
        CONNECTIONS, Unit, closed_loop, compare, rate, redis_benchmark, start_idle_server, time,
    },
};

const LONE_WRITER: &str = "one connection, 16 rows a commit";

/// A MariaDB at its default durability, with room for all the data in memory.
pub fn database() -> Database {
    Database::new(Engine::MariaDb, &["--innodb-buffer-pool-size=1G"])
}

fn connect(database: &Database) -> Conn {
    let socket = database.site.path("mysql.sock");
    Conn::new(OptsBuilder::new().socket(socket.to_str()).user(Some("root")).db_name(Some("roster")))
        .unwrap()
}

/// Loads the table `users` as an operator would have it, with an index on the domain as rosterd has,
/// and gives the milliseconds that took.
pub fn load_table(database: &Database, password: impl Fn(usize) -> String) -> f64 {
    let rows = (0..USERS).map(|user| {
        format!(
            "{}\t{}\t{}\t5000\t5000\t1073741824\t{user}\texample.org\n",
            name(user),
            password(user),
            home(user)
        )
    });
    let file = database.site.write("users.tsv", rows.collect::<String>());
    database.sql(
        "DROP TABLE IF EXISTS users; CREATE TABLE users (name VARCHAR(255) PRIMARY KEY, password VARCHAR(255), \
         home VARCHAR(255), uid INT, gid INT, quota BIGINT, credits BIGINT, domain VARCHAR(255), \
         KEY (domain))",
    );
    time(|| drop(database.sql(&format!("LOAD DATA INFILE '{}' INTO TABLE users", file.display()))))
}

/// Clients that each run one prepared statement again and again.
fn sql_rate(
    connect: impl Fn() -> Conn + Sync,
    sql: &str,
    parameters: impl Fn() -> Vec<String> + Sync,
) -> f64 {
    closed_loop(None, || {
        let mut connection = connect();
        let (statement, parameters) = (connection.prep(sql).unwrap(), &parameters);
        move |_| {
            let row: Option<String> = connection.exec_first(&statement, parameters()).unwrap();
            assert!(row.is_some() || connection.affected_rows() == 1);
        }
    })
}

pub fn select_rate(connect: impl Fn() -> Conn + Sync) -> f64 {
    sql_rate(connect, "SELECT home FROM users WHERE name = ?", || vec![name(random_user())])
}

pub fn resp_rate(
    server: &Server,
    turns: Option<usize>,
    work: impl Fn(&mut Client, usize) + Sync,
) -> f64 {
    closed_loop(turns, || {
        let (mut client, work) = (server.client(), &work);
        move |turn| work(&mut client, turn)
    })
}

pub fn beside_mariadb() {
    let database = database();
    let site = accounts::site(&database.socket_url());
    let import = || {
        database.sql("DROP TABLE rosterd_head, rosterd_records, rosterd_changes");
        site.ok(&["set", "/config/made", "1"]);
        time(|| drop(site.ok(&["import", "users.jsonl"])))
    };
    compare("`import` into MariaDB", "`LOAD DATA`", "≤ 3", Unit::Milliseconds, import, || {
        load_table(&database, hash)
    });

    let direct = || connect(&database);
    let select = || select_rate(direct);
    let each_once = |server: Server| {
        resp_rate(&server, Some(USERS), |client, turn| get_home(client, turn * 7919 % USERS))
    };
    let first = || each_once(site.serve("new"));
    compare("first `GET` of each user", "`SELECT`", "≥ 1.5", Unit::PerSecond, first, select);
    let missed = || each_once(site.serve_mounted("small", "cache_size: 1MiB"));
    compare("`GET` that always misses", "`SELECT`", "≥ 1", Unit::PerSecond, missed, select);
    let server = site.serve("a");
    resp_rate(&server, Some(USERS), get_home);
    let cached = || resp_rate(&server, None, |client, _| get_home(client, random_user()));
    compare("cached `GET` on MariaDB", "`SELECT`", "≥ 3", Unit::PerSecond, cached, select);

    let idle = site.path("idle.sock");
    start_idle_server(&idle, format!("${}\r\n{}\r\n", home(0).len(), home(0)));
    let idle = || {
        closed_loop(None, || {
            let address = format!("unix://{}", idle.display()).into_connection_info().unwrap();
            // Its greeting is two requests in one packet.
            let silent = RedisConnectionInfo::default().set_skip_set_lib_name();
            let client = redis::Client::open(address.set_redis_settings(silent)).unwrap();
            let mut client = Client(client.get_connection().unwrap());
            move |_| get_home(&mut client, 0)
        })
    };
    compare(
        "cached `GET` on MariaDB",
        "a server that does no work",
        "≥ 0.9",
        Unit::PerSecond,
        cached,
        idle,
    );

    let counter = format!("/users/{}/credits/global", name(1));
    let add = || {
        resp_rate(&server, None, |client, _| {
            _ = client.ask(&["INCR", &counter]).parse::<i64>().unwrap()
        })
    };
    let update = || {
        sql_rate(direct, "UPDATE users SET credits = credits + 1 WHERE name = ?", || vec![name(1)])
    };
    compare("one hot durable counter", "`UPDATE`", "≥ 4", Unit::PerSecond, add, update);
    let _redis = accounts::start_redis(&site, "--appendonly yes --appendfsync always");
    let incr = |socket| redis_benchmark(&site, socket, &format!("-n 50000 INCRBY {counter} 1"));
    compare(
        "one hot durable counter",
        "Redis, `appendfsync always`",
        "≥ 1",
        Unit::PerSecond,
        || incr("a.sock"),
        || incr("redis.sock"),
    );

    let set = || resp_rate(&server, None, |client, _| accounts::set_home(client));
    let update = || {
        sql_rate(direct, "UPDATE users SET home = ? WHERE name = ?", || {
            vec![random_home(), name(random_user())]
        })
    };
    compare("durable `SET` on MariaDB", "`UPDATE`", "≥ 1.5", Unit::PerSecond, set, update);
    let limit = || lone_writer_rate(direct());
    compare("durable `SET` on MariaDB", LONE_WRITER, "", Unit::PerSecond, set, limit);
}

/// The most that one writer at a time can do for clients that each wait for their write: it reads a
/// row for each, rewrites them and commits. It takes no lock, logs no change and serves no socket.
fn lone_writer_rate(mut connection: Conn) -> f64 {
    let each = |item| [item; CONNECTIONS].join(", ");
    let read = format!("SELECT * FROM users WHERE name IN ({})", each("?"));
    let write = format!(
        "INSERT INTO users (name, home) VALUES {} ON DUPLICATE KEY UPDATE home = VALUES(home)",
        each("(?, ?)")
    );
    let [read, write] = [read, write].map(|sql| connection.prep(sql).unwrap());
    let commit = || {
        let names = [(); CONNECTIONS].map(|()| name(random_user()));
        connection.exec_drop(&read, names.to_vec()).unwrap();
        let rows = names.into_iter().flat_map(|name| [name, random_home()]);
        connection.exec_drop(&write, Vec::from_iter(rows)).unwrap();
    };
    CONNECTIONS as f64 * rate(1500, commit)
}
