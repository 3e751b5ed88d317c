//! Where each of rosterd's own fields stands in a form, and what it is called there. Any other field
//! stands in the last section, under its name.

use super::Item;

/// The pages of a user that have fields.
#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Account,
    Mail,
    Files,
}

struct Section {
    title: &'static str,
    tab: Tab,
    /// Each field with its label.
    fields: &'static [(&'static str, &'static str)],
}

const SECTIONS: &[Section] = &[
    Section {
        title: "General",
        tab: Tab::Account,
        fields: &[
            ("fullname", "Full name"),
            ("to", "Goes to"),
            ("limits/users", "Most users"),
            ("limits/aliases", "Most aliases"),
            ("limits/bytes", "Total of all quotas"),
            ("quota/bytes", "Quota"),
        ],
    },
    Section {
        title: "Roles",
        tab: Tab::Account,
        fields: &[("manages", "Admin of these domains"), ("groups", "Groups")],
    },
    Section {
        title: "Logins",
        tab: Tab::Account,
        fields: &[
            ("expires", "Expires"),
            ("services", "Services"),
            ("allow_from", "Allowed addresses"),
        ],
    },
    Section {
        title: "Mail rules",
        tab: Tab::Account,
        fields: &[
            ("incoming", "Incoming mail"),
            ("senders", "Who else may send as it"),
            ("sends_as_self", "May send as their own address"),
            ("targets_may_send", "Its targets may send as it"),
            ("send_limit/hour", "Recipients an hour"),
            ("send_limit/day", "Recipients a day"),
            ("quota/messages", "Most messages"),
        ],
    },
    Section {
        title: "Delivery",
        tab: Tab::Account,
        fields: &[
            ("alias_of", "Alias of the domain"),
            ("relay", "Backup MX"),
            ("local", "Local domain"),
            ("transport", "Transport"),
            ("home", "Home folder"),
            ("mail_location", "Mail location"),
            ("userdb", "Further userdb fields"),
        ],
    },
    Section {
        title: "Unix and LDAP",
        tab: Tab::Account,
        fields: &[
            ("uid", "User id"),
            ("gid", "Group id"),
            ("shell", "Shell"),
            ("email", "Mail address"),
        ],
    },
    Section {
        title: "Out of office",
        tab: Tab::Mail,
        fields: &[
            ("vacation/subject", "Subject"),
            ("vacation/text", "Message"),
            ("vacation/from", "First day"),
            ("vacation/until", "Last day"),
        ],
    },
    Section { title: "SSH keys", tab: Tab::Files, fields: &[("publickeys", "SSH keys")] },
    Section {
        title: "Folders and rights",
        tab: Tab::Files,
        fields: &[
            ("ftp/home", "FTP home"),
            ("ftp/folders", "Shared folders"),
            ("rights", "Rights"),
        ],
    },
    Section {
        title: "Transfer limits and credits",
        tab: Tab::Files,
        fields: &[
            ("ftp/limits/sessions", "Most sessions"),
            ("ftp/limits/upload_rate", "Upload speed"),
            ("ftp/limits/download_rate", "Download speed"),
            ("ratio", "Ratios"),
            ("credits", "Credits"),
        ],
    },
];

/// What these fields' inputs say in place of the field's meaning, which their label has said already.
const HINTS: [(&str, &str); 8] = [
    ("fullname", ""),
    ("to", ""),
    ("limits/users", "Leave it empty for no limit."),
    ("limits/aliases", "Leave it empty for no limit."),
    (
        "quota/bytes",
        "The space for one user's mail, and as much again for their files. 0 is no limit.",
    ),
    ("vacation/subject", ""),
    ("vacation/text", ""),
    ("vacation/until", "Leave it empty, and the replies go on until you turn them off."),
];

pub fn hint(field: &str) -> Option<&'static str> {
    HINTS.into_iter().find(|(name, _)| *name == field).map(|(_, hint)| hint)
}

/// The label of one of rosterd's own fields.
pub fn label(field: &str) -> Option<&'static str> {
    let mut all = SECTIONS.iter().flat_map(|section| section.fields);
    all.find(|(name, _)| *name == field).map(|(_, label)| *label)
}

/// The sections on a tab, or on all tabs, each with its title and those of `items` that stand in it.
pub fn arrange<'a>(
    items: impl Iterator<Item = Item<'a>>,
    tab: Option<Tab>,
) -> Vec<(&'static str, Vec<Item<'a>>)> {
    let is_wanted = |own: Tab| tab.is_none_or(|tab| tab == own);
    let mut left = Vec::from_iter(items);
    let mut arranged = Vec::new();
    for section in SECTIONS {
        let mut own = Vec::new();
        for (name, _) in section.fields {
            own.extend(left.extract_if(.., |item| item.path() == *name));
        }
        if is_wanted(section.tab) {
            arranged.push((section.title, own));
        }
    }
    if is_wanted(Tab::Account) {
        arranged.push(("More fields", left));
    }
    arranged
}
