//! Redis's patterns: `*`, `?`, `[a-z]`, `[^a]` and `\`. Here `*` crosses slashes.

use rosterd_plugin::{Error, Path, Result};

const MAX_LENGTH: usize = 4096;

enum Token {
    Any,
    /// One byte in any of these ranges or, if negated, in none.
    One(Vec<(u8, u8)>, bool),
}

pub struct Glob {
    tokens: Vec<Token>,
    /// Every match is at or below this path.
    pub scope: Path,
}

impl Glob {
    pub fn new(pattern: &[u8]) -> Result<Self> {
        if pattern.len() > MAX_LENGTH {
            return Err(Error::invalid(format!(
                "the pattern is over the limit of {MAX_LENGTH} bytes"
            )));
        }
        // The literal names at the start are a path, and fold as one does.
        let wild = pattern.iter().position(|byte| b"*?[\\".contains(byte));
        let split =
            wild.map_or(pattern.len(), |wild| memchr::memrchr(b'/', &pattern[..wild]).unwrap_or(0));
        let scope = if split == 0 { Path::root() } else { Path::parse(&pattern[..split])? };
        let literal = if split == 0 { "" } else { scope.as_str() };
        let one = |byte| Token::One(vec![(byte, byte)], false);
        let mut tokens: Vec<_> = literal.bytes().map(one).collect();
        let mut rest = pattern[split..].iter().copied().peekable();
        while let Some(byte) = rest.next() {
            tokens.push(match byte {
                b'*' => Token::Any,
                b'?' => Token::One(Vec::new(), true),
                b'\\' => one(rest.next().unwrap_or(byte)),
                b'[' => {
                    let (negated, mut ranges) = (rest.next_if_eq(&b'^').is_some(), Vec::new());
                    while let Some(low) = rest.next().filter(|&byte| byte != b']') {
                        let low = if low == b'\\' { rest.next().unwrap_or(low) } else { low };
                        let high = rest.next_if_eq(&b'-').and_then(|_| rest.next()).unwrap_or(low);
                        ranges.push((low.min(high), low.max(high)));
                    }
                    Token::One(ranges, negated)
                }
                _ => one(byte),
            });
        }
        Ok(Self { tokens, scope })
    }

    /// Which tokens can come next after `text`; the last stands for the end. Following all of them
    /// at once keeps the time linear in the text.
    fn after(&self, text: impl Iterator<Item = u8>) -> Vec<bool> {
        let skip_stars = |states: &mut [bool]| {
            for (at, token) in self.tokens.iter().enumerate() {
                states[at + 1] |= states[at] && matches!(token, Token::Any);
            }
        };
        let mut states = vec![false; self.tokens.len() + 1];
        states[0] = true;
        skip_stars(&mut states);
        for byte in text {
            states[self.tokens.len()] = false;
            for (at, token) in self.tokens.iter().enumerate().rev() {
                if let Token::One(ranges, negated) = token
                    && std::mem::take(&mut states[at])
                {
                    states[at + 1] |=
                        ranges.iter().any(|&(low, high)| (low..=high).contains(&byte)) != *negated;
                }
            }
            skip_stars(&mut states);
        }
        states
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.after(path.as_str().bytes())[self.tokens.len()]
    }

    /// Whether the pattern matches `path` or could match something below it.
    pub fn reaches(&self, path: &Path) -> bool {
        self.matches(path) || self.after(path.as_str().bytes().chain(*b"/")).contains(&true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_redis() {
        let path = Path::parse("/users/john/quota/bytes").unwrap();
        let matches = |pattern: &str| Glob::new(pattern.as_bytes()).unwrap().matches(&path);
        for pattern in [
            "*",
            "/users/*",
            "/users/JOHN/*",
            "*/b?tes",
            "/users/[a-k]ohn/**s",
            "/users/john/quota/bytes",
        ] {
            assert!(matches(pattern), "{pattern}");
        }
        for pattern in
            ["/users/[^j]*", "/users/john", "*quota", "/users/\\*", "/users/john/quota/bytes?"]
        {
            assert!(!matches(pattern), "{pattern}");
        }
        assert!(
            Glob::new(b"/users/j*/home").unwrap().reaches(&Path::parse("/users/john").unwrap())
        );
        assert!(
            !Glob::new(b"/users/j*/home").unwrap().reaches(&Path::parse("/users/amy").unwrap())
        );
    }
}
