//! The two links with which someone gets their first password: the first admin's, and an invitation.

use axum::{
    Extension,
    extract::{Path, Query},
    response::Response,
};
use rosterd_plugin::admin::{
    Credential,
    credentials::{AcceptInvitation, CheckInvitation},
    logins::CreateFirstAdmin,
};
use serde::Deserialize;

use super::login;
use crate::{
    collection::escape,
    cookies::Notice,
    first_admin,
    submitted::Submitted,
    view::{Card, Form, Input, Page, Refusal},
    visit::Reply,
    visitor::Visitor,
};

#[derive(Deserialize)]
pub struct SetupLink {
    #[serde(default)]
    code: String,
}

pub async fn show_setup(visitor: Extension<Visitor>, Query(link): Query<SetupLink>) -> Response {
    if !first_admin::is_awaited(&visitor.site).await {
        return visitor
            .redirect("/login", Notice::new("There is an admin already. Please log in."));
    }
    setup_page(&visitor, &link.code, None)
}

fn setup_page(visitor: &Visitor, code: &str, refusal: Option<&Refusal>) -> Response {
    let form = Form::new("setup", "/setup", "Create the admin")
        .hidden("code", code)
        .input(
            Input::user_name("user", "Your user name")
                .value("admin")
                .hint("It need not be a mail address."),
        )
        .input(Input::new_password("password", "Password").focused())
        .after(refusal);
    let card = Card::untitled()
        .intro("This account will manage everything. You can add others later.")
        .with(form);
    visitor.show(Page::new("Welcome to rosterd").with(card).after(refusal))
}

pub async fn create_first_admin(visitor: Extension<Visitor>, form: Submitted) -> Response {
    let request = CreateFirstAdmin {
        code: form.text("code"),
        user: form.text("user"),
        password: form.text("password"),
    };
    match visitor.admin(Credential::None).call(&request).await {
        Ok(new) => login::enter(&visitor, &new.session, "/"),
        Err(failure) => {
            setup_page(&visitor, &request.code, Some(&Refusal::new("setup", &form, failure)))
        }
    }
}

/// The link for an invitation's secret.
pub fn invitation_link(visitor: &Visitor, secret: &str) -> String {
    format!("{}/invitation/{secret}", visitor.base_url)
}

pub async fn show_invitation(visitor: Extension<Visitor>, Path(secret): Path<String>) -> Reply {
    invitation_page(&visitor, secret, None).await
}

async fn invitation_page(
    visitor: &Visitor,
    invitation: String,
    refusal: Option<&Refusal<'_>>,
) -> Reply {
    let action = format!("/invitation/{}", escape(&invitation));
    let invited = visitor.admin(Credential::None).call(&CheckInvitation { invitation }).await?;
    let form = Form::new("invitation", &action, "Set the password")
        .input(Input::new_password("new", "New password").focused())
        .after(refusal);
    let card = Card::untitled().intro(format!("You will log in as {}.", invited.user)).with(form);
    Ok(visitor.show(Page::new("Choose your password").with(card).after(refusal)))
}

pub async fn accept_invitation(
    visitor: Extension<Visitor>,
    Path(secret): Path<String>,
    form: Submitted,
) -> Reply {
    let request = AcceptInvitation { invitation: secret, new: form.text("new") };
    let invited = match visitor.admin(Credential::None).call(&request).await {
        Ok(invited) => invited,
        Err(failure) => {
            let refusal = Refusal::new("invitation", &form, failure);
            return invitation_page(&visitor, request.invitation, Some(&refusal)).await;
        }
    };
    // A user who may not use these pages has their password all the same.
    let entered = login::try_password(&visitor, invited.user, request.new, "/").await;
    Ok(entered.unwrap_or_else(|_| visitor.redirect("/login", Notice::new("Your password is set."))))
}
