//! The C API. `include/rosterd.h` documents each function and what it asks of its pointers.
#![allow(unsafe_code)]

mod ffi;

use std::{
    ffi::{OsStr, c_char, c_int},
    os::unix::ffi::OsStrExt,
    ptr::null_mut,
};

use ffi::{allocate, bytes, call, null, text};
use futures_executor::block_on;
use rosterd_accounts::Accounts;
use rosterd_host::{Config, Create, Entry, Plugins, unix_user};
use rosterd_plugin::{Error, Login, Path, Result, Step, Write, json};
use rosterd_store::{Actor, Store};

const BACKENDS: &[Entry] = &[
    rosterd_mysql::rosterd_plugin,
    rosterd_plaintext::rosterd_plugin,
    rosterd_postgres::rosterd_plugin,
    rosterd_sqlite::rosterd_plugin,
    rosterd_xml::rosterd_plugin,
    rosterd_yaml::rosterd_plugin,
];

struct Rosterd {
    store: Store,
    accounts: Accounts,
}

fn open(out: Option<&mut *mut Rosterd>, config: impl FnOnce() -> Result<Config>) -> c_int {
    let Some(out) = out else { return call(|| Err(null())) };
    *out = null_mut();
    call(|| {
        let config = config()?;
        ffi::detect_forks();
        // SAFETY: each entry of `BACKENDS` is the function that an export macro defines in a crate
        // that is linked into this library.
        let plugins = unsafe { Plugins::new(BACKENDS, Vec::new()) }.with_folders_of(&config);
        let store = rosterd_host::open_store(&config, &plugins, Create::Never)?;
        let store =
            store.with_actor(Actor::client(&format!("{} through the C library", unix_user())));
        store.follow()?;
        let accounts = Accounts::new(store.clone(), config.last_login())?;
        accounts.set_proxies(config.proxies());
        *out = Box::into_raw(Box::new(Rosterd { accounts, store }));
        Ok(true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rosterd_error() -> *const c_char {
    ffi::last_error()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_open(url: *const c_char, out: Option<&mut *mut Rosterd>) -> c_int {
    // SAFETY: `rosterd.h` has the C caller promise that `url` is null or ends in NUL, and is valid
    // until this call returns.
    open(out, || Ok(Config::for_store(unsafe { text(url) }?)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_open_config(
    file: *const c_char,
    out: Option<&mut *mut Rosterd>,
) -> c_int {
    open(out, || {
        if file.is_null() {
            return Config::find();
        }
        // SAFETY: `rosterd.h` has the C caller promise that `file` is null or ends in NUL, and is
        // valid until this call returns.
        Config::read(OsStr::from_bytes(unsafe { bytes(file) }?).as_ref())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_close(this: *mut Rosterd) {
    call(|| {
        if !this.is_null() {
            // SAFETY: `rosterd.h` has the C caller promise that `this` is the box that `open` made,
            // and that no other call uses it now or later.
            let this = unsafe { Box::from_raw(this) };
            this.accounts.close();
            // Whoever opens the store next makes up for an upkeep that fails.
            drop(block_on(this.store.finish_writing(false)));
            this.store.close();
        }
        Ok(true)
    });
}

/// Reads a value, or a subtree as JSON, into memory that the C caller frees.
///
/// # Safety
/// `path` must be null or end in NUL, and be valid until this returns.
unsafe fn get(
    this: Option<&Rosterd>,
    path: *const c_char,
    out: Option<&mut *mut c_char>,
    length: Option<&mut usize>,
    as_json: bool,
) -> c_int {
    let Some(out) = out else { return call(|| Err(null())) };
    *out = null_mut();
    call(|| {
        let store = &this.ok_or_else(null)?.store;
        // SAFETY: the caller promises that `path` is null or ends in NUL, and is valid until this
        // returns.
        let path = Path::parse(unsafe { bytes(path) }?)?;
        let mut copy = None;
        let mut copy_out = |value: &[u8]| copy = Some((allocate(value), value.len()));
        let answered_from_cache = !as_json && store.peek(&path, &mut copy_out).is_some();
        if !answered_from_cache && let Some(node) = block_on(store.get(&path))?.found() {
            if as_json {
                copy_out(json::to_string(&node).as_bytes());
            } else if let Some(value) = node.value() {
                copy_out(value);
            } else {
                return Err(Error::invalid(format!("{path} has fields: use rosterd_get_json")));
            }
        }
        let Some((copy, size)) = copy else { return Ok(false) };
        *out = copy?;
        if let Some(length) = length {
            *length = size;
        }
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_get(
    this: Option<&Rosterd>,
    path: *const c_char,
    out: Option<&mut *mut c_char>,
    length: Option<&mut usize>,
) -> c_int {
    // SAFETY: `rosterd.h` has the C caller promise that `path` is null or ends in NUL, and is valid
    // until this call returns.
    unsafe { get(this, path, out, length, false) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_get_json(
    this: Option<&Rosterd>,
    path: *const c_char,
    out: Option<&mut *mut c_char>,
    length: Option<&mut usize>,
) -> c_int {
    // SAFETY: `rosterd.h` has the C caller promise that `path` is null or ends in NUL, and is valid
    // until this call returns.
    unsafe { get(this, path, out, length, true) }
}

/// One step, and its number if it was done.
///
/// # Safety
/// `path` must be null or end in NUL, and be valid until this returns.
unsafe fn write(this: Option<&Rosterd>, path: *const c_char, step: Step) -> Result<Option<i64>> {
    // SAFETY: the caller promises that `path` is null or ends in NUL, and is valid until this
    // returns.
    let write = Write::new().typed(Path::parse(unsafe { bytes(path) }?)?, step);
    Ok(block_on(this.ok_or_else(null)?.store.write(write))?.number())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_set(
    this: Option<&Rosterd>,
    path: *const c_char,
    value: *const u8,
    length: usize,
) -> c_int {
    call(|| {
        let value = if length == 0 {
            Vec::new()
        } else if value.is_null() {
            return Err(null());
        } else {
            // SAFETY: `rosterd.h` has the C caller promise that `value` points to `length` bytes
            // until this call returns.
            unsafe { std::slice::from_raw_parts(value, length) }.to_vec()
        };
        // SAFETY: `rosterd.h` has the C caller promise that `path` is null or ends in NUL, and is
        // valid until this call returns.
        Ok(unsafe { write(this, path, Step::Set(value)) }?.is_some())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_del(this: Option<&Rosterd>, path: *const c_char) -> c_int {
    // SAFETY: `rosterd.h` has the C caller promise that `path` is null or ends in NUL, and is valid
    // until this call returns.
    call(|| Ok(unsafe { write(this, path, Step::Delete) }? == Some(1)))
}

/// Changes a counter, and puts its new value into `now`.
///
/// # Safety
/// `path` must be null or end in NUL, and be valid until this returns.
unsafe fn count(
    this: Option<&Rosterd>,
    path: *const c_char,
    step: Step,
    now: Option<&mut i64>,
) -> c_int {
    call(|| {
        // SAFETY: the caller promises that `path` is null or ends in NUL, and is valid until this
        // returns.
        let Some(number) = unsafe { write(this, path, step) }? else { return Ok(false) };
        if let Some(now) = now {
            *now = number;
        }
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_add(
    this: Option<&Rosterd>,
    path: *const c_char,
    delta: i64,
    now: Option<&mut i64>,
) -> c_int {
    // SAFETY: `rosterd.h` has the C caller promise that `path` is null or ends in NUL, and is valid
    // until this call returns.
    unsafe { count(this, path, Step::Add(delta), now) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_take(
    this: Option<&Rosterd>,
    path: *const c_char,
    amount: i64,
    now: Option<&mut i64>,
) -> c_int {
    // SAFETY: `rosterd.h` has the C caller promise that `path` is null or ends in NUL, and is valid
    // until this call returns.
    unsafe { count(this, path, Step::Take(amount), now) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_login(
    this: Option<&Rosterd>,
    user: *const c_char,
    password: *const c_char,
    service: *const c_char,
    remote: *const c_char,
) -> c_int {
    call(|| {
        let remote = if remote.is_null() {
            None
        } else {
            // SAFETY: `rosterd.h` has the C caller promise that `remote` is null or ends in NUL,
            // and is valid until this call returns.
            Some(unsafe { text(remote) }?.parse().map_err(Error::invalid)?)
        };
        // SAFETY: `rosterd.h` has the C caller promise that `user`, `password` and `service` are
        // null or end in NUL, and are valid until this call returns.
        let login = unsafe {
            Login {
                user: bytes(user)?,
                password: bytes(password)?,
                service: text(service)?,
                remote,
            }
        };
        Ok(block_on(this.ok_or_else(null)?.accounts.login(&login))?.is_some())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rosterd_path(names: *const *const c_char, count: usize) -> *mut c_char {
    let mut path = null_mut();
    call(|| {
        let names = (0..count).map(|index| {
            // SAFETY: `rosterd.h` has the C caller promise that `names` points to `count` strings
            // that end in NUL, all valid until this call returns.
            if names.is_null() { Err(null()) } else { unsafe { text(*names.add(index)) } }
        });
        path = allocate(Path::new(names.collect::<Result<Vec<_>>>()?)?.as_str().as_bytes())?;
        Ok(true)
    });
    path
}
