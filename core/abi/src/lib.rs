//! The frozen tables through which rosterd and its plugins call each other.
//!
//! A released table never changes: new ability is a new extension with a new name. Plugin authors
//! use `rosterd-plugin`, which hides all of this.
//!
//! Memory passed to a call belongs to the caller and is valid until the call, or the future that it
//! returns, ends. Results come back through a [`Sink`], which copies them. No call unwinds.
#![allow(unsafe_code)]

pub mod accounts;
pub mod admin;
pub mod backend;
pub mod credentials;
pub mod database;
pub mod events;
pub mod fields;
pub mod host;
pub mod index;
mod memory;
pub mod protocol;
pub mod records;
pub mod service;
pub mod sync;
pub mod task;
pub mod text_file;
pub mod user_names;
pub mod users;

use std::ffi::c_void;

use abi_stable::{StableAbi, type_layout::TypeLayout};

pub use memory::{Bytes, Handle, Sink, Slice};

/// The version of [`Header`] and [`Extension`].
pub const VERSION: u32 = 1;

/// What a plugin's one symbol, `rosterd_plugin_<name>`, is.
pub type Entry = unsafe extern "C" fn() -> *const Header;

/// A plugin's description of itself. It lives as long as the library.
#[repr(C)]
#[derive(StableAbi)]
pub struct Header {
    /// Always first, so that any host can read it: [`VERSION`].
    pub abi_version: u32,
    /// The plugin's name. A backend serves the URL scheme of that name.
    pub name: Bytes,
    /// Finds an extension by name.
    pub extension: unsafe extern "C" fn(name: Bytes) -> Extension,
}

/// A table of calls, with what the other side needs to check it.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Extension {
    /// The table, which lives as long as the library; null if there is no such extension.
    pub table: *const c_void,
    /// The table's size in bytes.
    pub size: usize,
    /// The table's layout; null in a plugin that is not written in Rust.
    pub layout: Option<&'static TypeLayout>,
}

/// A table of calls that is looked up by name.
pub trait Table: StableAbi + Sync + 'static {
    /// The name of the extension, such as `backend/1`.
    const NAME: &'static str;
}

impl Extension {
    /// The answer for a name that is not known.
    pub const NONE: Self = Self { table: std::ptr::null(), size: 0, layout: None };

    /// Offers `table` if it is the one that `name` asks for.
    pub fn offer<T: Table>(name: &[u8], table: &'static T) -> Option<Self> {
        if name != T::NAME.as_bytes() {
            return None;
        }
        Some(Self {
            table: std::ptr::from_ref(table).cast(),
            size: size_of::<T>(),
            layout: Some(T::LAYOUT),
        })
    }
}

/// How a call ended. A value that the reader does not know counts as [`Status::UNAVAILABLE`].
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    /// Done, or found.
    pub const OK: Self = Self(0);
    /// There is no such path or, from `open`, no such store.
    pub const ABSENT: Self = Self(1);
    /// The request is wrong, and repeating it will not help. Nothing was written.
    pub const INVALID: Self = Self(2);
    /// Try later. Nothing was written.
    pub const UNAVAILABLE: Self = Self(3);
    /// The write may or may not have been committed.
    pub const UNKNOWN: Self = Self(4);
    /// The changes since that cursor cannot be listed: anything may have changed.
    pub const RESYNC: Self = Self(5);
    /// The caller may not do this. Nothing was written.
    pub const DENIED: Self = Self(6);
    /// A write's condition did not hold.
    pub const MISMATCH: Self = Self(7);
    /// A counter is too low to take from.
    pub const TOO_FEW: Self = Self(8);
}
