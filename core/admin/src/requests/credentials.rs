//! Passwords, app passwords, tokens, the second factor and invitations: who may change whose.

use rosterd_accounts::{Editor, NewEntry, password_policy};
use rosterd_plugin::{
    Error, Key, Login, Write,
    admin::{
        Caller, Failure,
        credentials::{
            AcceptInvitation, AddAppPassword, AddToken, CheckInvitation, Confirmation, Credentials,
            DeleteAppPassword, DeleteToken, DisableTotp, EnableTotp, Invitation, Invite,
            InvitedUser, ListCredentials, NewSecret, ProposeTotp, RecoveryCodes, SetPassword,
            TotpProposal,
        },
    },
    fields::Role,
};

use super::{Answered, AnsweredForAnyone};
use crate::{Administration, Answer, call::Call};

/// What a change is to, which decides how a user confirms one of their own.
#[derive(Clone, Copy, PartialEq)]
enum Changed {
    Password,
    SecondFactor,
    AppPasswordOrToken,
}

impl Call<'_> {
    pub(super) async fn credentials_to_read(&self, name: &str) -> Answer<Editor<'_>> {
        let user = self.user_in_reach(name).await?;
        self.require_grants("lists of credentials")?;
        self.admin.accounts.editor(&self.unchecked, user.name()).await
    }

    /// An editor whose changes hold only while the user is still the caller's to change.
    pub(super) async fn credentials_to_change(&self, user: &Key) -> Answer<Editor<'_>> {
        self.require_writing()?;
        self.require_grants("changes to credentials")?;
        let mut editor = self.admin.accounts.editor(&self.unchecked, user.name()).await?;
        if let Some(reach) = &self.reach {
            let plan = reach.plan(&Write::new().if_present(user.path())).await?;
            reach.allow_change_in(&reach.open(user).await?).await?;
            editor = editor.only_if(plan.write);
        }
        Ok(editor)
    }

    /// As [`Call::credentials_to_change`], for a change that a user must confirm if it is to their own.
    async fn confirmed(
        &self,
        user: &Key,
        changed: Changed,
        confirmation: Option<&Confirmation>,
    ) -> Answer<Editor<'_>> {
        let editor = self.credentials_to_change(user).await?;
        if self.user.as_ref() != Some(user) {
            return Ok(editor);
        }
        let Some(confirmation) = confirmation else {
            let error = Error::invalid("confirm this change with your password");
            return Err(Failure::from(error).in_field("confirmation/password"));
        };
        let session = self.session();
        if changed == Changed::Password && session.is_none() && editor.list().has_totp {
            let reason = "with a second factor, the password is changed only on the web pages";
            return Err(Error::denied(reason).into());
        }
        // Only a session has begun with a code.
        let needs_code = changed != Changed::AppPasswordOrToken || session.is_none();
        let editor = editor.only_if(self.check_confirmation(user, confirmation, needs_code).await?);
        Ok(match session {
            Some(session) => editor.keeping_session(session),
            None => editor,
        })
    }

    /// Lets a user or an admin give themselves SSH keys in this request, as they would an app password.
    /// It gives the condition that their password has not changed since.
    pub(super) async fn confirm_own_keys(&mut self, confirmation: &Confirmation) -> Answer<Write> {
        let Some(reach) = &self.reach else { return Ok(Write::new()) };
        let needs_code = self.session().is_none();
        let is_same_password =
            self.check_confirmation(&reach.user, confirmation, needs_code).await?;
        if let Some(reach) = &mut self.reach {
            reach.is_confirmed = true;
        }
        Ok(is_same_password)
    }

    /// Checks the caller's password, and gives the condition that it has not changed since.
    async fn check_confirmation(
        &self,
        user: &Key,
        confirmation: &Confirmation,
        needs_code: bool,
    ) -> Answer<Write> {
        let login = Login {
            user: user.name().as_bytes(),
            password: b"",
            service: &self.service,
            remote: self.caller.remote,
        };
        let client = self.admin.store.actor();
        self.admin.accounts.confirm(&login, confirmation, needs_code, client).await
    }

    /// Refuses a weak password, unless an operator sets it for someone else.
    pub(super) fn check_chosen_password(&self, user: &Key, password: &str) -> Answer<()> {
        if self.role() == Role::Operator && self.user.as_ref() != Some(user) {
            return Ok(());
        }
        Ok(password_policy::check(user.name(), password.as_bytes())?)
    }
}

