//! `--query`, for any other schema.

use serde_json::json;

use super::{HASH, Move};

const DATABASE: &str = "
CREATE TABLE ftpd (login VARCHAR(99), secret VARCHAR(99), uid INT, dir VARCHAR(99), status BOOLEAN,
    size BIGINT, ends DATE);
INSERT INTO ftpd VALUES ('amy', 'HASH', 2001, '/srv/é', TRUE, 50, '2999-01-31'),
    ('bob', 'HASH', NULL, NULL, FALSE, NULL, NULL);
";

const SELECT: &str = "SELECT login, secret AS password, uid, dir AS ftp_home, status AS active, \
     size AS quota, ends AS expires, 'ftp' AS services FROM ftpd";

pub fn check(panel: &Move) {
    panel.sql(DATABASE);
    let url = panel.url();
    panel.site.ok(&["import", &url, "--query", &format!("{SELECT};"), "--quota-unit", "MB"]);
    panel.assert_records(&json!({
        "/users/amy": {
            "password": HASH,
            "uid": "2001",
            "ftp": {"home": "/srv/é"},
            "quota": {"bytes": "52428800"},
            "expires": "2999-01-31T00:00:00Z",
            "services": ["ftp"],
        },
        "/users/bob": {"password": HASH, "disabled": "true", "services": ["ftp"]},
    }));

    let writes = [
        "DELETE FROM ftpd",
        "SELECT login FROM ftpd; COMMIT; DELETE FROM ftpd",
        "WITH gone AS (DELETE FROM ftpd RETURNING login) SELECT login FROM gone",
    ];
    for write in writes {
        panel.site.run(&["import", &url, "--query", write]).fails(2, &["nothing was imported"]);
    }
    let again = panel.site.run(&["import", &url, "--query", SELECT, "--quota-unit", "MB"]);
    assert!(again.err.contains("2 unchanged"), "{}", again.err);
}

#[test]
fn the_columns_of_a_query_are_read_as_those_of_a_csv_file_and_it_cannot_write() {
    check(&Move::from_sqlite());
}

#[test]
fn a_query_can_be_applied_and_one_without_rows_removes_nobody() {
    let panel = Move::from_sqlite();
    panel.sql(DATABASE);
    let unnamed = ["apply", "sqlite:panel.db", "--query", SELECT, "--quota-unit", "MB"];
    panel.site.run(&unnamed).fails(2, &["give the --query a --name"]);
    let apply = [&unnamed[..], &["--name", "ftp"]].concat();
    panel.site.ok(&apply);
    panel.sql("UPDATE ftpd SET status = TRUE; DELETE FROM ftpd WHERE login = 'amy'");
    panel.site.ok(&apply);
    let expected = json!({"/users/bob": {"password": HASH, "services": ["ftp"]}});
    panel.assert_records(&expected);

    panel.sql("DELETE FROM ftpd");
    panel.site.run(&apply).fails(2, &["would remove 1 of its 1 record"]);
    panel.assert_records(&expected);
}
