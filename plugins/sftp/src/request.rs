//! Reading requests, as draft-ietf-secsh-filexfer-02 and OpenSSH's `PROTOCOL` describe them.

use std::time::{Duration, SystemTime};

use rosterd_file_area::{NewAttributes, open_file::OpenOptions, rename::Existing};

/// The longest packet, and the most data in one. They are the same as in OpenSSH.
pub const MAX_PACKET: usize = 256 << 10;
pub(crate) const MAX_DATA: usize = MAX_PACKET - 1024;

/// The extensions that are offered, each with its version.
pub(crate) const EXTENSIONS: [(&str, &str); 6] = [
    ("posix-rename@openssh.com", "1"),
    ("statvfs@openssh.com", "2"),
    ("fstatvfs@openssh.com", "2"),
    ("fsync@openssh.com", "1"),
    ("limits@openssh.com", "1"),
    ("expand-path@openssh.com", "1"),
];

/// The flags that say which attributes follow.
pub(crate) const HAS_SIZE: u32 = 1;
const HAS_OWNER: u32 = 2;
pub(crate) const HAS_MODE: u32 = 4;
pub(crate) const HAS_TIMES: u32 = 8;
const HAS_EXTENSIONS: u32 = 1 << 31;

/// What is at the start of the input.
pub enum Frame<'a> {
    /// A packet without its length, and the input after it.
    Packet(&'a [u8], &'a [u8]),
    /// The start of a packet.
    Incomplete,
    /// A packet that is longer than [`MAX_PACKET`].
    TooLong,
}

/// Finds the packet at the start of `input`.
pub fn frame(input: &[u8]) -> Frame<'_> {
    let Some((length, rest)) = input.split_first_chunk() else { return Frame::Incomplete };
    let length = u32::from_be_bytes(*length) as usize;
    if length > MAX_PACKET {
        return Frame::TooLong;
    }
    match rest.split_at_checked(length) {
        Some((packet, after)) => Frame::Packet(packet, after),
        None => Frame::Incomplete,
    }
}

/// The attributes in a request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attributes {
    /// The size to give the file.
    pub size: Option<u64>,
    /// The mode and the times.
    pub new: NewAttributes,
    /// Whether it names an owner and nothing else, as `chown` and `chgrp` do.
    pub is_only_owner: bool,
}

/// What a client asks for. Paths and handles are bytes.
#[derive(Debug, PartialEq)]
#[expect(missing_docs, reason = "each is a request of the protocol")]
pub enum Request<'a> {
    Init,
    Open {
        path: &'a [u8],
        options: OpenOptions,
        attributes: Attributes,
    },
    Close {
        handle: &'a [u8],
    },
    Read {
        handle: &'a [u8],
        offset: u64,
        length: u32,
    },
    Write {
        handle: &'a [u8],
        offset: u64,
        data: &'a [u8],
    },
    Stat {
        path: &'a [u8],
    },
    StatLink {
        path: &'a [u8],
    },
    StatHandle {
        handle: &'a [u8],
    },
    SetStat {
        path: &'a [u8],
        attributes: Attributes,
    },
    SetStatHandle {
        handle: &'a [u8],
        attributes: Attributes,
    },
    OpenFolder {
        path: &'a [u8],
    },
    ReadFolder {
        handle: &'a [u8],
    },
    Remove {
        path: &'a [u8],
    },
    MakeFolder {
        path: &'a [u8],
        attributes: Attributes,
    },
    RemoveFolder {
        path: &'a [u8],
    },
    RealPath {
        path: &'a [u8],
    },
    Rename {
        from: &'a [u8],
        to: &'a [u8],
        existing: Existing,
    },
    ReadLink {
        path: &'a [u8],
    },
    MakeLink,
    Space,
    Sync {
        handle: &'a [u8],
    },
    Limits,
    Unsupported,
    /// It is cut short.
    Malformed,
}

