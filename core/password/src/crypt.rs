//! Reads crypt strings: `$id$...`, and the 13 characters of DES.

use argon2::{Algorithm, Argon2, PasswordHash, Version};
use base64ct::{Base64, Base64Bcrypt, Base64ShaCrypt, Encoding};
use yescrypt::Mode;

use crate::{
    Hash,
    HashError::{self, AbsurdCost, Empty, Locked, Malformed, UnknownScheme},
    cost,
    digest::Digest,
    recipe::Recipe,
};

const ALPHABET: &str = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub fn parse(stored: &[u8]) -> Result<Hash, HashError> {
    match stored.first() {
        None => return Err(Empty),
        Some(b'!' | b'*') => return Err(Locked),
        Some(_) => {}
    }
    let text = str::from_utf8(stored).map_err(|_| UnknownScheme)?;
    let Some((id, rest)) = text.strip_prefix('$').and_then(|text| text.split_once('$')) else {
        return des(text);
    };
    match id {
        "1" => md5("$1$", rest),
        "apr1" => md5("$apr1$", rest),
        "2a" | "2b" | "2y" => bcrypt(rest),
        "5" => sha(rest, 32, |params, salt| Recipe::Sha256Crypt { params, salt }),
        "6" => sha(rest, 64, |params, salt| Recipe::Sha512Crypt { params, salt }),
        "7" => scrypt(rest),
        "y" => yescrypt(rest),
        "argon2d" | "argon2i" | "argon2id" => argon2(text),
        "pbkdf2-sha1" => pbkdf2(rest, Digest::Sha1, literal),
        "pbkdf2-sha256" => pbkdf2(rest, Digest::Sha256, literal),
        "pbkdf2-sha512" => pbkdf2(rest, Digest::Sha512, literal),
        "pbkdf2-b64salt-sha256" => pbkdf2(rest, Digest::Sha256, decode::<Base64>),
        _ => Err(UnknownScheme),
    }
}

/// Splits `text` into exactly `N` fields.
pub fn fields<const N: usize>(text: &str, separator: char) -> Result<[&str; N], HashError> {
    text.split(separator).collect::<Vec<_>>().try_into().map_err(|_| Malformed)
}

pub fn decode<E: Encoding>(text: &str) -> Result<Vec<u8>, HashError> {
    E::decode_vec(text).map_err(|_| Malformed)
}

/// A hash whose result must have `length` bytes.
pub fn sized(recipe: Recipe, expected: Vec<u8>, length: usize) -> Result<Hash, HashError> {
    (expected.len() == length).then_some(Hash { recipe, expected }).ok_or(Malformed)
}

fn literal(text: &str) -> Result<Vec<u8>, HashError> {
    Ok(text.into())
}

fn des(text: &str) -> Result<Hash, HashError> {
    // The last character holds only four bits, which tells most clear text of this length apart.
    let digits: Option<Vec<_>> = text.chars().map(|digit| ALPHABET.find(digit)).collect();
    if !digits.is_some_and(|digits| digits.len() == 13 && digits[12] % 4 == 0) {
        return Err(UnknownScheme);
    }
    Ok(Hash { recipe: Recipe::Des { salt: text[..2].into() }, expected: text.into() })
}

fn md5(magic: &'static str, rest: &str) -> Result<Hash, HashError> {
    let [salt, result] = fields(rest, '$')?;
    let recipe = Recipe::Md5Crypt { magic, salt: salt.bytes().take(8).collect() };
    sized(recipe, decode::<Base64ShaCrypt>(result)?, 16)
}

fn sha(
    rest: &str,
    length: usize,
    recipe: fn(sha_crypt::Params, Vec<u8>) -> Recipe,
) -> Result<Hash, HashError> {
    let rounds = rest.strip_prefix("rounds=").and_then(|rest| rest.split_once('$'));
    let (rounds, rest) = rounds.unwrap_or(("5000", rest));
    let params = sha_crypt::Params::new(cost::parse(rounds, 1, cost::ROUNDS)?);
    let [salt, result] = fields(rest, '$')?;
    let recipe = recipe(params.map_err(|_| Malformed)?, salt.into());
    sized(recipe, decode::<Base64ShaCrypt>(result)?, length)
}

