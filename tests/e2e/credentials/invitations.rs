//! Invitations.

use rosterd_tests::{
    Doors,
    Said::{No, Yes},
};
use serde_json::json;

use super::{AMY, Cluster, OPERATOR, for_amy, rest};

const CHOSEN: &str = "green tea kettle";

fn invite(cluster: &Cluster) -> String {
    let link = cluster.site.ok(&["user", "invite", AMY]);
    link.strip_prefix("http://127.0.0.1:8424/invitation/").unwrap().into()
}

fn accept(doors: &Doors, invitation: &str, new: &str) -> u16 {
    let body = json!({"invitation": invitation, "new": new});
    rest(doors, OPERATOR, "POST /v1/invitations/accept", body).0
}

#[test]
fn an_invitation_sets_the_password_once_over_all_servers() {
    for cluster in Cluster::on_each_store() {
        let invitation = invite(&cluster);
        assert_eq!(accept(&cluster.a, &invitation, "password1"), 400);
        assert_eq!(cluster.login("old"), Yes);
        let mut statuses = std::thread::scope(|scope| {
            let threads = [&cluster.a, &cluster.b]
                .map(|doors| scope.spawn(|| accept(doors, &invitation, CHOSEN)));
            threads.map(|thread| thread.join().unwrap())
        });
        statuses.sort();
        assert_eq!(statuses, [200, 404], "{}", cluster.site.store);
        assert_eq!([cluster.login(CHOSEN), cluster.login("old")], [Yes, No]);
    }
}

#[test]
fn it_ends_with_its_time_a_newer_one_a_new_password_or_a_suspension() {
    let cluster = Cluster::on("sqlite:roster.db");
    let set =
        |field, value| drop(cluster.site.ok(&["set", &format!("/users/{AMY}/{field}"), value]));
    let endings: [&dyn Fn(); 4] = [
        &|| set("invitation/expires", "2001-01-01"),
        &|| {
            assert_eq!(rest(&cluster.a, OPERATOR, &for_amy("POST", "invitation"), json!({})).0, 201)
        },
        &|| set("password", "{PLAIN}other"),
        &|| set("disabled", "true"),
    ];
    for (number, end) in endings.into_iter().enumerate() {
        let invitation = invite(&cluster);
        let body = json!({"invitation": invitation});
        assert_eq!(rest(&cluster.b, OPERATOR, "POST /v1/invitations/check", body).1["user"], AMY);
        end();
        assert_eq!(accept(&cluster.b, &invitation, CHOSEN), 404, "{number}");
    }
}

#[test]
fn the_link_begins_with_the_url_of_the_pages() {
    let site = rosterd_tests::Site::default();
    site.ok(&["set", &format!("/users/{AMY}/fullname"), "Amy"]);
    let entry = "{name: web, listen: '127.0.0.1:1', url: 'https://accounts.example.org/'}";
    site.write("web.yaml", format!("plugins: [{entry}]"));
    let link = site.ok(&["--config", "web.yaml", "user", "invite", AMY]);
    assert!(link.starts_with("https://accounts.example.org/invitation/"), "{link}");
}
