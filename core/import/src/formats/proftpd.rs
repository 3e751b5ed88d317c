//! ProFTPD's user and group files, told apart by their number of columns.

use std::collections::BTreeSet;

use rosterd_plugin::{Node, Result};

use crate::{
    Item, Role, Sink,
    draft::Draft,
    lines::{Lines, Place},
    values::{count, items},
};

const LAYOUT: &str =
    "expected name:hash:uid:gid:gecos:home:shell or group:*:gid:members, with numbers for ids";

/// A bad line is skipped, as ProFTPD skips it, but a file of nothing else is of another format.
pub fn read(mut lines: Lines, sink: Sink) -> Result<()> {
    let (mut first_bad, mut any_good) = (None, false);
    while let Some((place, text)) = lines.next_entry()? {
        let columns: Vec<_> = text.split(':').map(str::trim).collect();
        let numeric = |id| count("id", id).is_ok();
        let found = match columns[..] {
            [name, hash, uid, gid, gecos, home, shell] if numeric(uid) && numeric(gid) => {
                Draft::ftp_user(place, name, home).and_then(|mut user| {
                    user.crypt_password(hash, &[]);
                    user.owner(uid, gid);
                    user.text("fullname", gecos);
                    if shell.ends_with("/nologin") {
                        user.report("ProFTPD refuses its shell unless RequireValidShell is off; rosterd does not");
                    }
                    // It also marks the user as one whom a group file may speak of.
                    user.keep_even_empty("shell", shell.into());
                    user.finish()
                })
            }
            [name, password, gid, members] if numeric(gid) => {
                group(place, name, password, gid, members)
            }
            _ => {
                first_bad.get_or_insert(place);
                sink(place.skipped(LAYOUT))?;
                continue;
            }
        };
        any_good = true;
        place.deliver(found, sink)?;
    }
    first_bad.filter(|_| !any_good).map_or(Ok(()), |place| Err(place.error(LAYOUT)))
}

fn group(place: Place, name: &str, password: &str, gid: &str, members: &str) -> Result<Vec<Item>> {
    let mut group = Draft::new(place, "groups", name)?;
    group.text("gid", gid);
    if !matches!(password, "*" | "x" | "!") {
        group.keep("password", password);
    }
    group.keep("members", Node::list(items(members).map(Node::from)));
    let mut found = group.finish()?;
    for member in items(members).collect::<BTreeSet<_>>() {
        let mut user = Draft::user(place, member)?;
        user.list("groups", [name]);
        found.extend(user.finish_as(Role::Membership)?);
    }
    Ok(found)
}
