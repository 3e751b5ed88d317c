//! Makes a user of a directory's entry.

use rosterd_check::parse_public_key;
use rosterd_plugin::{Result, is_one_word};

use super::{entry::Entry, locks};
use crate::{
    Item,
    builder::RecordBuilder,
    password::{label, names_its_scheme},
    values,
};

/// The entry's name as a user, if it is one. An address with no password is only a contact.
pub fn name(entry: &Entry) -> Option<String> {
    if entry.has_class(&["nsTombstone", "alias"]) {
        return None;
    }
    let attribute = if !entry.has("uid") && entry.has("userPassword") { "mail" } else { "uid" };
    entry.naming_value(attribute).or_else(|| entry.first(attribute).map(Into::into))
}

pub fn record(mut entry: Entry, name: &str, groups: &[String]) -> Result<Vec<Item>> {
    let mut user = RecordBuilder::user(entry.location, name)?;
    entry.remove_value("uid", name);
    if entry.first("uid").is_some() {
        user.report("its other values of uid are not names to log in with");
    }
    set_password(&mut entry, &mut user);
    locks::apply(&entry, &mut user);
    set_services(&mut entry, &mut user);
    set_mail(&mut entry, &mut user);
    set_public_keys(&mut entry, &mut user);
    user.set_list("groups", groups);

    let uid = entry.take_first("uidNumber").unwrap_or_default();
    let gid = entry.take_first("gidNumber").unwrap_or_default();
    user.set_owner(&uid, &gid);
    for (attribute, field) in
        [("cn", "fullname"), ("homeDirectory", "home"), ("loginShell", "shell")]
    {
        user.set_text(field, &entry.take_first(attribute).unwrap_or_default());
    }
    if entry.has("host") {
        user.report_unenforced_limit("host");
    }
    entry.keep_rest(&mut user);
    user.finish()
}

fn set_password(entry: &mut Entry, user: &mut RecordBuilder) {
    let passwords = entry.take("userPassword");
    let Some(stored) = passwords.first() else {
        user.no_password("there is none in the file");
        return;
    };
    if passwords.len() > 1 {
        user.report("only the first of its passwords is imported");
    }
    let unlocked = without_lock(stored);
    if unlocked != *stored {
        user.disable("its password is locked");
        // With the hash in place, enabling the user is all that it takes to unlock them.
        if names_its_scheme(&unlocked) {
            user.password(&unlocked);
        } else {
            user.keep("password", stored.as_str());
        }
    } else if names_its_scheme(stored) {
        user.password(stored);
    } else if stored == "x" {
        user.no_password("it has only the placeholder x");
    } else {
        user.labelled_password("PLAIN", stored);
    }
}

/// Tools put their `!` either before the scheme or after it.
fn without_lock(stored: &str) -> String {
    let stored = stored.trim_start_matches('!');
    match label(stored) {
        Some((scheme, hash)) => format!("{{{scheme}}}{}", hash.trim_start_matches('!')),
        None => stored.into(),
    }
}

/// `authorizedService` never kept anyone from binding, so the service `ldap` is added to it.
fn set_services(entry: &mut Entry, user: &mut RecordBuilder) {
    let mut services = entry.take("authorizedService");
    if services.iter().any(|service| service.starts_with('!')) {
        user.disable_for_rule("denied services");
        user.keep("authorizedservice", services.join(" "));
    } else if !services.is_empty() && !services.iter().any(|service| service == "*") {
        services.push("ldap".into());
        user.set_list("services", services);
    }
}

fn set_mail(entry: &mut Entry, user: &mut RecordBuilder) {
    let address = entry.first("mail").filter(|mail| mail.contains('@') && is_one_word(mail));
    if let Some(address) = address.map(str::to_owned) {
        entry.remove_value("mail", &address);
        if address.to_lowercase() != user.name().to_lowercase() {
            user.set_text("email", &address);
        }
    }
    for attribute in ["mail", "mailLocalAddress", "mailAlternateAddress"] {
        for address in entry.values(attribute) {
            user.report(format_args!("no alias is made for its {attribute} {address:?}"));
        }
    }
    match entry.first("mailQuota").map(|quota| values::size("mailQuota", quota, 1)) {
        Some(Ok(bytes)) => {
            entry.take("mailQuota");
            user.set_quota("quota/bytes", bytes);
        }
        Some(Err(_)) => user.report_unenforced_limit("mailQuota"),
        None => {}
    }
}

fn set_public_keys(entry: &mut Entry, user: &mut RecordBuilder) {
    let mut keys = Vec::new();
    for key in entry.take("sshPublicKey") {
        match parse_public_key(&key) {
            Ok(_) => keys.push(key.trim().to_owned()),
            Err(error) => user.report(format_args!("an sshPublicKey is left out: {error}")),
        }
    }
    user.set_list("publickeys", keys);
}
