//! Version 1 of the tables, frozen, and a plugin that is built against them. Never change a table
//! here: a host must load this plugin for ever.
#![allow(clippy::missing_safety_doc)]

pub mod accounts;
pub mod backend;
pub mod host;
mod memory;
mod plugin;
pub mod protocol;
pub mod service;

use std::ffi::c_void;

use abi_stable::{StableAbi, type_layout::TypeLayout};

pub use memory::{Bytes, Handle, Sink, Slice};

pub const VERSION: u32 = 1;

pub type Entry = unsafe extern "C" fn() -> *const Header;

#[repr(C)]
#[derive(StableAbi)]
pub struct Header {
    pub abi_version: u32,
    pub name: Bytes,
    pub extension: unsafe extern "C" fn(name: Bytes) -> Extension,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Extension {
    pub table: *const c_void,
    pub size: usize,
    pub layout: Option<&'static TypeLayout>,
}

pub trait Table: StableAbi + Sync + 'static {
    const NAME: &'static str;
}

impl Extension {
    pub const NONE: Self = Self { table: std::ptr::null(), size: 0, layout: None };

    pub fn offer<T: Table>(name: &[u8], table: &'static T) -> Option<Self> {
        (name == T::NAME.as_bytes()).then(|| Self {
            table: std::ptr::from_ref(table).cast(),
            size: size_of::<T>(),
            layout: Some(T::LAYOUT),
        })
    }
}

#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    pub const OK: Self = Self(0);
    pub const ABSENT: Self = Self(1);
    pub const INVALID: Self = Self(2);
    pub const UNAVAILABLE: Self = Self(3);
    pub const UNKNOWN: Self = Self(4);
    pub const RESYNC: Self = Self(5);
    pub const DENIED: Self = Self(6);
    pub const MISMATCH: Self = Self(7);
    pub const TOO_FEW: Self = Self(8);
}
