//! Passwords, app passwords, the second factor, tokens and invitations.
//!
//! A caller who changes their own credentials must send a [`Confirmation`]. An admin who changes
//! those of a user in their reach sends none.

use serde::{Deserialize, Serialize};

super::requests! {
    "list-credentials": ListCredentials => Credentials,
    "set-password": SetPassword => (),
    "add-app-password": AddAppPassword => NewSecret,
    "delete-app-password": DeleteAppPassword => (),
    "add-token": AddToken => NewSecret,
    "delete-token": DeleteToken => (),
    "propose-totp": ProposeTotp => TotpProposal,
    "enable-totp": EnableTotp => RecoveryCodes,
    "disable-totp": DisableTotp => (),
    "invite": Invite => Invitation,
    "check-invitation": CheckInvitation => InvitedUser,
    "accept-invitation": AcceptInvitation => InvitedUser,
}

/// What shows that the caller is still the person who logged in.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Confirmation {
    /// Their main password.
    pub password: String,
    /// Their second factor's code, for a change to the password or to the second factor.
    pub code: Option<String>,
}

/// What a user can log in with. It gives no secret.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListCredentials {
    /// Whose.
    pub user: String,
}

/// What [`ListCredentials`] gives.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Credentials {
    /// Whether they have a main password.
    pub has_password: bool,
    /// Whether they have a second factor.
    pub has_totp: bool,
    /// How many recovery codes they have not used.
    pub recovery_codes: usize,
    /// Until when an invitation is open, in Unix time.
    pub invited_until: Option<i64>,
    /// Their app passwords.
    pub app_passwords: Vec<LabelledSecret>,
    /// Their tokens.
    pub tokens: Vec<LabelledSecret>,
}

/// An app password or a token. The times are Unix time.
#[derive(Debug, Serialize, Deserialize)]
pub struct LabelledSecret {
    /// What its owner calls it.
    pub label: String,
    /// The only services that an app password opens; empty if it opens all.
    pub services: Vec<String>,
    /// When it was made.
    pub created: Option<i64>,
    /// When it stops working.
    pub expires: Option<i64>,
    /// When it was last used, to within an hour.
    pub last_used: Option<i64>,
}

/// Gives a user a new main password. The caller's own session goes on, and the user's others end.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetPassword {
    /// Whose.
    pub user: String,
    /// The new password.
    pub new: String,
    /// See the module.
    pub confirmation: Option<Confirmation>,
}

/// Makes an app password.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddAppPassword {
    /// Whose.
    pub user: String,
    /// What it is for, such as `phone`.
    pub label: String,
    /// The only services that it opens; all unless set.
    #[serde(default)]
    pub services: Vec<String>,
    /// The date on which it stops working.
    pub expires: Option<String>,
    /// See the module.
    pub confirmation: Option<Confirmation>,
}

/// An app password or a token, which is shown this once.
#[derive(Serialize, Deserialize)]
pub struct NewSecret {
    /// The secret.
    pub secret: String,
}

/// Removes an app password. It needs no confirmation.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteAppPassword {
    /// Whose.
    pub user: String,
    /// Its label.
    pub label: String,
}

/// Makes a bearer token that acts as the user.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddToken {
    /// Whose.
    pub user: String,
    /// What it is for, such as `billing`.
    pub label: String,
    /// The date on which it stops working.
    pub expires: Option<String>,
    /// See the module.
    pub confirmation: Option<Confirmation>,
}

/// Removes a token. It needs no confirmation.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteToken {
    /// Whose.
    pub user: String,
    /// Its label.
    pub label: String,
}

/// Draws a key for a second factor. It stores nothing.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProposeTotp {
    /// Whose.
    pub user: String,
    /// A key that was proposed before, to show again after a mistyped code.
    pub key: Option<String>,
}

/// What [`ProposeTotp`] gives.
#[derive(Serialize, Deserialize)]
pub struct TotpProposal {
    /// The key in base 32, for typing.
    pub key: String,
    /// The `otpauth://` URI, for a QR code.
    pub uri: String,
}

/// Turns the second factor on. The caller's own session goes on, and the user's others end.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EnableTotp {
    /// Whose.
    pub user: String,
    /// The key that was proposed.
    pub key: String,
    /// The code that the user's app shows for it now.
    pub code: String,
    /// See the module.
    pub confirmation: Option<Confirmation>,
}

/// Codes that each stand in once for the second factor. They are shown this once.
#[derive(Serialize, Deserialize)]
pub struct RecoveryCodes {
    /// The codes.
    pub codes: Vec<String>,
}

/// Turns the second factor off.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DisableTotp {
    /// Whose.
    pub user: String,
    /// See the module.
    pub confirmation: Option<Confirmation>,
}

/// Lets another user set their password, once. It takes the place of an earlier invitation.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Invite {
    /// Whom.
    pub user: String,
}

/// What [`Invite`] gives.
#[derive(Serialize, Deserialize)]
pub struct Invitation {
    /// The secret. Its link is `/invitation/<secret>` on the web pages.
    pub invitation: String,
    /// When it stops working, in Unix time.
    pub expires: i64,
}

/// Says whom an invitation is for, and does not use it up. It needs no login.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckInvitation {
    /// The secret.
    pub invitation: String,
}

/// Sets the invited user's password. It needs no login, and leaves a second factor as it is.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AcceptInvitation {
    /// The secret.
    pub invitation: String,
    /// The password that they have chosen.
    pub new: String,
}

/// Whom an invitation is for.
#[derive(Debug, Serialize, Deserialize)]
pub struct InvitedUser {
    /// Their name as it is stored.
    pub user: String,
}
