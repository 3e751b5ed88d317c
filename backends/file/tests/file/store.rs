//! What a file store does with the file itself. The format makes no difference to these.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use rosterd_file::FileStore;
use rosterd_plaintext::Plaintext;
use rosterd_plugin::{
    Answer, Backend, ErrorKind, Result,
    backend::{Cursor, Edits, Open},
    limits,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use tempfile::TempDir;

use crate::{key, put};

type Store = FileStore<Plaintext>;

const TEXT: &str = "[users]\nann = 1\nbob = 2\ncy = 3\n";

fn soon() -> Instant {
    Instant::now() + Duration::from_secs(20)
}

fn open_with(path: &Path, signal: impl Fn() + Send + Sync + 'static) -> Answer<Store> {
    let (url, signal) = (format!("plaintext:{}", path.display()), Arc::new(signal));
    Store::open(&Open { url, folder: PathBuf::new(), create: false, signal }, soon())
}

fn open(path: &Path) -> Store {
    open_with(path, || ()).unwrap().found().unwrap()
}

fn file() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("users.conf");
    fs::write(&path, TEXT).unwrap();
    (folder, path)
}

fn set_ann(store: &Store, value: &str) -> Result<Cursor> {
    store.update(&[], &mut |_| put(key("/users/ann"), &value.into()), soon())
}

fn cursor(store: &Store) -> Cursor {
    store.changes(Cursor::default(), soon()).unwrap().cursor
}

fn changes(store: &Store, since: Cursor) -> Vec<(String, bool)> {
    let changes = store.changes(since, soon()).unwrap().changes.unwrap();
    changes.iter().map(|change| (change.key.name().into(), change.deleted)).collect()
}

#[test]
fn a_reload_reports_only_the_records_that_changed() {
    let (_folder, path) = file();
    let store = open(&path);
    let before = cursor(&store);
    fs::write(&path, "# new\n[users]\ncy = \"3\"\nbob = 20\ndi = 4\n").unwrap();
    let expected = [("ann".into(), true), ("bob".into(), false), ("di".into(), false)];
    assert_eq!(changes(&store, before), expected);
}

#[test]
fn a_save_signals_the_host() {
    let (_folder, path) = file();
    let (sender, signals) = mpsc::channel();
    let store = open_with(&path, move || _ = sender.send(())).unwrap().found().unwrap();
    assert_eq!(changes(&store, cursor(&store)), []);
    fs::write(&path, "[users]\nann = 2\n").unwrap();
    assert_eq!(signals.recv_timeout(Duration::from_secs(20)), Ok(()));
}

#[test]
fn a_write_keeps_mode_owner_attributes_and_symlink_and_leaves_no_other_file() {
    let (folder, path) = file();
    let link = folder.path().join("link");
    symlink("users.conf", &link).unwrap();
    fs::write(folder.path().join(".users.conf.rosterd-killed"), "").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    // Only root can give a file away, and not every file system has attributes.
    chown(&path, Some(12345), Some(54321)).ok();
    rustix::fs::setxattr(&path, "user.note", b"kept", rustix::fs::XattrFlags::empty()).ok();
    let access = || {
        let (metadata, mut note) = (path.metadata().unwrap(), [0u8; 4]);
        rustix::fs::getxattr(&path, "user.note", &mut note).ok();
        (metadata.mode(), metadata.uid(), metadata.gid(), note)
    };
    let before = access();
    set_ann(&open(&link), "9").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), TEXT.replace('1', "9"));
    assert_eq!(access(), before);
    assert!(link.is_symlink());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_write_does_not_give_the_file_its_folders_default_access_list() {
    let (folder, path) = file();
    // Version 2, then the owner, user 12345, the group, the mask and the others, who all may read.
    let mut list = 2u32.to_le_bytes().to_vec();
    for tag in [1u16, 2, 4, 16, 32] {
        list.extend([tag.to_le_bytes(), [6, 0], 12345u16.to_le_bytes(), [0, 0]].concat());
    }
    let flags = rustix::fs::XattrFlags::empty();
    // Not every file system has access lists.
    rustix::fs::setxattr(folder.path(), "system.posix_acl_default", &list, flags).ok();
    set_ann(&open(&path), "9").unwrap();
    assert!(rustix::fs::getxattr(&path, "system.posix_acl_access", &mut [0u8; 64]).is_err());
}

#[test]
fn a_save_by_hand_during_a_write_is_kept_and_the_write_is_made_on_top_of_it() {
    let in_place = |path: &Path, text: &str| fs::write(path, text).unwrap();
    let renamed = |path: &Path, text: &str| {
        fs::write(path.with_extension("new"), text).unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    };
    let backdated = |path: &Path, text: &str| {
        let modified = path.metadata().unwrap().modified().unwrap();
        let mut file = File::create(path).unwrap();
        file.write_all(text.as_bytes()).and_then(|()| file.set_modified(modified)).unwrap();
    };
    for save in [in_place, renamed, backdated] {
        let (_folder, path) = file();
        let mut by_hand = Some(TEXT.replace('2', "7"));
        let mut edit = |_| {
            by_hand.take().inspect(|text| save(&path, text));
            put(key("/users/ann"), &"9".into())
        };
        open(&path).update(&[], &mut edit, soon()).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "[users]\nann = 9\nbob = 7\ncy = 3\n");
    }
}

