//! Finds what answers a request. Each file here answers one family of them.

mod bans;
mod changes;
mod credentials;
mod directory;
mod history;
mod logins;
mod me;
mod operating;
mod records;
mod search;
mod tasks;
mod tree;
mod undo;

use futures_util::future::BoxFuture;
pub use me::ReadOnlyCheck;
use rosterd_plugin::{
    Error, Write,
    admin::{self, Caller, Request},
};

use crate::{Administration, Answer, call::Call};

/// A request that takes a caller whose credential holds.
trait Answered: Request {
    fn answer(self, call: Call<'_>) -> impl Future<Output = Answer<Self::Reply>> + Send;
}

/// A request that needs no credential, since it brings its own proof.
trait AnsweredForAnyone: Request {
    fn answer(
        self,
        admin: &Administration,
        caller: Caller,
    ) -> impl Future<Output = Answer<Self::Reply>> + Send;
}

type Handler = for<'a> fn(&'a Administration, Caller, &'a str) -> BoxFuture<'a, Answer<String>>;

/// As a `static`, it is compiled in this crate, and not again in the one that calls [`answer`].
static HANDLERS: &[(&str, Handler)] = &[
    logged_in::<admin::tree::Get>(),
    logged_in::<admin::tree::List>(),
    logged_in::<admin::tree::Find>(),
    logged_in::<admin::tree::Sum>(),
    logged_in::<Write>(),
    logged_in::<admin::directory::CheckCredential>(),
    logged_in::<admin::directory::RecordReaders>(),
    logged_in::<admin::records::Describe>(),
    logged_in::<admin::records::Search>(),
    logged_in::<admin::records::Read>(),
    logged_in::<admin::records::Create>(),
    logged_in::<admin::records::Edit>(),
    logged_in::<admin::records::Rename>(),
    logged_in::<admin::records::SetDisabled>(),
    logged_in::<admin::records::Delete>(),
    logged_in::<admin::records::DomainUsage>(),
    logged_in::<admin::history::History>(),
    logged_in::<admin::history::Undo>(),
    logged_in::<admin::credentials::ListCredentials>(),
    logged_in::<admin::credentials::SetPassword>(),
    logged_in::<admin::credentials::AddAppPassword>(),
    logged_in::<admin::credentials::DeleteAppPassword>(),
    logged_in::<admin::credentials::AddToken>(),
    logged_in::<admin::credentials::DeleteToken>(),
    logged_in::<admin::credentials::ProposeTotp>(),
    logged_in::<admin::credentials::EnableTotp>(),
    logged_in::<admin::credentials::DisableTotp>(),
    logged_in::<admin::credentials::Invite>(),
    for_anyone::<admin::credentials::CheckInvitation>(),
    for_anyone::<admin::credentials::AcceptInvitation>(),
    for_anyone::<admin::logins::LogIn>(),
    for_anyone::<admin::logins::GiveCode>(),
    for_anyone::<admin::logins::Bind>(),
    for_anyone::<admin::logins::CreateFirstAdmin>(),
    logged_in::<admin::logins::WhoAmI>(),
    logged_in::<admin::logins::LogOut>(),
    logged_in::<admin::logins::ListSessions>(),
    logged_in::<admin::logins::EndSessions>(),
    logged_in::<admin::logins::RecentLogins>(),
    logged_in::<admin::logins::FirstAdminCode>(),
    logged_in::<admin::server::Status>(),
    logged_in::<admin::server::Who>(),
    logged_in::<admin::server::Kick>(),
    logged_in::<admin::server::ListBans>(),
    logged_in::<admin::server::AddBan>(),
    logged_in::<admin::server::DeleteBan>(),
    logged_in::<admin::server::NoteProxy>(),
    logged_in::<admin::server::ImportFormats>(),
    logged_in::<admin::server::StartCheck>(),
    logged_in::<admin::server::StartImport>(),
    logged_in::<admin::server::ConfirmImport>(),
    logged_in::<admin::server::ReadTask>(),
];

pub async fn answer(
    admin: &Administration,
    caller: Caller,
    name: &str,
    request: &str,
) -> Answer<String> {
    match HANDLERS.iter().find(|(known, _)| *known == name) {
        Some((_, handler)) => handler(admin, caller, request).await,
        None => Err(Error::invalid(format!("this host does not know the request {name:?}")).into()),
    }
}

const fn logged_in<R: Answered>() -> (&'static str, Handler) {
    (R::NAME, |admin, caller, request| {
        Box::pin(async move {
            let call = Call::new(admin, caller).await?;
            write_reply::<R>(&read_request::<R>(request)?.answer(call).await?)
        })
    })
}

const fn for_anyone<R: AnsweredForAnyone>() -> (&'static str, Handler) {
    (R::NAME, |admin, caller, request| {
        Box::pin(async move {
            write_reply::<R>(&read_request::<R>(request)?.answer(admin, caller).await?)
        })
    })
}

fn read_request<R: Request>(json: &str) -> Answer<R> {
    Ok(serde_json::from_str(json).map_err(|error| Error::invalid(error).at("the request"))?)
}

fn write_reply<R: Request>(reply: &R::Reply) -> Answer<String> {
    Ok(serde_json::to_string(reply).map_err(Error::unavailable)?)
}

/// The most items on a page, given what the caller asked for.
fn page_size(asked: Option<usize>) -> usize {
    asked.unwrap_or(50).clamp(1, 1000)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn every_request_of_the_sdk_has_a_handler() {
        let handled = BTreeSet::from_iter(super::HANDLERS.iter().map(|(name, _)| *name));
        assert_eq!(handled, BTreeSet::from_iter(rosterd_plugin::admin::request_names()));
    }
}
