//! Making and editing records.

use rosterd_tests::{Page, Pages, Site, assert_has};

use super::{ADMIN, AMY, BOB, Hosting, OPERATOR, PASSWORD};

const AMYS_PAGE: &str = "/users/amy@example.org";

/// The message beside the field that is marked as wrong, and that field's name.
#[track_caller]
fn problem(page: &Page) -> (String, String) {
    let (before, _) =
        page.body.split_once("aria-invalid").unwrap_or_else(|| panic!("{}", page.body));
    let name = before.rsplit_once(" name=\"").unwrap().1.split('"').next().unwrap();
    (name.into(), page.between("<p class=\"problem\" role=\"alert\">", "</p>"))
}

#[test]
fn a_refused_form_keeps_what_was_typed_and_says_what_is_wrong_beside_the_field() {
    let hosting = Hosting::start();
    let mut admin = hosting.log_in(ADMIN);
    let typed = [("fullname", "Amy Pond"), ("quota/bytes", "a lot")];
    let refused = admin.fill(AMYS_PAGE, "fields", &typed);
    assert_eq!((refused.status, problem(&refused).0.as_str()), (400, "quota/bytes"));
    assert_eq!(
        typed.map(|(name, _)| (name, refused.value("fields", name))),
        typed.map(|(name, text)| (name, text.into()))
    );
    assert_eq!(hosting.get("/users/amy@example.org/fullname"), "Amy");

    assert_eq!(admin.submit(&refused, "fields", &[("quota/bytes", "3G")]).status, 303);
    assert_eq!(hosting.get("/users/amy@example.org/fullname"), "Amy Pond");
    assert_eq!(admin.get(AMYS_PAGE).value("fields", "quota/bytes"), "3G");

    let weak = admin.fill("/new/users", "new", &[("name", "cat"), ("password", "password1")]);
    assert_eq!((problem(&weak).0, weak.value("new", "name")), ("password".into(), "cat".into()));
    assert!(!weak.body.contains("password1"));
    assert_eq!(problem(&admin.fill("/new/users", "new", &[("name", "Bob")])).0, "name");
}

#[test]
fn two_people_who_edit_one_record_do_not_overwrite_each_other_unawares() {
    let hosting = Hosting::start();
    let [mut admin, mut operator] = [ADMIN, OPERATOR].map(|user| hosting.log_in(user));
    let stale = admin.get(AMYS_PAGE);
    assert_eq!(operator.fill(AMYS_PAGE, "fields", &[("fullname", "By the operator")]).status, 303);

    assert_eq!(admin.submit(&stale, "fields", &[("quota/bytes", "1G")]).status, 303);
    assert_eq!(hosting.get("/users/amy@example.org/fullname"), "By the operator");

    let conflict = admin.submit(&stale, "fields", &[("fullname", "By the admin")]);
    assert_eq!(conflict.status, 409);
    assert_has(&problem(&conflict).1, &["By the operator", "Save again"]);
    assert_eq!(hosting.get("/users/amy@example.org/fullname"), "By the operator");
    assert_eq!(admin.submit(&conflict, "fields", &[]).status, 303);
    assert_eq!(hosting.get("/users/amy@example.org/fullname"), "By the admin");
}

#[test]
fn saving_a_form_that_was_not_touched_changes_nothing() {
    let hosting = Hosting::start();
    let odd = r#"{"odd@example.org": {"fullname": " two\r\nlines ", "expires": "1900000000", "quota": {"bytes": "1500"},
        "services": "imap", "rights": ["upload", "list"], "ratio": {"music": "2.5"}, "uid": {"not": "a value"},
        "incoming": "bounce", "vacation": {"text": "\nfirst\n"}}}"#;
    hosting.site.store_unchecked("/users", odd);
    let before = hosting.get("/users/odd@example.org");
    let mut operator = hosting.log_in(OPERATOR);
    for tab in ["", "/mail", "/files"] {
        assert_eq!(
            operator.fill(&format!("/users/odd@example.org{tab}"), "fields", &[]).status,
            303
        );
    }
    assert_eq!(hosting.get("/users/odd@example.org"), before);
}

