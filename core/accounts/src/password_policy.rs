//! What a password must be like if a user chooses it. An operator may set any that can be hashed.

use rosterd_password::MAX_PASSWORD;
use rosterd_plugin::{Error, Result};

const MIN_CHARACTERS: usize = 8;
/// zxcvbn knows the 30,000 most common passwords. This many guesses find those, and their plainest
/// variations, such as a capital first letter.
const MIN_GUESSES: u64 = 100_000;

/// Refuses a password that `user` may not choose.
pub fn check(user: &str, password: &[u8]) -> Result<()> {
    check_can_be_hashed(password)?;
    let password = String::from_utf8_lossy(password);
    if password.chars().count() < MIN_CHARACTERS {
        return Err(Error::invalid(format!(
            "a password needs at least {MIN_CHARACTERS} characters"
        )));
    }
    let own_names = Vec::from_iter([user].into_iter().chain(user.split('@')));
    if zxcvbn::zxcvbn(&password, &own_names).guesses() < MIN_GUESSES {
        return Err(Error::invalid(
            "this password is too common or too easy to guess: choose another",
        ));
    }
    Ok(())
}

pub(crate) fn check_can_be_hashed(password: &[u8]) -> Result<()> {
    if (1..=MAX_PASSWORD).contains(&password.len()) && !password.contains(&0) {
        return Ok(());
    }
    Err(Error::invalid(format!("a password has 1 to {MAX_PASSWORD} bytes, and no NUL")))
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn short_and_common_passwords_and_the_users_name_are_refused() {
        let refused = [
            "x7#kQ9z",
            "password",
            "Password1",
            "12345678",
            "qwertyuiop",
            "iloveyou",
            "aaaaaaaaaaaa",
            "marguerite",
            "marguerite@example.org",
        ];
        for password in refused {
            assert!(check("marguerite@example.org", password.as_bytes()).is_err(), "{password}");
        }
    }

    #[test]
    fn other_passwords_need_no_digit_or_sign() {
        for password in
            ["x7#kQ9zw", "correct horse", "new password", "grüne wiese", &"ab cd9".repeat(20)]
        {
            assert_eq!(check("amy@example.org", password.as_bytes()), Ok(()), "{password}");
        }
    }
}
