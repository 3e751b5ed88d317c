//! What stays when a file is replaced, what new files get, and what a failing disk may destroy.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::Path,
};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::*;

const ACL: &str = "system.posix_acl_access";

/// An ACL as the kernel stores it, by which the owner may read and write, and user 4242 may read.
fn acl() -> Vec<u8> {
    const NO_ID: u32 = u32::MAX;
    let entries: [(u16, u16, u32); 5] =
        [(1, 6, NO_ID), (2, 4, 4242), (4, 0, NO_ID), (16, 4, NO_ID), (32, 0, NO_ID)];
    let mut bytes = 2u32.to_le_bytes().to_vec();
    for (tag, permissions, id) in entries {
        bytes.extend(
            [&tag.to_le_bytes()[..], &permissions.to_le_bytes(), &id.to_le_bytes()].concat(),
        );
    }
    bytes
}

fn xattr(file: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    let length = getxattr(file, name, &mut value[..]).ok()?;
    Some(value[..length].to_vec())
}

fn set_mode(file: &Path, mode: u32) {
    fs::set_permissions(file, Permissions::from_mode(mode)).unwrap();
}

fn mode(file: &Path) -> u32 {
    file.metadata().unwrap().mode() & 0o7777
}

fn owner(file: &Path) -> (u32, u32) {
    let metadata = file.metadata().unwrap();
    (metadata.uid(), metadata.gid())
}

/// Only root can give a file away. For anyone else it keeps its owner, which is checked all the same.
fn give_away(file: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(file, Some(4000), Some(4001)).unwrap();
    }
}

/// Overwrites, appends to and resumes `file`, and calls `check` with its expected content each time.
fn write_in_every_way(client: &mut Ftp, check: impl Fn(&str)) {
    for (offset, verb, sent, content) in [
        (0, "STOR", "longer", "longer"),
        (0, "STOR", "new", "new"),
        (0, "APPE", "est", "newest"),
        (3, "STOR", "er one", "newer one"),
        (3, "STOR", "s", "news"),
    ] {
        client.expect(&format!("REST {offset}"), "350");
        assert_eq!(client.send(&format!("{verb} file"), sent.as_bytes()), "226");
        check(content);
    }
}

#[test]
fn mode_owner_acl_and_extended_attributes_stay() {
    let pair = Pair::with_faults(json!({"amy": {}}));
    let file = pair.site.write("root/amy/file", "old");
    give_away(&file);
    setxattr(&file, ACL, &acl(), XattrFlags::empty()).unwrap();
    setxattr(&file, "user.note", b"mine", XattrFlags::empty()).unwrap();
    let old_owner = owner(&file);
    let check = |content: &str| {
        assert_eq!(pair.site.read("root/amy/file"), content);
        assert_eq!((mode(&file), owner(&file)), (0o640, old_owner), "{content}");
        assert_eq!(xattr(&file, ACL), Some(acl()));
        assert_eq!(xattr(&file, "user.note").unwrap(), b"mine");
        assert_eq!(pair.on_disk("amy"), files(&[("file", content.len())]));
        assert_eq!(pair.sum("/users/amy/usage/**"), content.len().to_string());
    };
    write_in_every_way(&mut pair.login(0, "amy"), check);
    // The same holds for a server that may not change a file's owner.
    pair.site.write("fail-chown", "");
    write_in_every_way(&mut pair.login(1, "amy"), check);
}

#[test]
fn new_content_gains_no_access_and_no_privilege() {
    let pair = Pair::new(json!({"amy": {}}));
    let file = pair.site.write("root/amy/file", "old");
    let home = pair.site.path("root/amy");
    setxattr(&home, "system.posix_acl_default", &acl(), XattrFlags::empty()).unwrap();
    set_mode(&file, 0o6750);
    let mut amy = pair.login(0, "amy");
    write_in_every_way(&mut amy, |content| {
        assert_eq!((mode(&file), xattr(&file, ACL)), (0o750, None), "{content}");
        set_mode(&file, 0o6750);
    });

    let data = pair.half_upload(&mut amy, "file", 1000);
    assert_eq!(mode(&home.join(&pair.on_disk("amy")[0].0)), 0o600);
    assert_eq!(amy.end(data), "226");
    // A new file does get the folder's default ACL, which no umask changes.
    assert_eq!(amy.send("STOR new", b"x"), "226");
    assert_eq!(xattr(&home.join("new"), ACL), Some(acl()));
}

