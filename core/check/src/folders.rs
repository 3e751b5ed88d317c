//! Slips in the name of a folder. After one, its rights would silently hold nowhere, or the users
//! who share it could not log in.

use rosterd_plugin::{
    Node,
    fields::{RESERVED_FILE_PREFIX, is_file_name},
};

const RIGHTS: &str = "rights";

/// What is wrong if `node`, which `names` lead to, gives rights to a record in `/files` that is named
/// for no folder.
pub fn in_rights(names: &[&str], node: &Node) -> Option<String> {
    let ["files", record, fields @ ..] = names else { return None };
    let is_folder = *record == "/"
        || record
            .strip_prefix('/')
            .is_some_and(|path| path.split('/').all(|name| !matches!(name, "" | "." | "..")));
    if is_folder || !(fields.contains(&RIGHTS) || has_rights(node)) {
        return None;
    }
    Some("a folder's record is its path below the root, with ~1 before each name: /files/~1shared~1pub".into())
}

fn has_rights(node: &Node) -> bool {
    node.children().iter().any(|(name, child)| name == RIGHTS || has_rights(child))
}

/// What is wrong if `node`, which `names` lead to, is a shared folder that no server could use.
pub fn in_shared_folder(names: &[&str], node: &Node) -> Option<String> {
    let ["users" | "groups", _, "ftp", "folders", name] = names else { return None };
    let path = node.text()?;
    if !is_file_name(name) {
        return Some(format!("a shared folder cannot be called {name:?}; give it one plain name"));
    }
    // What follows a `/./` is ignored. In an absolute path, the root's own names can be anything.
    let folder = path.split_once("/./").map_or(path, |(folder, _)| folder);
    let is_bad = |part: &str| !matches!(part, "" | ".") && !is_file_name(part);
    if !path.starts_with('/') && folder.split('/').any(is_bad) {
        return Some(format!(
            "a shared folder's path cannot have `..`, or a name that begins with {RESERVED_FILE_PREFIX}"
        ));
    }
    None
}
