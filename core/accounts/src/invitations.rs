//! Invitations: a link with which a user sets their password, once.
//!
//! Any write to the password removes the invitation. Its digest also covers the password's hash, so a
//! change that was made in an editor, or by release 0.1.0, ends it too.

use jiff::{SignedDuration, Timestamp};
use rosterd_check::credentials::EXPIRES;
use rosterd_plugin::{
    Key, Node, Result, Write,
    admin::{Failure, FailureKind, credentials::Invitation},
    fields::{INVITATION, SECRET_NAME},
};
use rosterd_store::Store;

use crate::{Accounts, Editor, editor::invalid, labelled::unix_time, password_policy, secrets};

const LIFETIME: SignedDuration = SignedDuration::from_hours(72);

/// Until when a user's invitation is open, in Unix time.
pub fn open_until(user: &Node) -> Option<i64> {
    unix_time(user.get([INVITATION, EXPIRES])).filter(|end| *end > Timestamp::now().as_second())
}

fn stored_form(secret: &str, user: &Node) -> String {
    let hash = user.get([SECRET_NAME]).and_then(Node::value).unwrap_or_default();
    secrets::stored_form(&[secret.as_bytes(), b" ", hash].concat())
}

fn is_open(secret: &str, user: &Node) -> bool {
    open_until(user).is_some()
        && secrets::is_same(user.get([INVITATION, SECRET_NAME]), &stored_form(secret, user))
}

fn not_open() -> Failure {
    let message = "this invitation has been used or has expired: ask for a new one";
    Failure::new(FailureKind::Absent, message).in_field("invitation")
}

impl Editor<'_> {
    /// Makes an invitation, which takes the place of an earlier one.
    pub async fn invite(&self) -> Result<Invitation, Failure> {
        let invitation = secrets::random_for_owner(self.identity())?;
        let expires = (Timestamp::now() + LIFETIME).as_second();
        let stored = stored_form(&invitation, &self.record);
        let content = Node::from_iter([(SECRET_NAME, stored.into()), (EXPIRES, expires.into())]);
        self.commit(self.if_unchanged(SECRET_NAME)?.replace(self.path(INVITATION)?, content))
            .await?;
        Ok(Invitation { invitation, expires })
    }
}

impl Accounts {
    /// The user whom an open invitation is for. One who is disabled or has expired cannot use it.
    pub async fn invited_user(&self, invitation: &str) -> Result<Key, Failure> {
        self.store.catch_up(&rosterd_plugin::Path::new([crate::USERS])?).await?;
        let find = |user: &Node| is_open(invitation, user).then_some(());
        let found = self.find_owner(invitation, &[INVITATION, SECRET_NAME], find).await?;
        let (user, ()) = found.ok_or_else(not_open)?;
        let (_, credentials) = self.credentials(user.name().as_bytes(), None).await?;
        if credentials.refusal.is_some() {
            return Err(not_open());
        }
        Ok(user)
    }

    /// Sets the password of the user that [`Accounts::invited_user`] gave, through `store`.
    pub async fn accept_invitation(
        &self,
        store: &Store,
        user: &Key,
        invitation: &str,
        new: &str,
    ) -> Result<(), Failure> {
        let editor = self.editor(store, user.name()).await?;
        if !is_open(invitation, &editor.record) {
            return Err(not_open());
        }
        password_policy::check(user.name(), new.as_bytes())
            .map_err(|error| invalid("new", error))?;
        let mut is_unused = Write::new();
        for field in [INVITATION, SECRET_NAME] {
            is_unused.steps.extend(editor.if_unchanged(field)?.steps);
        }
        match editor.only_if(is_unused).set_password(new).await {
            Err(failure) if failure.kind == FailureKind::Conflict => Err(not_open()),
            outcome => outcome,
        }
    }
}