#[test]
fn changes_are_answered_while_a_write_holds_the_lock() {
    let (_folder, path) = file();
    let store = open(&path);
    let (before, mut seen) = (cursor(&store), Vec::new());
    let mut edit = |_| {
        fs::write(&path, TEXT.replace('2', "7")).unwrap();
        seen = std::thread::scope(|scope| scope.spawn(|| changes(&store, before)).join().unwrap());
        Edits::default()
    };
    store.update(&[], &mut edit, soon()).unwrap();
    assert_eq!(seen, [("bob".into(), false)]);
}

#[test]
fn a_file_that_is_open_for_writing_is_not_replaced_even_before_it_changes() {
    let (_folder, path) = file();
    let store = open(&path);
    let writer = File::options().append(true).open(&path).unwrap();
    let refusal = set_ann(&store, "9").unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unavailable);
    assert!(refusal.to_string().ends_with("open for writing"), "{refusal}");
    drop(writer);
    set_ann(&store, "9").unwrap();
}

#[test]
fn a_half_written_file_is_noticed_even_where_the_kernel_gives_no_lease() {
    // Without this capability, root is to another's file as any other reader is.
    let mut sets = capabilities(None).unwrap();
    sets.effective.remove(CapabilitySet::LEASE);
    set_capabilities(None, sets).unwrap();
    let (_folder, path) = file();
    chown(&path, Some(12345), None).ok();
    let store = open(&path);
    let before = cursor(&store);
    assert_eq!(changes(&store, before), []);

    let mut writer = File::create(&path).unwrap();
    writer.write_all(b"[users]\nann = 1\n").unwrap();
    assert_eq!(set_ann(&store, "9").unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(changes(&store, before), []);
    writer.write_all(b"bob = 7\ncy = 3\n").unwrap();
    drop(writer);
    set_ann(&store, "9").unwrap();
    assert_eq!(changes(&store, before), [("bob".into(), false), ("ann".into(), false)]);
}

#[test]
fn an_empty_file_removes_no_record_but_a_blank_line_removes_all() {
    let (_folder, path) = file();
    let store = open(&path);
    let before = cursor(&store);
    fs::write(&path, "").unwrap();
    assert_eq!(changes(&store, before), []);
    fs::write(&path, "\n").unwrap();
    assert_eq!(changes(&store, before).len(), 3);
}

#[test]
fn a_file_that_goes_missing_or_empty_under_one_instance_is_no_new_store_to_another() {
    let (folder, path) = file();
    let create = |path: &Path| {
        let (url, signal) = (format!("plaintext:{}", path.display()), Arc::new(|| ()));
        Store::open(&Open { url, folder: PathBuf::new(), create: true, signal }, soon())
    };
    let server = open(&path);
    fs::remove_file(&path).unwrap();
    assert_eq!(create(&path).err().unwrap().kind(), ErrorKind::Unavailable);
    assert!(!path.exists());
    fs::write(&path, "").unwrap();
    assert_eq!(create(&path).err().unwrap().kind(), ErrorKind::Unavailable);
    assert!(create(&folder.path().join("other.conf")).is_ok());
    drop(server);
    assert!(create(&path).is_ok());
}

#[test]
fn a_write_waits_for_a_save_that_moves_the_file_away() {
    let (_folder, path) = file();
    let (store, backup) = (open(&path), path.with_extension("bak"));
    let mut is_first = true;
    std::thread::scope(|scope| {
        let mut edit = |_| {
            if std::mem::take(&mut is_first) {
                fs::rename(&path, &backup).unwrap();
                scope.spawn(|| {
                    std::thread::sleep(Duration::from_millis(30));
                    fs::rename(&backup, &path).unwrap();
                });
            }
            put(key("/users/ann"), &"9".into())
        };
        store.update(&[], &mut edit, soon()).unwrap();
    });
    assert_eq!(fs::read_to_string(&path).unwrap(), TEXT.replace('1', "9"));
}

#[test]
fn a_save_signals_the_host_after_the_folder_was_replaced() {
    let top = TempDir::new().unwrap();
    let (folder, path) = (top.path().join("etc"), top.path().join("etc/users.conf"));
    let deploy = || fs::create_dir(&folder).and_then(|()| fs::write(&path, TEXT)).unwrap();
    deploy();
    let (sender, signals) = mpsc::channel();
    let store = open_with(&path, move || _ = sender.send(())).unwrap().found().unwrap();
    assert_eq!(changes(&store, cursor(&store)), []);
    fs::rename(&folder, top.path().join("old")).unwrap();
    deploy();
    assert_eq!(changes(&store, cursor(&store)), []);
    fs::write(&path, "[users]\nann = 2\n").unwrap();
    assert_eq!(signals.recv_timeout(Duration::from_secs(20)), Ok(()));
}

#[test]
fn a_read_only_file_refuses_even_an_empty_update() {
    let (_folder, path) = file();
    fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
    let refusal = open(&path).update(&[], &mut |_| Edits::default(), soon()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
}

#[test]
fn a_file_past_the_limit_or_not_in_utf8_is_refused_at_open() {
    let (_folder, path) = file();
    let refusal = || open_with(&path, || ()).err().unwrap().to_string();
    fs::write(&path, b"[users]\nann = Zo\xeb\n").unwrap();
    assert!(refusal().contains("users.conf:2:9: this is not UTF-8"), "{}", refusal());
    File::create(&path).unwrap().set_len(limits::FILE_STORE as u64 + 1).unwrap();
    assert!(refusal().contains("users.conf: over the limit of 64 MiB"), "{}", refusal());
}
