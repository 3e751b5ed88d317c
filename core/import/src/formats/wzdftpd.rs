//! The `users` file of wzdftpd's plaintext backend: blocks of `key=value` in sections.

use std::collections::{BTreeMap, HashMap};

use rosterd_plugin::{Error, Node, Result};

use crate::{
    Item, Sink,
    draft::Draft,
    lines::{Lines, Place},
    password::label,
    values::items,
};

/// The bit of each of [`RIGHTS`](crate::draft::RIGHTS).
const RIGHT_BITS: [u64; 6] = [0x1, 0x2, 0x4, 0x10, 0x20_0000, 0x2_0000];
const LIMITS: [&str; 5] =
    ["num_logins", "logins_per_ip", "max_idle_time", "max_ul_speed", "max_dl_speed"];

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Groups,
    Users,
    Hosts,
}

/// A user or a group, as written.
struct Block<'a> {
    place: Place<'a>,
    name: String,
    addresses: Vec<String>,
    groups: Vec<String>,
    fields: BTreeMap<String, String>,
}

/// The groups so far. A user may log in from their addresses too.
type Groups<'a> = HashMap<String, Block<'a>>;

pub fn read(mut lines: Lines, sink: Sink) -> Result<()> {
    let (mut section, mut open, mut groups) = (None, None::<Block>, Groups::new());
    while let Some((place, text)) = lines.next_line()? {
        let text = text.trim();
        if text.is_empty() || text.starts_with('[') {
            close(section, open.take(), &mut groups, sink)?;
            if !text.is_empty() {
                section = Some(section_named(text).map_err(|cause| place.error(cause))?);
            }
        } else if !text.starts_with('#') {
            match section {
                None => return Err(place.error("expected [GROUPS] or [USERS] before this")),
                Some(Section::Hosts) => {}
                Some(section) => directive(place, section, text, &mut open, sink)?,
            }
        }
    }
    close(section, open, &mut groups, sink)
}

fn section_named(header: &str) -> Result<Section> {
    match header.to_ascii_uppercase().as_str() {
        "[GROUPS]" => Ok(Section::Groups),
        "[USERS]" => Ok(Section::Users),
        "[HOSTS]" => Ok(Section::Hosts),
        _ => Err(Error::invalid("a section must be [GROUPS], [USERS] or [HOSTS]")),
    }
}

fn directive<'a>(
    place: Place<'a>,
    section: Section,
    text: &str,
    open: &mut Option<Block<'a>>,
    sink: Sink,
) -> Result<()> {
    let (key, rest) = text.split_at(text.find([' ', '\t', '=']).unwrap_or(text.len()));
    let (key, rest) = (key.to_ascii_lowercase(), rest.trim_start());
    let opener = if section == Section::Groups { "privgroup" } else { "name" };
    let value = match rest.strip_prefix('=') {
        Some(value) if !key.is_empty() => value.trim_start().to_owned(),
        None if key == "privgroup" => rest.to_owned(),
        _ => return sink(place.skipped("expected key=value")),
    };
    match open {
        _ if value.is_empty() => {}
        None if key == opener => {
            let (addresses, groups, fields) = Default::default();
            *open = Some(Block { place, name: value, addresses, groups, fields });
        }
        None => return sink(place.skipped(format_args!("a block must start with {opener}"))),
        Some(block) if key == opener => {
            let lost = std::mem::replace(&mut block.name, value);
            let reason = format!("no empty line ends {lost:?}, so {:?} overwrites it", block.name);
            sink(std::mem::replace(&mut block.place, place).skipped(reason))?;
        }
        Some(block) if key == "ip_allowed" => block.addresses.push(value),
        Some(block) if key == "groups" => block.groups.extend(items(&value).map(str::to_owned)),
        Some(block) => _ = block.fields.insert(key, value),
    }
    Ok(())
}

fn close<'a>(
    section: Option<Section>,
    block: Option<Block<'a>>,
    groups: &mut Groups<'a>,
    sink: Sink,
) -> Result<()> {
    let Some(block) = block else { return Ok(()) };
    if section == Some(Section::Users) {
        return block.place.deliver(user(&block, groups), sink);
    }
    block.place.deliver(group(&block), sink)?;
    groups.insert(block.name.clone(), block);
    Ok(())
}

