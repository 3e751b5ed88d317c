//! Watches the folders of a file, to tell the host of a change at once.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    event::ModifyKind,
};

use crate::disk::Stamp;

/// A watch on the folder of a path, and on that of the file which its symlinks lead to.
pub struct Watch {
    target: PathBuf,
    /// The folder of `target`, kept open so that no later one gets its inode number.
    folder: Option<File>,
    unclosed: Arc<AtomicBool>,
    _watcher: Option<RecommendedWatcher>,
}

impl Watch {
    /// Without notifications the host's polling still finds every change, so this cannot fail.
    pub fn new(path: &Path, target: PathBuf, signal: Arc<dyn Fn() + Send + Sync>) -> Self {
        let folder = target.parent().and_then(|folder| File::open(folder).ok());
        let unclosed = Arc::new(AtomicBool::new(false));
        let (file, flag) = (target.clone(), Arc::clone(&unclosed));
        let on_event = move |event: notify::Result<Event>| {
            let Ok(event) = event else { return };
            let writing = matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
            let ours = event.paths.contains(&file) || event.need_rescan();
            if ours {
                flag.store(writing, Ordering::SeqCst);
            }
            // Any symlink that is made or moved may be one on the way to the file.
            if !writing && (ours || event.paths.iter().any(|path| path.is_symlink())) {
                signal();
            }
        };
        let start = || {
            let kinds =
                (EventKindMask::CORE - EventKindMask::MODIFY_META) | EventKindMask::ACCESS_CLOSE;
            let config = Config::default().with_event_kinds(kinds);
            let mut watcher = RecommendedWatcher::new(on_event, config)?;
            for folder in [path, &target].into_iter().filter_map(Path::parent) {
                watcher.watch(&folder.canonicalize()?, RecursiveMode::NonRecursive)?;
            }
            notify::Result::Ok(watcher)
        };
        let watcher = start()
            .inspect_err(|error| log::warn!("{}: polling, not watching: {error}", path.display()));
        Self { target, folder, unclosed, _watcher: watcher.ok() }
    }

    /// Whether it watches `target`, in a folder that has not been replaced since.
    pub fn covers(&self, target: &Path) -> bool {
        let was = self.folder.as_ref().and_then(|folder| folder.metadata().ok());
        let now = target.parent().and_then(|folder| Stamp::at(folder).ok());
        self.target == target
            && was.zip(now).is_none_or(|(was, now)| Stamp::of(&was).same_file(now))
    }

    /// Whether the file was written to and has not been closed since.
    pub fn is_unclosed(&self) -> bool {
        self.unclosed.load(Ordering::SeqCst)
    }
}
