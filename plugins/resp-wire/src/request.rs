//! RESP requests: an array of bulk strings, or one line of words.

use std::ops::Range;

use rosterd_plugin::{Error, Path, Result, protocol::Frame};

/// The bytes in a request: room for a whole record, however it is escaped.
pub const MAX_SIZE: usize = 8 << 20;
/// The bytes in an inline request, and in any request before `AUTH`.
pub const MAX_LINE: usize = 64 << 10;
const MAX_ARGS: usize = 200_000;

/// Finds requests. It remembers how far it came, so a request that trickles in is read once.
#[derive(Default)]
pub struct Framer {
    args: Vec<Range<usize>>,
    /// In an unfinished array: how many arguments it has, and where the next begins.
    partial: Option<(usize, usize)>,
}

/// A reason, and the offset in the request at which it applies.
type Broken = (String, usize);

/// Reads `<marker><digits>\r\n` at `at`: the number, and where the line ends.
fn length(
    input: &[u8],
    at: usize,
    marker: u8,
    limit: usize,
) -> Result<Option<(usize, usize)>, Broken> {
    let Some(&first) = input.get(at) else { return Ok(None) };
    if first != marker {
        return Err((format!("expected '{}', got '{}'", marker as char, first.escape_ascii()), at));
    }
    let mut number = 0;
    for (end, &byte) in input.iter().enumerate().skip(at + 1) {
        match (byte, input.get(end + 1)) {
            (b'0'..=b'9', _) if end - at < 20 => number = number * 10 + usize::from(byte - b'0'),
            (b'\r', Some(b'\n')) if end > at + 1 => return Ok(Some((number, end + 2))),
            (b'\r', None) => break,
            _ => return Err((format!("expected a length after '{}'", marker as char), end)),
        }
        if number > limit {
            return Err((format!("the length is over the limit of {limit}"), at));
        }
    }
    Ok(None)
}

impl Framer {
    /// Finds the end of the request at the start of `input`, which may be `limit` bytes long.
    pub fn frame(&mut self, input: &[u8], limit: usize) -> Frame {
        let framed =
            if input.first() == Some(&b'*') { self.array(input, limit) } else { self.line(input) };
        match framed {
            Ok(Some(length)) => Frame::Request(length),
            Ok(None) => Frame::Incomplete,
            Err((reason, at)) => Frame::Broken(
                format!("-ERR Protocol error at byte {at} of the request: {reason}\r\n")
                    .into_bytes(),
            ),
        }
    }

    fn array(&mut self, input: &[u8], limit: usize) -> Result<Option<usize>, Broken> {
        if self.partial.is_none() {
            self.args.clear();
            self.args.shrink_to(64);
            self.partial = length(input, 0, b'*', MAX_ARGS)?;
        }
        let Some((count, at)) = &mut self.partial else { return Ok(None) };
        while self.args.len() < *count {
            let Some((size, start)) = length(input, *at, b'$', limit)? else { return Ok(None) };
            let end = start + size;
            match input.get(end..end + 2) {
                _ if end > limit => {
                    return Err((format!("the request is over the limit of {limit} bytes"), *at));
                }
                Some(b"\r\n") => self.args.push(start..end),
                Some(_) => return Err((format!("expected CRLF after {size} bytes"), end)),
                None => return Ok(None),
            }
            *at = end + 2;
        }
        Ok(self.partial.take().map(|(_, end)| end))
    }

    fn line(&mut self, input: &[u8]) -> Result<Option<usize>, Broken> {
        let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_LINE)]) else {
            let too_long = (format!("the line is over the limit of {MAX_LINE} bytes"), MAX_LINE);
            return if input.len() < MAX_LINE { Ok(None) } else { Err(too_long) };
        };
        self.args.clear();
        let mut start = 0;
        for word in input[..end].split(u8::is_ascii_whitespace) {
            if word.starts_with(b"\"") || word.starts_with(b"'") {
                return Err(("an inline command cannot have quotes: send an array".into(), start));
            }
            self.args.extend((!word.is_empty()).then_some(start..start + word.len()));
            start += word.len() + 1;
        }
        Ok(Some(end + 1))
    }

    /// The arguments of the request that was framed last.
    pub fn args<'a>(&'a self, request: &'a [u8]) -> Args<'a> {
        Args { request, ranges: &self.args }
    }
}

/// A command's name and arguments.
pub struct Args<'a> {
    request: &'a [u8],
    ranges: &'a [Range<usize>],
}

/// A command's name in upper case; empty if it is longer than any.
pub struct Command([u8; 16], usize);

impl Command {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl<'a> Args<'a> {
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// The name as it was sent.
    pub fn name(&self) -> &'a [u8] {
        self.ranges.first().map_or(&[], |range| &self.request[range.clone()])
    }

    pub fn command(&self) -> Command {
        let (name, mut upper) = (self.name(), [0; 16]);
        upper.iter_mut().zip(name).for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
        Command(upper, if name.len() <= upper.len() { name.len() } else { 0 })
    }

    /// The arguments after the name.
    pub fn rest(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let request = self.request;
        self.ranges.iter().skip(1).map(move |range| &request[range.clone()])
    }

    /// Exactly `N` arguments.
    pub fn exactly<const N: usize>(&self) -> Result<[&'a [u8]; N]> {
        let mut rest = self.rest();
        if rest.len() != N {
            return Err(self.wrong_number());
        }
        Ok(std::array::from_fn(|_| rest.next().unwrap_or_default()))
    }

    /// One or more paths.
    pub fn paths(&self) -> Result<Vec<Path>> {
        if self.rest().len() == 0 {
            Err(self.wrong_number())
        } else {
            self.rest().map(Path::parse).collect()
        }
    }

    pub fn wrong_number(&self) -> Error {
        Error::invalid(format!(
            "wrong number of arguments for '{}' command",
            shown(self.name()).to_lowercase()
        ))
    }
}

/// The start of an argument, for a message.
pub fn shown(argument: &[u8]) -> String {
    argument[..argument.len().min(64)].escape_ascii().to_string()
}

pub fn number<T: std::str::FromStr>(argument: &[u8]) -> Result<T> {
    let number = str::from_utf8(argument).ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| {
        Error::invalid(format!("'{}' is not an integer or out of range", shown(argument)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_request_is_the_same_however_it_trickles_in(args: Vec<Vec<u8>>, step in 1..40usize) {
            let mut input = format!("*{}\r\n$1\r\nX\r\n", args.len() + 1).into_bytes();
            for arg in &args {
                input.extend([format!("${}\r\n", arg.len()).as_bytes(), arg, b"\r\n"].concat());
            }
            let mut framer = Framer::default();
            for end in (1..input.len()).step_by(step) {
                prop_assert_eq!(framer.frame(&input[..end], MAX_SIZE), Frame::Incomplete);
            }
            prop_assert_eq!(framer.frame(&input, MAX_SIZE), Frame::Request(input.len()));
            prop_assert_eq!(framer.args(&input).rest().collect::<Vec<_>>(), args);
        }

        #[test]
        fn a_request_never_reaches_past_the_input(input in "[*$0-2a \r\n-]{1,24}") {
            let mut framer = Framer::default();
            if let Frame::Request(length) = framer.frame(input.as_bytes(), MAX_SIZE) {
                prop_assert!(length <= input.len() && framer.args.iter().all(|arg| arg.end < length));
            }
        }
    }
}
