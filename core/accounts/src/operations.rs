//! What can be done to a user. The command line and every protocol come here for it.

use rosterd_check::groups_of;
use rosterd_plugin::{Key, Outcome, Result, UserChange, Write, fields::LoginRole};
use rosterd_store::{Freshness, Store};

use crate::{Accounts, Suspension, USERS};

impl Accounts {
    /// Changes a user through `store`, whose access rules and actor apply. The result is false if the
    /// user does not exist or, for [`UserChange::Add`], does.
    pub async fn change_user(
        &self,
        store: &Store,
        name: &str,
        change: UserChange<'_>,
    ) -> Result<bool> {
        let user = Key::new(USERS, name)?;
        let password = self.login_fields.path(&user, LoginRole::Password)?;
        let disabled = self.login_fields.path(&user, LoginRole::Disabled)?;
        let if_present = Write::new().if_present(user.path());
        let write = match change {
            UserChange::Add(new) => {
                Write::new().if_absent(user.path()).set(password, self.hash(new).await?)
            }
            UserChange::SetPassword(new) => {
                if_present.replace(password, self.hash(new).await?.into())
            }
            UserChange::Disable => if_present.replace(disabled, "true".into()),
            UserChange::Enable => if_present.replace(disabled, "false".into()),
            UserChange::Delete => if_present.delete(user.path()),
            _ => return Err(rosterd_plugin::Error::invalid("this host does not know that change")),
        };
        let suspension = Suspension::by([&write]);
        let is_done = matches!(store.write(write).await?, Outcome::Done(_));
        if is_done {
            self.end_sessions_after(suspension).await;
        }
        Ok(is_done)
    }

    /// The groups and the domain that disable a user, whatever the user's own record says.
    pub async fn disabled_by(&self, name: &str) -> Result<Vec<Key>> {
        let user = self.store.stored_key(Key::new(USERS, name)?).await?;
        let disabled = self.login_fields.name(LoginRole::Disabled);
        let own = self.store.fields(&user, &[self.groups_field()], Freshness::Best).await?;
        let mut suspending = Vec::new();
        for key in
            groups_of(&own.found().unwrap_or_default()).into_iter().chain(self.domains(&user))
        {
            let rules = self.store.fields(&key, &[disabled], Freshness::ForLogin).await?.found();
            if rules.is_some_and(|rules| self.login_fields.check(&rules, None).is_err()) {
                suspending.push(key);
            }
        }
        Ok(suspending)
    }
}