#[test]
fn an_operators_own_field_appears_for_those_whom_it_is_opened_to() {
    let hosting = Hosting::start();
    let declare = |name: &str, json| {
        hosting.site.ok(&["set", &format!("/config/fields/users/{name}"), "--json", json])
    };
    declare("phone", r#"{"type": "text", "edited_by": "user"}"#);
    declare("plan", r#"{"type": "choice", "choices": ["small", "large"]}"#);
    let [mut amy, mut operator] = [AMY, OPERATOR].map(|user| hosting.log_in(user));
    rosterd_tests::wait_until("the server has both", || {
        operator.get(AMYS_PAGE).body.contains("old:plan")
    });
    assert_eq!(operator.fill(AMYS_PAGE, "fields", &[("plan", "large")]).status, 303);
    assert_eq!(amy.fill(AMYS_PAGE, "fields", &[("phone", "555 0100")]).status, 303);
    assert!(!amy.get(AMYS_PAGE).body.contains("large"));
    amy.press(
        AMYS_PAGE,
        &[
            ("old:plan", "\"large\""),
            ("plan", "small"),
            ("old:quota/bytes", ""),
            ("quota/bytes", "9G"),
        ],
    );
    assert_has(&hosting.get("/users/amy@example.org"), &["phone: 555 0100", "plan: large"]);
    assert_eq!(hosting.site.run(&["get", "/users/amy@example.org/quota"]).status, 1);
}

#[test]
fn a_user_sets_and_removes_a_forward_a_vacation_and_a_key() {
    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f amy, at home";
    let hosting = Hosting::start();
    let mut amy = hosting.log_in(AMY);
    let mail = "/users/amy@example.org/mail";
    assert_eq!(
        amy.fill(mail, "forward", &[("to", "amy@example.com, bob@example.org")]).status,
        303
    );
    let targets = || {
        hosting.site.ok(&["get", "--json", "/aliases/amy@example.org/to"]).replace(['\n', ' '], "")
    };
    assert_eq!(targets(), r#"["amy@example.com","bob@example.org","amy@example.org"]"#);
    assert_eq!(problem(&amy.fill(mail, "forward", &[("to", "root")])).0, "to");
    assert_eq!(amy.fill(mail, "forward", &[("to", "")]).status, 303);
    assert_eq!(hosting.site.run(&["get", "/aliases/amy@example.org"]).status, 1);

    assert_eq!(
        amy.fill(
            mail,
            "fields",
            &[("vacation/text", "Away.\r\nAmy"), ("vacation/until", "2031-01-31")]
        )
        .status,
        303
    );
    assert_eq!(hosting.get("/users/amy@example.org/vacation/text"), "Away.\nAmy");
    let mut add_key = |password| {
        let typed = [("publickeys", KEY), ("confirmation/password", password)];
        amy.fill("/users/amy@example.org/files", "fields", &typed).status
    };
    assert_eq!([add_key(""), add_key("not this one"), add_key(super::PASSWORD)], [400, 400, 303]);
    assert_eq!(hosting.get("/users/amy@example.org/publickeys/1"), KEY);
    assert_has(
        &amy.get("/users/amy@example.org/history").body,
        &["vacation", "/aliases/amy@example.org"],
    );
}

#[test]
fn a_bulk_action_is_one_change_that_can_be_undone() {
    let hosting = Hosting::start();
    let mut admin = hosting.log_in(ADMIN);
    let question = admin.press("/users", &[("name", AMY), ("name", BOB), ("action", "delete")]);
    assert_has(&question.body, &["Delete 2 users?"]);
    assert_eq!(hosting.site.ok(&["user", "list", "--domain", "example.org"]).lines().count(), 3);
    let deleted = admin.submit(&question, "delete", &[]);
    let list = admin.follow(deleted);
    assert_eq!(hosting.site.ok(&["user", "list", "--domain", "example.org"]), ADMIN);

    let id = list.between("action=\"/history/", "/undo");
    let undone = admin.press(&format!("/history/{id}/undo"), &[]);
    assert_has(&admin.follow(undone).body, &["Undone."]);
    hosting.log_in(BOB);
}

#[test]
fn a_list_is_searched_by_prefix_or_domain_and_has_pages() {
    let hosting = Hosting::start();
    let many = serde_json::Map::from_iter(
        (100..220).map(|number| (format!("u{number}@example.net"), serde_json::json!({}))),
    );
    hosting.site.store_unchecked("/users", &serde_json::Value::from(many).to_string());
    let mut operator = hosting.log_in(OPERATOR);
    let mut found = |url: &str| {
        let mut page = operator.get(url);
        let mut count = 0;
        loop {
            count += page.body.matches("type=\"checkbox\" name=\"name\"").count();
            let Some((before, _)) = page.body.split_once("\" class=\"button\">Next page") else {
                return count;
            };
            page = operator.get(&before.rsplit('"').next().unwrap().replace("&#38;", "&"));
        }
    };
    let counts =
        ["/users", "/users?q=U1", "/users?q=example.org", "/users?q=@example.net", "/users?q=z"]
            .map(&mut found);
    assert_eq!(counts, [125, 100, 3, 121, 0]);
}

#[test]
fn a_read_only_entry_shows_as_read_only_and_changes_nothing() {
    let hosting = Hosting::start_on(Site::default(), "read_only: true");
    let mut operator = hosting.log_in(OPERATOR);
    let page = operator.get(AMYS_PAGE);
    assert_has(&page.body, &["This store is read-only", "<fieldset class=\"inputs\" disabled>"]);
    assert_eq!(operator.submit(&page, "fields", &[("fullname", "Changed")]).status, 403);
    assert_eq!(hosting.get("/users/amy@example.org/fullname"), "Amy");
}

#[test]
fn a_file_that_people_edit_gets_the_changes_and_no_session() {
    let hosting = Hosting::start_on(Site::on("yaml:roster.yaml"), "");
    hosting.log_in(AMY);
    let before = hosting.site.read("roster.yaml");
    let mut amy = Pages::logged_in(hosting.port, AMY, PASSWORD);
    assert_eq!(amy.fill(AMYS_PAGE, "fields", &[("fullname", "Pond")]).status, 303);
    assert_eq!(hosting.site.read("roster.yaml"), before.replace(": Amy", ": Pond"));
    assert!(!before.contains("session") && !amy.get(AMYS_PAGE).body.contains(">History<"));
}

#[test]
fn an_operator_cannot_lock_themselves_out_by_a_slip() {
    let hosting = Hosting::start();
    let mut operator = hosting.log_in(OPERATOR);
    for (field, typed) in [("manages", ""), ("services", "imap")] {
        let refused = operator.fill("/users/root", "fields", &[(field, typed)]);
        assert_eq!(problem(&refused).0, field);
    }
    assert_eq!(operator.get("/status").status, 200);
}

#[test]
fn a_new_user_without_a_password_gets_a_link_even_if_there_is_a_warning() {
    let hosting = Hosting::start();
    let page = hosting.log_in(OPERATOR).fill("/new/users", "new", &[("name", "cat@example.com")]);
    assert_has(&page.body, &["There is no domain example.com", "/invitation/"]);
}

#[test]
fn likely_slips_are_refused_or_completed() {
    let hosting = Hosting::start();
    let mut admin = hosting.log_in(ADMIN);
    let dates = [("vacation/from", "2031-01-10"), ("vacation/until", "2031-01-05")];
    assert_eq!(
        problem(&admin.fill("/users/amy@example.org/mail", "fields", &dates)).0,
        "vacation/until"
    );
    assert_has(&problem(&admin.fill(AMYS_PAGE, "fields", &[("quota/bytes", "500")])).1, &["500M"]);
    assert_eq!(admin.fill(AMYS_PAGE, "fields", &[("quota/bytes", "500B")]).status, 303);
    assert_has(&admin.fill(AMYS_PAGE, "fields", &[("quota/bytes", "1T")]).body, &["is 100.0 GiB"]);
    let renamed = admin.fill(AMYS_PAGE, "rename", &[("to", "amelia")]);
    assert_eq!(renamed.header("location"), "/users/amelia@example.org");
    assert_has(&admin.get("/history?path=Amelia@example.org").body, &["/users/amelia@example.org"]);
}