impl Answered for ListCredentials {
    async fn answer(self, call: Call<'_>) -> Answer<Credentials> {
        Ok(call.credentials_to_read(&self.user).await?.list())
    }
}

impl Answered for SetPassword {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        let user = call.user_in_reach(&self.user).await?;
        call.require_writing()?;
        // This comes before the confirmation, which uses a code up.
        call.check_chosen_password(&user, &self.new).map_err(|failure| failure.in_field("new"))?;
        let editor = call.confirmed(&user, Changed::Password, self.confirmation.as_ref()).await?;
        editor.set_password(&self.new).await
    }
}

impl Answered for AddAppPassword {
    async fn answer(self, call: Call<'_>) -> Answer<NewSecret> {
        let user = call.user_in_reach(&self.user).await?;
        let confirmation = self.confirmation.as_ref();
        let editor = call.confirmed(&user, Changed::AppPasswordOrToken, confirmation).await?;
        let new = NewEntry {
            label: &self.label,
            services: &self.services,
            expires: self.expires.as_deref(),
        };
        Ok(NewSecret { secret: editor.add_app_password(new).await? })
    }
}

impl Answered for DeleteAppPassword {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        let user = call.user_in_reach(&self.user).await?;
        call.credentials_to_change(&user).await?.delete_app_password(&self.label).await
    }
}

impl Answered for AddToken {
    async fn answer(self, call: Call<'_>) -> Answer<NewSecret> {
        let user = call.user_in_reach(&self.user).await?;
        if call.user.as_ref() != Some(&user) {
            // An admin who kept the token would gain whatever role its user is given later.
            call.require_operator()?;
        }
        let confirmation = self.confirmation.as_ref();
        let editor = call.confirmed(&user, Changed::AppPasswordOrToken, confirmation).await?;
        Ok(NewSecret { secret: editor.add_token(&self.label, self.expires.as_deref()).await? })
    }
}

impl Answered for DeleteToken {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        let user = call.user_in_reach(&self.user).await?;
        call.credentials_to_change(&user).await?.delete_token(&self.label).await
    }
}

impl Answered for ProposeTotp {
    async fn answer(self, call: Call<'_>) -> Answer<TotpProposal> {
        call.credentials_to_read(&self.user).await?.propose_totp(self.key.as_deref())
    }
}

impl Answered for EnableTotp {
    async fn answer(self, call: Call<'_>) -> Answer<RecoveryCodes> {
        let user = call.user_in_reach(&self.user).await?;
        let editor =
            call.confirmed(&user, Changed::SecondFactor, self.confirmation.as_ref()).await?;
        Ok(RecoveryCodes { codes: editor.enable_totp(&self.key, Some(&self.code)).await? })
    }
}

impl Answered for DisableTotp {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        let user = call.user_in_reach(&self.user).await?;
        let editor =
            call.confirmed(&user, Changed::SecondFactor, self.confirmation.as_ref()).await?;
        editor.disable_totp().await
    }
}

impl Answered for Invite {
    async fn answer(self, call: Call<'_>) -> Answer<Invitation> {
        let user = call.user_in_reach(&self.user).await?;
        if call.user.as_ref() == Some(&user) {
            // That would set a new password without the old one.
            return Err(Error::denied("you cannot invite yourself").into());
        }
        call.credentials_to_change(&user).await?.invite().await
    }
}

impl AnsweredForAnyone for CheckInvitation {
    async fn answer(self, admin: &Administration, _: Caller) -> Answer<InvitedUser> {
        let user = admin.accounts.invited_user(&self.invitation).await?;
        Ok(InvitedUser { user: user.name().into() })
    }
}

impl AnsweredForAnyone for AcceptInvitation {
    async fn answer(self, admin: &Administration, caller: Caller) -> Answer<InvitedUser> {
        admin.access.allow_writing()?;
        let user = admin.accounts.invited_user(&self.invitation).await?;
        let actor = rosterd_accounts::actor_of(&user, caller.remote, admin.store.actor());
        let store = admin.store.with_actor(actor);
        admin.accounts.accept_invitation(&store, &user, &self.invitation, &self.new).await?;
        Ok(InvitedUser { user: user.name().into() })
    }
}
