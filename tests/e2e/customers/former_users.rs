//! A source that still names a user who has been deleted or renamed in the store.

use std::collections::BTreeSet;

use super::*;

const BOTH: &str = "users: {amy@x.org: {fullname: Amy}, bob@x.org: {fullname: Bob}}";
const ONLY_AMY: &str = "users: {amy@x.org: {fullname: Amy}}";

fn try_apply(site: &Site, users: &str, rest: &str) -> Ran {
    site.write("source.yaml", format!("{users}\n{rest}\n"));
    run(site, "apply source.yaml")
}

#[track_caller]
fn apply(site: &Site, users: &str, rest: &str) -> String {
    try_apply(site, users, rest).ok()
}

fn list(targets: &str) -> String {
    format!("aliases: {{list@x.org: {{to: [{targets}]}}}}")
}

/// The targets of `list@x.org`.
fn targets(site: &Site) -> String {
    ok(site, "alias list").trim_start_matches("list@x.org\t").into()
}

fn give_bobs_name_to_somebody_else(site: &Site) {
    ok(site, "user del bob@x.org");
    ok(site, "set /users/bob@x.org/fullname New");
}

#[test]
fn a_list_does_not_gain_the_new_user_even_if_the_source_has_no_user_of_that_name() {
    for users_later in [BOTH, ONLY_AMY] {
        let site = Site::default();
        apply(&site, BOTH, &list("amy@x.org, bob@x.org"));
        give_bobs_name_to_somebody_else(&site);
        for other in ["one@else.example", "two@else.example"] {
            let printed =
                apply(&site, users_later, &list(&format!("amy@x.org, bob@x.org, {other}")));
            assert_has(
                &printed,
                &["kept /aliases/list@x.org: the source names a user who was deleted"],
            );
            assert_eq!(targets(&site), format!("amy@x.org, {other}"));
        }
    }
}

#[test]
fn a_source_without_users_keeps_a_renamed_one_and_means_the_present_owner_by_a_new_entry() {
    let site = Site::default();
    add_user(&site, "bob@x.org");
    apply(&site, "", &list("bob+news@x.org"));
    ok(&site, "user rename bob@x.org rob@x.org");
    add_user(&site, "bob@x.org");
    apply(&site, "", &list("bob+news@x.org, zoe@else.example"));
    assert_eq!(targets(&site), "rob+news@x.org, zoe@else.example");
    apply(&site, "", &list("bob@x.org"));
    assert_eq!(targets(&site), "bob@x.org");
}