/// Reads a packet, and gives its id too. It returns none if the packet does not even have that.
pub fn parse(packet: &[u8]) -> Option<(u32, Request<'_>)> {
    let (&kind, rest) = packet.split_first()?;
    let mut reader = Reader(rest);
    // In the first packet this is the client's version.
    let id = reader.number()?;
    Some((id, reader.request(kind).unwrap_or(Request::Malformed)))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    fn number(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    fn long_number(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    fn time(&mut self) -> Option<SystemTime> {
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(self.number()?.into()))
    }

    fn attributes(&mut self) -> Option<Attributes> {
        let flags = self.number()?;
        let mut attributes =
            Attributes { is_only_owner: flags == HAS_OWNER, ..Attributes::default() };
        if flags & HAS_SIZE != 0 {
            attributes.size = Some(self.long_number()?);
        }
        if flags & HAS_OWNER != 0 {
            // Clients pass on the ids of their own machine, which mean nothing here.
            let _user_and_group = self.long_number()?;
        }
        if flags & HAS_MODE != 0 {
            attributes.new.mode = Some(self.number()?);
        }
        if flags & HAS_TIMES != 0 {
            attributes.new.accessed = Some(self.time()?);
            attributes.new.modified = Some(self.time()?);
        }
        if flags & HAS_EXTENSIONS != 0 {
            for _ in 0..self.number()? {
                let _name_and_value = (self.string()?, self.string()?);
            }
        }
        Some(attributes)
    }

    fn open_options(&mut self) -> Option<OpenOptions> {
        let flags = self.number()?;
        let has = |bit: u32| flags & bit != 0;
        Some(OpenOptions {
            read: has(0x01),
            write: has(0x02),
            append: has(0x04),
            create: has(0x08),
            truncate: has(0x10),
            exclusive: has(0x20),
        })
    }

    fn rename(&mut self, existing: Existing) -> Option<Request<'a>> {
        Some(Request::Rename { from: self.string()?, to: self.string()?, existing })
    }

    fn request(&mut self, kind: u8) -> Option<Request<'a>> {
        Some(match kind {
            1 => Request::Init,
            3 => Request::Open {
                path: self.string()?,
                options: self.open_options()?,
                attributes: self.attributes()?,
            },
            4 => Request::Close { handle: self.string()? },
            5 => Request::Read {
                handle: self.string()?,
                offset: self.long_number()?,
                length: self.number()?,
            },
            6 => Request::Write {
                handle: self.string()?,
                offset: self.long_number()?,
                data: self.string()?,
            },
            7 => Request::StatLink { path: self.string()? },
            8 => Request::StatHandle { handle: self.string()? },
            9 => Request::SetStat { path: self.string()?, attributes: self.attributes()? },
            10 => Request::SetStatHandle { handle: self.string()?, attributes: self.attributes()? },
            11 => Request::OpenFolder { path: self.string()? },
            12 => Request::ReadFolder { handle: self.string()? },
            13 => Request::Remove { path: self.string()? },
            14 => Request::MakeFolder { path: self.string()?, attributes: self.attributes()? },
            15 => Request::RemoveFolder { path: self.string()? },
            16 => Request::RealPath { path: self.string()? },
            17 => Request::Stat { path: self.string()? },
            18 => self.rename(Existing::Refuse)?,
            19 => Request::ReadLink { path: self.string()? },
            20 => Request::MakeLink,
            200 => self.extension()?,
            _ => Request::Unsupported,
        })
    }

    fn extension(&mut self) -> Option<Request<'a>> {
        Some(match self.string()? {
            b"posix-rename@openssh.com" => self.rename(Existing::Replace)?,
            b"statvfs@openssh.com" | b"fstatvfs@openssh.com" => Request::Space,
            b"fsync@openssh.com" => Request::Sync { handle: self.string()? },
            b"limits@openssh.com" => Request::Limits,
            b"expand-path@openssh.com" => match self.string()? {
                b"~" => Request::RealPath { path: b"/" },
                path => Request::RealPath { path: path.strip_prefix(b"~/").unwrap_or(path) },
            },
            _ => Request::Unsupported,
        })
    }
}
