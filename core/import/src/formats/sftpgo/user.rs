//! Turns an SFTPGo user, with what their groups add, into a record.

use jiff::Timestamp;
use rosterd_password::{Hash, HashError};
use rosterd_plugin::{Error, Node, Result};

use super::{
    Groups, keep_all,
    settings::{Settings, texts},
};
use crate::{Item, draft::Draft, lines::Place, password::label, values};

/// Settings that disable a user if they are on, and what each is a rule on.
const RULES: [(&str, &str); 10] = [
    ("filters.denied_ip", "denied addresses"),
    ("filters.access_time", "login hours"),
    ("filters.totp_config.enabled", "a second factor"),
    ("filters.two_factor_protocols", "setting up a second factor"),
    ("filters.ftp_security", "using TLS"),
    ("filters.require_password_change", "changing the password first"),
    ("filters.password_expiration", "changing the password regularly"),
    ("filters.file_patterns", "file names"),
    ("filters.file_extensions", "file extensions"),
    ("filesystem.provider", "keeping files remote or encrypted"),
];
const LIMITS: [&str; 10] = [
    "max_sessions",
    "quota_files",
    "upload_bandwidth",
    "download_bandwidth",
    "upload_data_transfer",
    "download_data_transfer",
    "total_data_transfer",
    "filters.bandwidth_limits",
    "filters.data_transfer_limits",
    "filters.max_upload_file_size",
];
/// Fields that go whole to a conventional place.
const PLACED: [&str; 8] = [
    "status",
    "home_dir",
    "uid",
    "gid",
    "quota_size",
    "used_quota_size",
    "expiration_date",
    "public_keys",
];
const DAY_MS: i64 = 86_400_000;

pub fn read(place: Place, mut own: Settings, groups: &Groups) -> Result<Vec<Item>> {
    let (name, secret) = (own.take_text("username")?, own.take_text("password")?);
    let mut user = Draft::ftp_user(place, &name, "")?;
    let all = with_groups(&mut user, &own, groups)?;

    if all.get("filters.is_anonymous").is_some() {
        user.unusable_password(&secret, "is_anonymous let any password in");
    } else {
        password(&mut user, &secret);
    }
    user.text("ftp/home", &all.text("home_dir")?.replace("%username%", &name));
    user.text("uid", all.text("uid")?);
    user.text("gid", all.text("gid")?);
    user.quota("quota/bytes", all.number("quota_size")?);
    user.text("usage/ftp/bytes", all.text("used_quota_size")?);
    user.list("publickeys", all.list("public_keys")?.into_iter().map(str::trim));
    expiry(&mut user, &all)?;
    login_rules(&mut user, &all)?;
    rights(&mut user, &all)?;
    for limit in LIMITS.into_iter().filter(|limit| all.get(limit).is_some()) {
        user.unenforced_limit(limit);
    }
    if all.get("virtual_folders").is_some() {
        user.report("its virtual folders will not show in its home");
    }

    PLACED.into_iter().for_each(|field| own.remove(field));
    keep_all(&mut user, own.into());
    user.finish()
}

/// The settings that SFTPGo applies at a login.
fn with_groups(user: &mut Draft, own: &Settings, groups: &Groups) -> Result<Settings> {
    let mut memberships = Vec::new();
    if let Some(list) = own.get("groups") {
        for group in list.items().ok_or_else(|| Error::invalid("groups is not a list"))? {
            let text = |field| group.get([field]).and_then(Node::text);
            let name = text("name").ok_or_else(|| Error::invalid("a group of it has no name"))?;
            memberships.push((text("type").unwrap_or("2"), name));
        }
    }
    memberships.sort_by_key(|&(kind, _)| kind);
    user.list("groups", memberships.iter().map(|(_, name)| name));
    let mut all = own.clone();
    // Type 3 is membership alone.
    for (kind, name) in memberships.into_iter().filter(|&(kind, _)| kind != "3") {
        match groups.get(name) {
            Some(group) => all.join(group, kind == "1"),
            None => {
                user.disable(format_args!("the rules of its group {name:?} are not in the dump"))
            }
        }
    }
    Ok(all)
}

fn password(user: &mut Draft, text: &str) {
    let known = Hash::parse(text.as_bytes()).err() != Some(HashError::UnknownScheme);
    match label(text) {
        Some(("MD5", hex)) => user.labelled_password("PLAIN-MD5", hex),
        Some(("SHA256", hex)) => user.labelled_password("SHA256.HEX", hex),
        Some(("SHA512", hex)) => user.labelled_password("SHA512.HEX", hex),
        _ if text.starts_with('$') && known => user.password(text),
        _ => user.labelled_password("PLAIN", text),
    }
}

fn expiry(user: &mut Draft, all: &Settings) -> Result<()> {
    let milliseconds = match (all.number("expiration_date")?, all.number("expires_in")?) {
        (0, 0) => return Ok(()),
        (0, days) => all.number("created_at")?.saturating_add(days.saturating_mul(DAY_MS)),
        (date, _) => date,
    };
    let moment = Timestamp::from_millisecond(milliseconds)
        .map_err(|_| Error::invalid("it expires after the year 9999"))?;
    user.set("expires", values::time(moment));
    Ok(())
}

fn login_rules(user: &mut Draft, all: &Settings) -> Result<()> {
    if all.number("status")? != 1 || all.get("deleted_at").is_some() {
        user.disable("its status is not 1, or it is deleted");
    }
    let allowed = all.list("filters.allowed_ip")?;
    if !allowed.is_empty() {
        user.allow_only(allowed);
    }
    for (path, denied) in
        [("filters.denied_protocols", "FTP"), ("filters.denied_login_methods", "password")]
    {
        if all.list(path)?.iter().any(|item| item.eq_ignore_ascii_case(denied)) {
            user.disable(format_args!("{denied} logins are denied to it"));
        }
    }
    for (path, rule) in RULES.into_iter().filter(|(path, _)| all.get(path).is_some()) {
        user.unenforceable(format_args!("{rule} ({path})"));
    }
    Ok(())
}

/// rosterd has one set of rights for a whole home, so it grants what every folder does.
fn rights(user: &mut Draft, all: &Settings) -> Result<()> {
    let folders = all.get("permissions").unwrap_or(const { &Node::EMPTY }).children();
    let lists: Option<Vec<_>> = folders.values().map(texts).collect();
    let lists = lists.ok_or_else(|| Error::invalid("permissions must be lists of strings"))?;
    let grants = |list: &[&str], right: &str| {
        let has = |name: &str| list.iter().any(|item| item.eq_ignore_ascii_case(name));
        has("*") || has(right) || has(&format!("{right}_files")) && has(&format!("{right}_dirs"))
    };
    let everywhere = |right| folders.contains_key("/") && lists.iter().all(|it| grants(it, right));
    let needed = ["list", "download", "upload", "delete", "rename", "create_dirs"];
    user.rights(needed.map(everywhere));
    if needed.iter().any(|right| !everywhere(right) && lists.iter().any(|it| grants(it, right))) {
        user.report("its rights differ by folder, so it gets those that all folders share");
    }
    if everywhere("upload") && !everywhere("overwrite") {
        user.report("its right to upload now includes overwriting");
    }
    Ok(())
}