#[test]
fn a_list_does_not_reach_the_new_user_through_an_alias_domain() {
    let site = Site::default();
    let with_domains =
        |targets| format!("domains: {{x.org: , x.com: {{alias_of: x.org}}}}\n{}", list(targets));
    apply(&site, BOTH, &with_domains("amy@x.org, bob@x.com"));
    give_bobs_name_to_somebody_else(&site);
    apply(&site, BOTH, &with_domains("amy@x.com, bob@x.com"));
    assert_eq!(targets(&site), "amy@x.com");

    site.write("virtual", "other@x.org amy@x.com, bob@x.com\n");
    ok(&site, "import --format postfix-virtual virtual");
    assert_eq!(ok(&site, "get /aliases/other@x.org/to --json"), r#"["amy@x.com"]"#);

    // A user of the alias domain itself answers for that address.
    add_user(&site, "bob@x.com");
    apply(&site, BOTH, &with_domains("bob@x.com"));
    assert_eq!(ok(&site, "get /aliases/list@x.org/to --json"), r#"["bob@x.com"]"#);
    site.write("virtual", "third@x.org bob@x.com\n");
    ok(&site, "import --format postfix-virtual virtual");
    assert_eq!(ok(&site, "get /aliases/third@x.org/to --json"), r#"["bob@x.com"]"#);
}

#[test]
fn a_list_that_lost_its_last_target_comes_back_with_a_new_one() {
    let site = Site::default();
    apply(&site, BOTH, &list("amy@x.org"));
    ok(&site, "user del bob@x.org");
    apply(&site, BOTH, &list("bob@x.org"));
    assert_eq!(targets(&site), "");
    apply(&site, BOTH, &list("amy@x.org"));
    assert_eq!(targets(&site), "amy@x.org");
}

#[test]
fn a_new_user_who_is_on_a_list_does_not_become_its_sender() {
    let site = Site::default();
    apply(&site, BOTH, &list("amy@x.org, bob@x.org"));
    give_bobs_name_to_somebody_else(&site);
    ok(&site, "set /aliases/list@x.org/to/- bob@x.org");
    let with_senders = "{to: [amy@x.org, bob@x.org], senders: [amy@x.org, bob@x.org]}";
    apply(&site, BOTH, &format!("aliases: {{list@x.org: {with_senders}}}"));
    assert_eq!(ok(&site, "get /aliases/list@x.org/senders --json"), r#"["amy@x.org"]"#);
    assert_eq!(targets(&site), "amy@x.org, bob@x.org");
}

#[test]
fn the_rights_on_a_folder_follow_the_user_and_not_the_name() {
    let folder = |users: &str| {
        format!("files: {{/shared: {{rights: {{users: {{amy@x.org: [list], {users}}}}}}}}}")
    };
    let rights = |site: &Site| ok(site, "get /files/~1shared/rights/users --json");
    let deleted = Site::default();
    let renamed = Site::default();
    for site in [&deleted, &renamed] {
        apply(site, BOTH, &folder("bob@x.org: [list]"));
    }
    give_bobs_name_to_somebody_else(&deleted);
    ok(&renamed, "user rename bob@x.org rob@x.org");
    for site in [&deleted, &renamed] {
        apply(site, BOTH, &folder("bob@x.org: [download]"));
    }
    assert_eq!(rights(&deleted), r#"{"amy@x.org":["list"]}"#);
    assert_eq!(rights(&renamed), r#"{"amy@x.org":["list"],"rob@x.org":["download"]}"#);
    apply(&renamed, BOTH, &folder(""));
    assert_eq!(rights(&renamed), r#"{"amy@x.org":["list"]}"#);
}

#[test]
fn a_source_that_drops_a_user_and_their_forward_leaves_the_new_users_forward() {
    let site = Site::default();
    apply(&site, BOTH, "aliases: {bob@x.org: {to: [old@else.example]}}");
    give_bobs_name_to_somebody_else(&site);
    ok(&site, "alias add bob@x.org new@else.example");
    apply(&site, ONLY_AMY, "");
    assert_eq!(ok(&site, "alias list"), "bob@x.org\tnew@else.example");
}

#[test]
fn what_a_source_drops_of_a_renamed_user_is_reported() {
    let site = Site::default();
    apply(&site, BOTH, "aliases: {bob@x.org: {to: [old@else.example]}}");
    ok(&site, "user rename bob@x.org rob@x.org");
    assert_has(&apply(&site, BOTH, ""), &["kept /aliases/bob@x.org", "under their new name"]);
    let kept = "kept /users/rob@x.org: the source drops bob@x.org, who was renamed in the store";
    assert_has(&apply(&site, ONLY_AMY, ""), &[kept]);
    assert_eq!(apply(&site, ONLY_AMY, ""), "");
}

#[test]
fn a_rename_in_the_store_and_then_in_the_source_keeps_the_account() {
    let site = Site::default();
    apply(&site, BOTH, &list("bob@x.org"));
    add_user(&site, "bob@x.org");
    ok(&site, "user rename bob@x.org rob@x.org");
    let before = ok(&site, "export");
    assert_has(&ok(&site, "apply source.yaml --reset"), &["renamed to rob@x.org in the store"]);
    assert_eq!(apply(&site, &BOTH.replace("bob@", "rob@"), &list("rob@x.org")), "");
    assert_eq!(ok(&site, "export"), before);
}

#[test]
fn a_renamed_user_whom_the_source_drops_everywhere_loses_their_lists_and_rights() {
    let site = Site::default();
    let everywhere = |users: &str, rights: &str| {
        format!("{}\nfiles: {{/shared: {{rights: {{users: {{{rights}}}}}}}}}", list(users))
    };
    apply(&site, BOTH, &everywhere("amy@x.org, bob@x.org", "amy@x.org: [list], bob@x.org: [list]"));
    ok(&site, "user rename bob@x.org rob@x.org");
    apply(&site, ONLY_AMY, &everywhere("amy@x.org", "amy@x.org: [list]"));
    assert_eq!(targets(&site), "amy@x.org");
    assert_eq!(ok(&site, "ls /files/~1shared/rights/users"), "amy@x.org");
}

#[test]
fn a_user_whom_the_source_drops_loses_the_rights_that_it_still_gives() {
    let site = Site::default();
    let rights = "files: {/shared: {rights: {users: {amy@x.org: [list], bob@x.org: [list]}}}}";
    let rest = format!("domains: {{x.org: }}\n{rights}\n{}", list("bob@x.org"));
    apply(&site, BOTH, &rest);
    assert_has(&try_apply(&site, ONLY_AMY, &rest).err, &["/aliases/list@x.org still leads there"]);
    add_user(&site, "bob@x.org");
    assert_has(&apply(&site, ONLY_AMY, &rest), &["bob@x.org is left out"]);
    assert_eq!(ok(&site, "ls /files/~1shared/rights/users"), "amy@x.org");
}

#[test]
fn the_address_of_a_deleted_user_can_become_an_ordinary_alias() {
    let site = Site::default();
    apply(&site, BOTH, &list("amy@x.org, bob@x.org"));
    ok(&site, "user del bob@x.org");
    let with_alias = "aliases: {list@x.org: {to: [bob@x.org]}, bob@x.org: {to: [amy@x.org]}}";
    apply(&site, ONLY_AMY, with_alias);
    assert_eq!(ok(&site, "alias list"), "bob@x.org\tamy@x.org\nlist@x.org\tbob@x.org");
    ok(&site, "alias add bob@x.org zoe@else.example");
    apply(&site, ONLY_AMY, &list("amy@x.org"));
    assert_eq!(targets(&site), "amy@x.org");
}

#[test]
fn reset_gives_the_lists_of_a_source_without_users_to_the_new_user_of_a_name() {
    let site = Site::default();
    add_user(&site, "bob@x.org");
    apply(&site, "", &list("bob@x.org"));
    give_bobs_name_to_somebody_else(&site);
    assert_has(&ok(&site, "apply source.yaml"), &["--reset adds the name's new user"]);
    assert_eq!(targets(&site), "");
    ok(&site, "apply source.yaml --reset");
    assert_eq!(targets(&site), "bob@x.org");
}

#[test]
fn a_source_that_has_moved_still_reaches_the_second_user_whom_it_gave_a_name() {
    let site = Site::default();
    for users in [BOTH, ONLY_AMY, BOTH] {
        apply(&site, users, "");
    }
    site.write("moved.yaml", BOTH.replace("fullname: Bob", "disabled: true"));
    ok(&site, "apply moved.yaml");
    assert_eq!(ok(&site, "get /users/bob@x.org/disabled"), "true");
}

#[test]
fn a_dropped_domain_stays_until_it_has_no_users() {
    let site = Site::default();
    let users = "users: {amy@y.org: {fullname: Amy}}";
    let both = "domains: {x.org: , y.org: }";
    apply(&site, users, both);
    add_user(&site, "own@x.org");
    site.write("source.yaml", "domains: {z.org: }");
    let dry_run = ok(&site, "apply source.yaml --dry-run");
    assert_has(
        &dry_run,
        &["kept /domains/x.org: the source has dropped it, but it still has users"],
    );
    let applied = ok(&site, "apply source.yaml");
    assert_eq!(BTreeSet::from_iter(applied.lines()), BTreeSet::from_iter(dry_run.lines()));
    assert_eq!(ok(&site, "ls /domains"), "x.org\nz.org");
    ok(&site, "user del own@x.org");
    ok(&site, "apply source.yaml");
    assert_eq!(ok(&site, "ls /domains"), "z.org");
}

#[test]
fn the_first_user_of_a_name_who_gets_it_back_is_not_taken_for_the_second() {
    let site = Site::default();
    let second_bob =
        |password| format!("users: {{bob@x.org: {{password: '{{PLAIN}}{password}'}}}}");
    add_user(&site, "bob@x.org");
    ok(&site, "user rename bob@x.org rob@x.org");
    apply(&site, &second_bob("one"), "");
    ok(&site, "user del bob@x.org");
    ok(&site, "user rename rob@x.org bob@x.org");
    assert_has(&apply(&site, &second_bob("two"), ""), &["this is somebody else"]);
    assert_eq!(ok(&site, "get /users/bob@x.org/password"), "{PLAIN}x");
}

#[test]
fn a_store_that_is_restored_from_an_export_still_keeps_the_source_from_the_new_user() {
    let users = "users: {bob@x.org: {home: /srv/bob}}";
    let forward = "aliases: {bob@x.org: {to: [old@else.example]}}";
    let site = Site::default();
    apply(&site, users, forward);
    give_bobs_name_to_somebody_else(&site);
    let restored = Site::default();
    restored.run_with(&["import", "-"], ok(&site, "export")).ok();
    for _ in 0..2 {
        assert_has(&apply(&restored, users, forward), &["this is somebody else"]);
        assert_eq!(ok(&restored, "export"), ok(&site, "export"));
    }
}

#[test]
fn a_later_apply_does_not_give_a_second_user_the_mail_of_a_renamed_one() {
    let site = Site::default();
    let renamed = |name| format!("users: {{amy@x.org: , {name}: {{identity: bob@x.org}}}}");
    apply(&site, BOTH, "");
    apply(&site, &renamed("rob@x.org"), "");
    ok(&site, "user rename rob@x.org robert@x.org");
    try_apply(&site, &renamed("bobby@x.org"), "")
        .fails(2, &["is called robert@x.org in the store"]);
    assert_eq!(ok(&site, "user list"), "amy@x.org\nrobert@x.org");
}

#[test]
fn a_user_whom_a_source_keeps_out_of_a_folder_stays_out() {
    let denial = "files: {/pub: {rights: {users: {bob@x.org: [none]}, others: [list]}}}";
    let kept_out = |site: &Site| ok(site, "ls /files/~1pub/rights/users");

    let dropped_by_mistake = Site::default();
    for users in [BOTH, ONLY_AMY, BOTH] {
        apply(&dropped_by_mistake, users, denial);
    }
    assert_eq!(kept_out(&dropped_by_mistake), "bob@x.org");

    let second_user = Site::default();
    add_user(&second_user, "bob@x.org");
    give_bobs_name_to_somebody_else(&second_user);
    apply(&second_user, BOTH, denial);
    assert_eq!(kept_out(&second_user), "bob@x.org");

    let renamed = Site::default();
    apply(&renamed, BOTH, denial);
    ok(&renamed, "user rename bob@x.org rob@x.org");
    apply(&renamed, ONLY_AMY, "files: {/pub: {rights: {others: [list]}}}");
    assert_eq!(kept_out(&renamed), "rob@x.org");
}

#[test]
fn a_source_that_has_followed_a_rename_means_somebody_new_by_the_old_name() {
    let site = Site::default();
    apply(&site, BOTH, "");
    ok(&site, "user rename bob@x.org rob@x.org");
    let with_rob = BOTH.replace("amy@", "rob@");
    apply(&site, &with_rob, &list("bob@x.org"));
    assert_eq!(targets(&site), "");
    ok(&site, "apply source.yaml --reset");
    assert_eq!(targets(&site), "bob@x.org");
    assert_eq!(ok(&site, "user list"), "bob@x.org\nrob@x.org");
}

#[test]
fn reset_gives_a_list_an_address_back_that_has_no_user_any_more() {
    let site = Site::default();
    add_user(&site, "bob@x.org");
    apply(&site, "", &list("bob@x.org"));
    ok(&site, "user del bob@x.org");
    ok(&site, "apply source.yaml --reset");
    assert_eq!(targets(&site), "bob@x.org");
}

#[test]
fn a_source_can_give_a_names_earlier_mail_to_another_user_on_purpose() {
    let site = Site::default();
    for users in [BOTH, ONLY_AMY, BOTH] {
        apply(&site, users, "");
    }
    apply(
        &site,
        &BOTH.replace("amy@x.org: {fullname: Amy}", "old@x.org: {identity: bob@x.org}"),
        "",
    );
    assert_eq!(ok(&site, "get /users/old@x.org/identity"), "bob@x.org");
}
