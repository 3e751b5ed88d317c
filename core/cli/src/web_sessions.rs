//! Ends the web sessions of those whom a command has just suspended.

use rosterd_accounts::{Accounts, LastLogin, Suspension};
use rosterd_plugin::Result;
use rosterd_store::Store;

pub async fn end_after(suspension: Suspension, store: &Store) -> Result<()> {
    if suspension.is_empty() || !store.is_mounted("users") {
        return Ok(());
    }
    let accounts = Accounts::new(store.clone(), LastLogin::Never)?;
    accounts.end_sessions_after(suspension).await;
    accounts.close();
    Ok(())
}