fn bcrypt(rest: &str) -> Result<Hash, HashError> {
    let [cost, rest] = fields(rest, '$')?;
    let cost = cost::parse(cost, 4, cost::BCRYPT)?;
    let (salt, result) = rest.split_at_checked(22).ok_or(Malformed)?;
    let salt = decode::<Base64Bcrypt>(salt)?.try_into().map_err(|_| Malformed)?;
    sized(Recipe::Bcrypt { cost, salt }, decode::<Base64Bcrypt>(result)?, 23)
}

/// One digit of log N, five of r and five of p, each lowest first, lead the salt.
fn scrypt(rest: &str) -> Result<Hash, HashError> {
    let [setting, result] = fields(rest, '$')?;
    let number = |from: usize, to: usize| {
        let push = |number: u32, digit| Some(number << 6 | ALPHABET.find(digit)? as u32);
        let digits = setting.get(from..to).ok_or(Malformed)?;
        digits.chars().rev().try_fold(0, push).ok_or(Malformed)
    };
    let (log_n, r, p) = (number(0, 1)?, number(1, 6)?, number(6, 11)?);
    cost::check_scrypt(1 << log_n, r, p)?;
    let params = scrypt::Params::new(log_n as u8, r, p).map_err(|_| Malformed)?;
    let recipe = Recipe::Scrypt { params, salt: setting[11..].into() };
    sized(recipe, decode::<Base64ShaCrypt>(result)?, 32)
}

fn yescrypt(rest: &str) -> Result<Hash, HashError> {
    let [params, salt, result] = fields(rest, '$')?;
    let params: yescrypt::Params = params.parse().map_err(|_| Malformed)?;
    let (n, r, p) = (params.n(), params.r(), params.p());
    cost::check_scrypt(n, r, p)?;
    // The extra time factor has no getter to bound it by. libxcrypt never sets it.
    let same_without_it = |mode| yescrypt::Params::new(mode, n, r, p).is_ok_and(|it| it == params);
    if ![Mode::Classic, Mode::Worm, Mode::Rw].into_iter().any(same_without_it) {
        return Err(AbsurdCost);
    }
    let recipe = Recipe::Yescrypt { params, salt: decode::<Base64ShaCrypt>(salt)? };
    sized(recipe, decode::<Base64ShaCrypt>(result)?, 32)
}

fn argon2(text: &str) -> Result<Hash, HashError> {
    let read = || {
        let hash = PasswordHash::new(text).ok()?;
        let algorithm = Algorithm::new(hash.algorithm).ok()?;
        let version = hash.version.map_or(Ok(Version::V0x10), Version::try_from).ok()?;
        let argon2 = Argon2::new(algorithm, version, (&hash).try_into().ok()?);
        Some((argon2, hash.salt?.to_vec(), hash.hash?.as_bytes().to_vec()))
    };
    let (argon2, salt, expected) = read().ok_or(Malformed)?;
    let params = argon2.params();
    cost::check_memory(u128::from(params.m_cost()) << 10, params.t_cost(), params.p_cost())?;
    Ok(Hash { recipe: Recipe::Argon2 { argon2, salt }, expected })
}

/// SFTPGo's `rounds$salt$base64`.
fn pbkdf2(
    rest: &str,
    digest: Digest,
    read_salt: fn(&str) -> Result<Vec<u8>, HashError>,
) -> Result<Hash, HashError> {
    let [rounds, salt, result] = fields(rest, '$')?;
    let expected = decode::<Base64>(result)?;
    // A shorter key would match wrong passwords. A longer one repeats all the rounds per block.
    if !(16..=256).contains(&expected.len()) {
        return Err(Malformed);
    }
    let blocks = expected.len().div_ceil(digest.size()) as u32;
    let rounds = cost::parse(rounds, 1, cost::ROUNDS / blocks)?;
    Ok(Hash { recipe: Recipe::Pbkdf2 { digest, rounds, salt: read_salt(salt)? }, expected })
}
