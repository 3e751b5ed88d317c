//! The plain digests, chosen at run time, and what is built straight on them.

use hmac::{EagerHash, Hmac, KeyInit, Mac};
use md4::Md4;
use md5::Md5;
use pbkdf2::pbkdf2_hmac;
use sha1::Sha1;
use sha2::{Sha256, Sha512, digest::Digest as Hasher};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Digest {
    Md4,
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

/// Calls a generic function with the type that a [`Digest`] stands for.
macro_rules! with_type {
    ($digest:expr, $function:ident $arguments:tt) => {
        match $digest {
            Digest::Md4 => $function::<Md4> $arguments,
            Digest::Md5 => $function::<Md5> $arguments,
            Digest::Sha1 => $function::<Sha1> $arguments,
            Digest::Sha256 => $function::<Sha256> $arguments,
            Digest::Sha512 => $function::<Sha512> $arguments,
        }
    };
}

impl Digest {
    /// The bytes that it gives.
    pub fn size(self) -> usize {
        fn size<D: Hasher>() -> usize {
            <D as Hasher>::output_size()
        }
        with_type!(self, size())
    }

    /// The digest of `parts`, one after another.
    pub fn of(self, parts: &[&[u8]]) -> Vec<u8> {
        fn of<D: Hasher>(parts: &[&[u8]]) -> Vec<u8> {
            parts.iter().fold(D::new(), D::chain_update).finalize().to_vec()
        }
        with_type!(self, of(parts))
    }

    pub fn hmac(self, key: &[u8], message: &[u8]) -> Option<Vec<u8>> {
        fn hmac<D: EagerHash>(key: &[u8], message: &[u8]) -> Option<Vec<u8>> {
            let mac = Hmac::<D>::new_from_slice(key).ok()?;
            Some(mac.chain_update(message).finalize().into_bytes().to_vec())
        }
        with_type!(self, hmac(key, message))
    }

    pub fn pbkdf2(self, password: &[u8], salt: &[u8], rounds: u32, length: usize) -> Vec<u8> {
        let mut key = vec![0; length];
        with_type!(self, pbkdf2_hmac(password, salt, rounds, &mut key));
        key
    }
}
