//! Bans, proxies, and where a user has logged in from.

use rosterd_accounts::bans::{self, network};
use rosterd_plugin::{
    Error,
    admin::{
        Failure, FailureKind,
        logins::{RecentLogin, RecentLogins},
        server::{AddBan, Ban, DeleteBan, ListBans, NoteProxy},
    },
};

use super::Answered;
use crate::{Answer, call::Call};

fn in_field(field: &str) -> impl Fn(Error) -> Failure {
    move |error| Failure::from(error).in_field(field)
}

impl Answered for ListBans {
    async fn answer(self, call: Call<'_>) -> Answer<Vec<Ban>> {
        call.require_operator()?;
        Ok(bans::list(&call.whole_tree()).await?)
    }
}

impl Answered for AddBan {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        call.require_operator()?;
        call.require_writing()?;
        let network = network::parse(&self.network).map_err(in_field("network"))?;
        let duration = self.duration.as_deref();
        let until = duration.map(bans::end_after).transpose().map_err(in_field("duration"))?;
        if call.user.is_some()
            && let Some(own) = call.caller.remote
            && network.contains(&own.to_canonical())
        {
            let message = format!("you are connected from {own}, so this ban would lock you out");
            return Err(Failure::new(FailureKind::Invalid, message).in_field("network"));
        }
        Ok(bans::add(&call.whole_tree(), network, until).await?)
    }
}

impl Answered for DeleteBan {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        call.require_operator()?;
        call.require_writing()?;
        let network = network::parse(&self.network).map_err(in_field("network"))?;
        if bans::delete(&call.whole_tree(), network).await? {
            return Ok(());
        }
        Err(Failure::new(FailureKind::Absent, format!("{} has no ban", self.network)))
    }
}

impl Answered for NoteProxy {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        call.require_operator()?;
        call.admin.accounts.vouch_for_proxy(self.address);
        Ok(())
    }
}

impl Answered for RecentLogins {
    async fn answer(self, call: Call<'_>) -> Answer<Vec<RecentLogin>> {
        let user = call.user_in_reach(&self.user).await?;
        Ok(call.admin.accounts.recent_logins(&user).await?)
    }
}
