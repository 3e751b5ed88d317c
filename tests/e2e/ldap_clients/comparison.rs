//! rosterd, having imported slapd's directory, answers random filters as slapd does.
//!
//! The filters leave out what rosterd allows beyond the standard schemas: parts of a path, and
//! another letter case in `memberUid`.

use std::collections::BTreeSet;

use fastrand::Rng;
use rosterd_tests::{Site, Slapd, run};

use super::directory::Directory;

const USERS: &str = "ou=users,dc=example,dc=org";
const GROUPS: &str = "ou=groups,dc=example,dc=org";
const GIVEN_NAMES: [&str; 5] = ["Amy", "Bob", "Zoë", "Mary Ann", "Émile"];
const SURNAMES: [&str; 5] = ["Ray", "Murray", "O'Neil", "(Ray)", "Star*"];
const SEEDS: [u64; 2] = [1, 2];
const FILTER_COUNT: usize = 400;

/// Each attribute and value that some entry has.
type Values = Vec<(&'static str, String)>;
type Lines = BTreeSet<String>;

fn entry(dn: &str, attributes: &Values) -> String {
    let mut lines: Vec<_> =
        attributes.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    lines.push("objectClass: extensibleObject\n".into());
    // slapadd needs the values of one attribute to stand together.
    lines.sort();
    format!("dn: {dn}\n{}\n", lines.concat())
}

fn random_user(random: &mut Rng, name: &str, number: u32) -> Values {
    let given_name = random.choice(GIVEN_NAMES).unwrap();
    let surname = random.choice(SURNAMES).unwrap();
    let mut user = vec![
        ("objectClass", "inetOrgPerson".into()),
        ("uid", name.into()),
        ("cn", format!("{given_name} {surname}")),
        ("givenName", given_name.into()),
        ("sn", surname.into()),
    ];
    if name.contains('@') {
        user.push(("mail", name.into()));
    } else if random.bool() {
        user.push(("mail", format!("post{number}@example.net")));
    }
    if random.bool() {
        user.push(("objectClass", "posixAccount".into()));
        user.push(("uidNumber", (980 + number).to_string()));
        user.push(("gidNumber", random.u32(98..102).to_string()));
        user.push(("homeDirectory", format!("/home/User{number}")));
        user.push(("loginShell", random.choice(["/bin/sh", "/bin/bash"]).unwrap().into()));
    }
    if random.bool() {
        user.push(("mailQuota", random.u32(1..2000).to_string()));
    }
    if random.u8(..5) == 0 {
        user.push(("nsAccountLock", "TRUE".into()));
    }
    user
}

/// Forty users and three groups in LDIF.
fn random_directory(random: &mut Rng) -> (String, Values) {
    let mut groups = ["staff", "night shift", "editors"].map(|name| {
        (name, vec![("objectClass", "groupOfNames".to_owned()), ("cn", name.to_owned())])
    });
    let mut ldif = String::new();
    let mut values = Values::new();
    for number in 0..40 {
        let pattern = random.choice(["user#", "user#@example.org", "a+b#@example.org", "a,b*#"]);
        let name = pattern.unwrap().replace('#', &number.to_string());
        let dn = format!("uid={},{USERS}", name.replace(',', "\\,").replace('+', "\\+"));
        let mut user = random_user(random, &name, number);
        for (group, attributes) in &mut groups {
            // In rosterd, a member with no gid of their own would inherit the group's.
            let may_join = *group != "staff" || user.iter().any(|(name, _)| *name == "gidNumber");
            if may_join && random.u8(..3) == 0 {
                user.push(("memberOf", format!("cn={group},{GROUPS}")));
                attributes.extend([("member", dn.clone()), ("memberUid", name.clone())]);
            }
        }
        ldif += &entry(&dn, &user);
        values.extend(user);
    }
    for (name, mut attributes) in groups {
        if name == "staff" {
            attributes.push(("gidNumber", "3000".into()));
        }
        ldif += &entry(&format!("cn={name},{GROUPS}"), &attributes);
        values.extend(attributes);
    }
    values.push(("noSuchAttribute", "1".into()));
    (ldif, values)
}

fn escaped(value: &str) -> String {
    value.replace('\\', "\\5c").replace('*', "\\2a").replace('(', "\\28").replace(')', "\\29")
}

/// A filter without its outer parentheses.
fn random_filter(random: &mut Rng, values: &Values, depth: u8) -> String {
    if depth == 0 || random.u8(..4) == 0 {
        return random_item(random, values);
    }
    let operator = random.choice(['&', '|', '!']).unwrap();
    let count = if operator == '!' { 1 } else { random.usize(1..4) };
    let parts: String =
        (0..count).map(|_| format!("({})", random_filter(random, values, depth - 1))).collect();
    format!("{operator}{parts}")
}

fn random_item(random: &mut Rng, values: &Values) -> String {
    let (attribute, value) = random.choice(values).unwrap();
    let is_text = ["uid", "cn", "sn", "givenName", "mail"].contains(attribute);
    let is_number = value.parse::<u32>().is_ok();
    match random.u8(..8) {
        0 => format!("{attribute}=*"),
        1 if *attribute != "memberUid" => {
            format!("{}={}", attribute.to_uppercase(), escaped(&value.to_uppercase()))
        }
        2 if is_text || is_number => format!("{attribute}={}7", escaped(value)),
        3 | 4 if is_number => format!("{attribute}{}{value}", random.choice([">=", "<="]).unwrap()),
        3..=5 if is_text => {
            let characters: Vec<char> = value.chars().collect();
            let (start, end) = characters.split_at(random.usize(1..characters.len()));
            let [start, end] = [start, end].map(|part| escaped(String::from_iter(part).trim()));
            let patterns = [
                format!("{start}*"),
                format!("*{end}"),
                format!("*{end}*"),
                format!("{start}*{end}"),
                format!("*{end}*{start}*"),
            ];
            format!("{attribute}={}", random.choice(patterns).unwrap())
        }
        _ => format!("{attribute}={}", escaped(value)),
    }
}

/// For each filter, the lines of the entries that it finds.
fn answers(site: &Site, login: &[&str], filters: &[String], wanted: &[&str]) -> Vec<Lines> {
    let mut search = site.program("ldapsearch", &["-x", "-L", "-o", "ldif-wrap=no", "-f", "-"]);
    search.args(login).args(["-b", Slapd::BASE, "(&(!(uid=reader))(%s))"]).args(wanted);
    let output = run(&mut search, (filters.join("\n") + "\n").as_bytes()).ok();
    let answers: Vec<_> = output.split("\n# filter: ").skip(1).map(entry_lines).collect();
    assert_eq!(answers.len(), filters.len(), "{output}");
    answers
}

/// Each line of a search's entries behind its DN. A DN may escape a character in two ways.
fn entry_lines(answer: &str) -> Lines {
    let answer = answer.replace("\\2C", "\\,").replace("\\2B", "\\+");
    let mut lines = Lines::new();
    let mut dn = "";
    for line in answer.lines().skip(1).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with("dn:") {
            dn = line;
        }
        assert!(lines.insert(format!("{dn} has {line}")), "{line} comes twice in {answer}");
    }
    lines
}