#[test]
fn a_file_with_no_write_bit_is_not_replaced() {
    let pair = Pair::new(json!({"amy": {}}));
    let file = pair.site.write("root/amy/file", "old");
    pair.site.write("root/amy/other", "x");
    let mut amy = pair.login(0, "amy");
    let data = pair.half_upload(&mut amy, "file", 1000);
    set_mode(&file, 0o444);
    assert_eq!(amy.end(data), "550");
    assert_eq!([amy.send("STOR file", b"new"), amy.send("APPE file", b"new")], ["550", "550"]);
    amy.expect("RNFR other", "350");
    amy.expect("RNTO file", "550");
    assert_eq!(pair.on_disk("amy"), files(&[("file", 3), ("other", 1)]));
}

#[test]
fn new_files_and_folders_get_the_listeners_umask_and_not_that_of_the_process() {
    for (setting, file_mode, folder_mode) in
        [("", 0o644, 0o755), ("umask: 007", 0o660, 0o770), ("umask: '027'", 0o640, 0o750)]
    {
        let pair = Pair::with_settings(json!({"amy": {}}), setting);
        let mut amy = pair.login(0, "amy");
        amy.expect("MKD folder", "257");
        let data = pair.half_upload(&mut amy, "file", 1000);
        assert_eq!(mode(&pair.site.path("root/amy").join(&pair.on_disk("amy")[0].0)), file_mode);
        assert_eq!(amy.end(data), "226");
        let modes = ["root", "root/amy", "root/amy/folder", "root/amy/file"]
            .map(|name| mode(&pair.site.path(name)));
        assert_eq!(modes, [folder_mode, folder_mode, folder_mode, file_mode], "{setting}");
    }
}

#[test]
fn no_change_succeeds_unless_its_folder_is_synced_and_the_usage_stays_right() {
    let pair = Pair::with_faults(json!({"amy": {}}));
    let mut amy = pair.login(0, "amy");
    amy.expect("MKD faulty", "257");
    pair.site.write("fail-sync-folder", "");
    assert_eq!(amy.send("STOR kept", b"kept"), "226");
    assert_eq!(amy.send("STOR faulty/a", b"new"), "451");
    amy.expect("MKD faulty/folder", "451");
    for (from, to) in [("faulty/a", "b"), ("b", "faulty/c"), ("faulty/folder", "faulty/moved")] {
        amy.expect(&format!("RNFR {from}"), "350");
        amy.expect(&format!("RNTO {to}"), "451");
    }
    amy.expect("RMD faulty/moved", "451");
    amy.expect("DELE faulty/c", "451");
    amy.expect("RMD faulty", "250");
    assert_settled(&pair, &[("kept", 4)]);
}

#[test]
fn a_failed_close_or_sync_fails_the_upload_and_leaves_the_old_file() {
    let pair = Pair::with_faults(json!({"amy": {"quota": {"bytes": MB}, "ratio": {"global": 1}}}));
    let mut amy = pair.login(0, "amy");
    assert_eq!(amy.send("STOR file", b"old"), "226");
    for (fault, offset, command, code) in [
        ("fail-close", 0, "APPE file", "452"),
        ("fail-sync", 0, "APPE file", "451"),
        ("fail-close", 1, "STOR file", "452"),
        ("fail-sync", 1, "STOR file", "451"),
        ("fail-close", 0, "STOR new", "452"),
        ("fail-close", 0, "STOR file", "452"),
        ("fail-sync", 0, "STOR file", "451"),
        ("fail-sync", 0, "STOR new", "451"),
    ] {
        let trigger = pair.site.write(fault, "");
        amy.expect(&format!("REST {offset}"), "350");
        assert_eq!(amy.send(command, b"new content"), code, "{fault}: {command} at {offset}");
        fs::remove_file(trigger).unwrap();
        assert_eq!(pair.site.read("root/amy/file"), "old");
        assert_settled(&pair, &[("file", 3)]);
        assert_eq!(pair.sum("/users/amy/credits/*"), "3");
    }
}