fn group(block: &Block) -> Result<Vec<Item>> {
    let mut group = Draft::new(block.place, "groups", &block.name)?;
    block.copy_fields(&mut group, &[])?;
    group.finish()
}

fn user(block: &Block, groups: &Groups) -> Result<Vec<Item>> {
    let mut user = Draft::ftp_user(block.place, &block.name, block.field("home"))?;
    // wzdftpd never falls back on a group for these two, and rosterd would if they were unset.
    user.rights([false; 6]);
    user.set("ratio/global", 0);
    block.copy_fields(&mut user, &["home", "pass"])?;

    match block.field("pass") {
        "%" => user.no_password("pass=% let any password in"),
        pass if matches!(label(pass), Some(("pam" | "cert" | "kerberos", _))) => {
            user.keep("password", pass);
            user.unenforceable("logging in by PAM, Kerberos or a certificate");
        }
        pass => user.crypt_password(pass, &["SHA"]),
    }

    let mut joined = Vec::new();
    for name in &block.groups {
        match groups.get(name) {
            Some(group) => joined.push(group),
            None => user.report(format_args!("its group {name:?} is not defined above it")),
        }
    }
    user.list("groups", joined.iter().map(|group| &group.name));
    joined.insert(0, block);
    login_rules(&mut user, &joined);
    user.finish()
}

/// Applies what the user's own block and those of their groups say together.
fn login_rules(user: &mut Draft, blocks: &[&Block]) {
    let flags: String = blocks.iter().map(|block| block.field("flags")).collect();
    if flags.contains('D') {
        user.disable("it is deleted (flag D)");
    }
    if flags.contains(['k', 'K']) {
        user.unenforceable("using TLS (flag k or K)");
    }
    let patterns = blocks.iter().flat_map(|block| &block.addresses);
    let hosts: Vec<_> = patterns.map(|it| it.strip_prefix("*@").unwrap_or(it)).collect();
    if !hosts.contains(&"*") {
        user.allow_only(hosts.iter().map(|&host| wildcard_network(host).unwrap_or(host.into())));
    }
}

/// `192.0.2.*` and `10.*` as CIDR networks.
fn wildcard_network(pattern: &str) -> Option<String> {
    let fixed = pattern.trim_start_matches("::ffff:").strip_suffix(".*")?.trim_end_matches(".*");
    let mut octets: Vec<_> = fixed.split('.').filter(|_| fixed != "*").collect();
    let bits = 8 * octets.len();
    (bits < 32 && octets.iter().all(|octet| octet.parse::<u8>().is_ok())).then(|| {
        octets.resize(4, "0");
        format!("{}/{bits}", octets.join("."))
    })
}

impl Block<'_> {
    fn field(&self, key: &str) -> &str {
        self.fields.get(key).map_or("", String::as_str)
    }

    /// Copies the fields that mean the same for users and groups.
    fn copy_fields(&self, draft: &mut Draft, except: &[&str]) -> Result<()> {
        draft.keep("ip_allowed", Node::list(self.addresses.iter().map(|it| it.as_str().into())));
        for (key, value) in self.fields.iter().filter(|(key, _)| !except.contains(&key.as_str())) {
            let number = || {
                c_number(value).ok_or_else(|| {
                    Error::invalid(format!("the {key} of {:?} is not a number", self.name))
                })
            };
            match key.as_str() {
                "rights" => {
                    let bits = number()?;
                    draft.rights(RIGHT_BITS.map(|bit| bits & bit != 0));
                    draft.keep(key, value.as_str());
                }
                "ratio" => counter(draft, "ratio/global", number()?),
                "credits" => counter(draft, "credits/global", number()?),
                _ if LIMITS.contains(&key.as_str()) => draft.limit(key, value),
                _ => draft.keep(key, value.as_str()),
            }
        }
        Ok(())
    }
}

fn counter(draft: &mut Draft, path: &'static str, number: u64) {
    let fitted = i64::try_from(number).unwrap_or_else(|_| {
        draft.report(format_args!("{path} is cut from {number} to the most that a counter holds"));
        i64::MAX
    });
    draft.set(path, fitted);
}

fn c_number(text: &str) -> Option<u64> {
    let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok()
}