#[test]
#[ignore = "needs slapd"]
fn random_filters_find_the_same_entries_as_in_slapd() {
    for seed in SEEDS {
        let random = &mut Rng::with_seed(seed);
        let (ldif, values) = random_directory(random);
        let slapd = Slapd::start(&ldif);
        let rosterd = Directory::empty();
        rosterd.site.run_with(&["import", "--format", "ldif", "-"], slapd.slapcat()).ok();
        let compare = |filters: &[String], wanted: &[&str]| {
            let login = ["-H", &slapd.url(), "-D", Slapd::ADMIN, "-w", "secret"];
            let expected = answers(&slapd.site, &login, filters, wanted);
            let url = format!("ldap://{}", rosterd.address);
            let login = ["-H", &url, "-D", &format!("uid=reader,{USERS}"), "-w", "reader-password"];
            let found = answers(&rosterd.site, &login, filters, wanted);
            for (index, filter) in filters.iter().enumerate() {
                let extra = Vec::from_iter(found[index].difference(&expected[index]));
                let missing = Vec::from_iter(expected[index].difference(&found[index]));
                assert_eq!((extra, missing), (vec![], vec![]), "seed {seed}: ({filter})");
            }
            expected
        };

        let mut attributes: BTreeSet<_> = values.iter().map(|(name, _)| *name).collect();
        attributes.remove("objectClass");
        attributes.insert("entryUUID");
        compare(&["cn=*".into()], &Vec::from_iter(attributes));

        let filters: Vec<_> =
            (0..FILTER_COUNT).map(|_| random_filter(random, &values, 3)).collect();
        let different: BTreeSet<_> = compare(&filters, &["1.1"]).into_iter().collect();
        assert!(different.len() > FILTER_COUNT / 4, "the filters are too much alike");
    }
}
