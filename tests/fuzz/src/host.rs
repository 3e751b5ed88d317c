//! The real host on a store in memory, but with logins that cost no hash and are never throttled.
#![allow(unsafe_code)]

use std::{
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use async_ffi::FfiFuture;
use rosterd_abi::{
    Bytes, Extension, Handle, Status, Table,
    accounts::{Accounts1, Login},
    host::{Host, Reply},
};
use rosterd_accounts::{Accounts, LastLogin};
use rosterd_conformance::Memory;
use rosterd_host::abi::FeatureHost;
use rosterd_plugin::fields::Schema;
use rosterd_plugin::{
    Backend, Key,
    backend::{Edits, Record},
    export::convert,
};
use rosterd_store::{Access, MountOptions, Opened, Store};

/// What every `password` field holds. No listener may see it.
pub const HIDDEN: &str = "kept-from-every-listener";

const RECORDS: [(&str, &str, &str); 9] = [
    ("aliases", "@example.org", r#"{"to":["amy@example.org","@example.net"]}"#),
    ("aliases", "root", r#"{"to":["amy"]}"#),
    ("domains", "example.org", r#"{"local":"true","transport":"lmtp:mail"}"#),
    ("groups", "staff", r#"{"gid":"50","quota":{"bytes":"1000"}}"#),
    ("notes", "a", r#"{"count":"5","list":["x",{"password":"HIDDEN"}],"raw":{"":"/w=="}}"#),
    ("notes", "b", r#""9223372036854775807""#),
    ("users", "amy", r#"{"groups":["staff"],"password":"HIDDEN","uid":"1000"}"#),
    ("users", "amy@example.org", r#"{"usage":{"mail":{"bytes":"7"}},"password":"HIDDEN"}"#),
    (
        "users",
        "bob@example.org",
        r#"{"quota":{"bytes":"9"},"send_limit":{"day":"2"},"vacation":{"text":"\"a\"\n\tb"}}"#,
    ),
];

static MEMORY: LazyLock<Memory> = LazyLock::new(Memory::default);

static FIRST_STATE: LazyLock<Memory> = LazyLock::new(|| {
    let puts = RECORDS.map(|(collection, name, json)| Record {
        key: Key::new(collection, name).unwrap(),
        json: json.replace("HIDDEN", HIDDEN),
    });
    let (memory, edits) = (Memory::default(), Edits { deletes: Vec::new(), puts: puts.into() });
    memory.update(&[], &mut |_| edits.clone(), Instant::now()).unwrap();
    memory
});

static REAL: LazyLock<FeatureHost> = LazyLock::new(|| {
    count_panics();
    let connect = |_, _| Ok(Opened { backend: Arc::new(MEMORY.clone()), rewrites_store: false });
    let mount = MountOptions::new("memory".into(), Box::new(connect));
    let store = Store::new(
        vec![MountOptions { cache_ttl: Duration::ZERO, ..mount }],
        Schema::built_in().clone(),
        None,
    )
    .unwrap();
    let accounts = Accounts::new(store.clone(), LastLogin::Never).unwrap();
    let store = store.with_access(Access::of_listener(false, false));
    FeatureHost::new(store, accounts)
});

static PANICS: AtomicUsize = AtomicUsize::new(0);

/// Begins to count panics, unless it has begun.
pub fn count_panics() {
    static BEGUN: Once = Once::new();
    BEGUN.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.fetch_add(1, Ordering::Relaxed);
            report(panic);
        }));
    });
}

/// The panics so far, on any thread, caught or not.
pub fn panics() -> usize {
    PANICS.load(Ordering::Relaxed)
}

/// The host with its store in the first state, for as long as the guard is held.
pub fn fresh() -> (Host, MutexGuard<'static, ()>) {
    static IN_USE: Mutex<()> = Mutex::new(());
    let lock = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    MEMORY.copy_from(&FIRST_STATE);
    (Host { extension, ..REAL.raw() }, lock)
}

unsafe extern "C" fn extension(name: Bytes) -> Extension {
    static ACCOUNTS: LazyLock<Accounts1> = LazyLock::new(|| {
        // SAFETY: the real host answers this name with a pointer to its static `Accounts1`.
        let real: &Accounts1 =
            unsafe { &*(REAL.raw().extension)(Bytes::text(Accounts1::NAME)).table.cast() };
        Accounts1 { login, change_password, hash, ..*real }
    });
    // SAFETY: the plugin keeps the bytes of `name` valid until this call returns.
    unsafe {
        Extension::offer(name.read(), &*ACCOUNTS).unwrap_or_else(|| (REAL.raw().extension)(name))
    }
}

fn reply(status: Status, text: &str) -> FfiFuture<Reply> {
    FfiFuture::new(std::future::ready(Reply { text: text.into(), ..convert::status_reply(status) }))
}

/// Any name logs in with `secret`, and is told to try again with `later`.
unsafe extern "C" fn login(_: Handle, login: Login) -> FfiFuture<Reply> {
    // SAFETY: the plugin keeps the bytes in `login` valid until this call returns.
    let (user, password) = unsafe { (login.user.read_text(), login.password.read()) };
    match (Key::new("users", &user), password) {
        (Ok(key), b"secret") => reply(Status::OK, key.name()),
        (_, b"later") => reply(Status::UNAVAILABLE, "throttled"),
        _ => reply(Status::MISMATCH, ""),
    }
}

unsafe extern "C" fn change_password(host: Handle, old: Login, _: Bytes) -> FfiFuture<Reply> {
    // SAFETY: the plugin keeps the bytes in `old` valid until this call returns.
    unsafe { login(host, old) }
}

extern "C" fn hash(_: Handle, _: Bytes) -> FfiFuture<Reply> {
    reply(Status::OK, "{PLAIN}new")
}
