//! Logging in and out.

use axum::{
    Extension,
    extract::Query,
    response::{IntoResponse, Redirect, Response},
};
use rosterd_plugin::admin::{
    Credential, Failure, FailureKind,
    logins::{GiveCode, LogIn, LogOut, LoginOutcome},
};
use serde::Deserialize;

use crate::{
    collection::local_url,
    cookies::Notice,
    first_admin,
    submitted::Submitted,
    view::{Card, Control, Form, Input, Page, Refusal},
    visit::{Reply, Visit},
    visitor::Visitor,
};

#[derive(Deserialize)]
pub struct Destination {
    /// The page that needed the login.
    #[serde(default)]
    next: String,
}

pub async fn show(visitor: Extension<Visitor>, Query(destination): Query<Destination>) -> Response {
    ask_for_password(&visitor, &destination.next, None).await
}

async fn ask_for_password(
    visitor: &Visitor,
    next: &str,
    refusal: Option<&Refusal<'_>>,
) -> Response {
    let form = Form::new("login", "/login", "Log in")
        .hidden("next", next)
        .input(Input::user_name("user", "Address or user name").focused())
        .input(Input::current_password("password", "Password"))
        .after(refusal);
    let mut card = Card::untitled().with(form);
    if first_admin::is_awaited(&visitor.site).await {
        card = card
            .intro("There is no admin yet. The server's log has a link that makes the first one.");
    }
    visitor.show(Page::new("Log in").with(card).after(refusal))
}

fn ask_for_code(
    visitor: &Visitor,
    ticket: &str,
    next: &str,
    refusal: Option<&Refusal>,
) -> Response {
    let code = Input::new("code", "Code", Control::Code)
        .hint("The six digits in your authenticator app, or one of your recovery codes.");
    let form = Form::new("code", "/login/code", "Log in")
        .hidden("ticket", ticket)
        .hidden("next", next)
        .input(code.required().focused())
        .after(refusal);
    visitor.show(Page::new("Second factor").with(Card::untitled().with(form)).after(refusal))
}

/// Gives the browser its session, and sends it to `next`.
pub fn enter(visitor: &Visitor, session: &str, next: &str) -> Response {
    visitor.with_session(session, Redirect::to(local_url(next).unwrap_or("/")).into_response())
}

/// Tries a password, and goes on to `next` or asks for the code.
pub async fn try_password(
    visitor: &Visitor,
    user: String,
    password: String,
    next: &str,
) -> Result<Response, Failure> {
    Ok(match visitor.admin(Credential::None).call(&LogIn { user, password }).await? {
        LoginOutcome::Session(new) => enter(visitor, &new.session, next),
        LoginOutcome::NeedsCode(ticket) => ask_for_code(visitor, &ticket, next, None),
    })
}

pub async fn log_in(visitor: Extension<Visitor>, form: Submitted) -> Response {
    let next = form.text("next");
    let user = form.optional("user").unwrap_or_default();
    let mut failure = match try_password(&visitor, user, form.text("password"), &next).await {
        Ok(response) => return response,
        Err(failure) => failure,
    };
    if failure.kind == FailureKind::NotLoggedIn {
        failure.message =
            "the name or the password is wrong, or this account may not log in here".into();
    }
    ask_for_password(&visitor, &next, Some(&Refusal::new("login", &form, failure))).await
}

pub async fn give_code(visitor: Extension<Visitor>, form: Submitted) -> Response {
    let next = form.text("next");
    let request = GiveCode { ticket: form.text("ticket"), code: form.text("code") };
    match visitor.admin(Credential::None).call(&request).await {
        Ok(new) => enter(&visitor, &new.session, &next),
        Err(failure) if failure.kind == FailureKind::NotLoggedIn => {
            visitor.redirect("/login", Notice::new("That took too long. Please log in again."))
        }
        Err(failure) => ask_for_code(
            &visitor,
            &request.ticket,
            &next,
            Some(&Refusal::new("code", &form, failure)),
        ),
    }
}

pub async fn log_out(visit: Extension<Visit>) -> Reply {
    visit.call(&LogOut {}).await?;
    Ok(visit.with_session("", visit.redirect("/login", Notice::new("You are logged out."))))
}
