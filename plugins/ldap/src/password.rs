//! The password modify operation of RFC 3062.

use rosterd_plugin::admin::{
    Credential, Failure, FailureKind,
    credentials::{Confirmation, SetPassword},
};

use crate::{
    directory::same_form,
    session::Session,
    wire::{Code, Refusal, request},
};

/// With the old password, the change is made as its owner. Without, it is made as the bound user, who
/// must then be an admin of the owner.
pub async fn modify(session: &mut Session<'_>, value: Option<&[u8]>) -> Result<(), Refusal> {
    let needs_new = || Refusal::new(Code::UnwillingToPerform, "give the new password");
    let change = request::parse_password_change(value.ok_or_else(needs_new)?)
        .map_err(|_| Refusal::new(Code::ProtocolError, "the request is malformed"))?;
    let new = text(change.new.ok_or_else(needs_new)?)?;
    let bound = session.bound()?;
    let mut user = match change.user.as_deref() {
        None | Some(b"") => bound.user.clone(),
        Some(name) => {
            let user = session.shared.tree.user_in(name.strip_prefix(b"dn:").unwrap_or(name));
            user.ok_or_else(|| Refusal::new(Code::InvalidDnSyntax, "this is not a user's DN"))?
        }
    };
    let mut proof = bound.proof.clone();
    let mut confirmation = None;
    if let Some(old) = change.old {
        let password = text(old)?;
        let owner = session.check_password(user, password.clone()).await?;
        user = owner.user;
        proof = owner.proof;
        confirmation = Some(Confirmation { password, code: None });
    }
    let is_own = same_form(&user) == same_form(&bound.user);
    if is_own && confirmation.is_none() {
        return Err(Refusal::new(Code::UnwillingToPerform, "give the old password too"));
    }
    let request = SetPassword { user: user.clone(), new: new.clone(), confirmation };
    let admin = session.with_credential(Credential::Bound(proof));
    let mut outcome = admin.call(&request).await;
    if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Conflict) {
        // The bind's own upgrade of a weak hash can land meanwhile. A second call checks all again.
        outcome = admin.call(&request).await;
    }
    outcome.map_err(refusal)?;
    if is_own {
        // The change has revoked the bind. It has been made even if the new one fails.
        drop(session.log_in(user, new).await);
    }
    Ok(())
}

fn text(password: Vec<u8>) -> Result<String, Refusal> {
    String::from_utf8(password)
        .map_err(|_| Refusal::new(Code::ConstraintViolation, "a password must be UTF-8"))
}

fn refusal(failure: Failure) -> Refusal {
    match failure.kind {
        FailureKind::Denied => Refusal::new(Code::InsufficientAccessRights, failure),
        FailureKind::Absent => Refusal::new(Code::NoSuchObject, failure),
        FailureKind::Invalid => Refusal::new(Code::ConstraintViolation, failure),
        _ => failure.into(),
    }
}
