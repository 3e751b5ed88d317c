//! The server's status, and who is online.

use rosterd_plugin::{
    admin::server::{Kick, Status, Who},
    online::Session,
};

use super::Answered;
use crate::{
    Answer, USERS,
    call::{Call, absent},
};

impl Answered for Status {
    async fn answer(self, call: Call<'_>) -> Answer<serde_json::Value> {
        call.require_operator()?;
        Ok(call.admin.server()?.status().await?)
    }
}

impl Answered for Who {
    async fn answer(self, call: Call<'_>) -> Answer<Vec<Session>> {
        call.require_operator()?;
        Ok(call.admin.server()?.sessions(&call.whole_tree()).await?)
    }
}

impl Answered for Kick {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        call.require_operator()?;
        let user = call.key(USERS, &self.user).await?;
        let exists = call.admin.server()?.kick(&call.whole_tree(), &user).await?;
        if exists { Ok(()) } else { Err(absent(&user)) }
    }
}
