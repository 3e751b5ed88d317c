//! What the forms and buttons of the security page do.

use axum::{
    Extension,
    extract::{FromRequestParts, Path},
    http::request::Parts,
    response::Response,
};
use rosterd_plugin::admin::{
    Failure,
    credentials::{
        AddAppPassword, AddToken, DeleteAppPassword, DeleteToken, DisableTotp, SetPassword,
    },
    logins::EndSessions,
};

use super::{APP_PASSWORDS, PASSWORD, TOKENS, TOTP, confirmation, page, show_once};
use crate::{
    cookies::Notice,
    pages::heading::user_url,
    submitted::Submitted,
    view::{Refusal, Secret},
    visit::{Reply, Visit},
};

/// A form that was sent from the security page of `user`.
pub struct Sent {
    visit: Visit,
    user: String,
    form: Submitted,
}

impl<S: Send + Sync> FromRequestParts<S> for Sent {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Response> {
        let (Extension(visit), Path(user), Extension(form)) =
            <(Extension<_>, Path<_>, Extension<_>)>::from_request_parts(request, state).await?;
        Ok(Self { visit, user, form })
    }
}

impl Sent {
    /// Goes back to the page, which says that the change is made.
    fn done(&self, notice: &str) -> Reply {
        Ok(self.visit.redirect(&user_url(&self.user, "security"), Notice::new(notice)))
    }

    /// Shows the page again, with the reason in the form that was refused.
    async fn refused(&self, form_id: &'static str, failure: Failure) -> Reply {
        page(&self.visit, &self.user, Some(&Refusal::new(form_id, &self.form, failure))).await
    }

    fn show_new_secret(&self, title: &str, intro: &str, value: String) -> Reply {
        let secret = Secret { label: self.form.text("label"), value };
        Ok(show_once(&self.visit, &self.user, title, intro, secret))
    }
}

pub async fn set_password(sent: Sent) -> Reply {
    let request = SetPassword {
        user: sent.user.clone(),
        new: sent.form.text("new"),
        confirmation: confirmation(&sent.form),
    };
    match sent.visit.call(&request).await {
        Ok(()) => sent.done("The password is changed. App passwords go on working."),
        Err(failure) => sent.refused(PASSWORD, failure).await,
    }
}

pub async fn disable_totp(sent: Sent) -> Reply {
    let request = DisableTotp { user: sent.user.clone(), confirmation: confirmation(&sent.form) };
    match sent.visit.call(&request).await {
        Ok(()) => sent.done("The second factor is off."),
        Err(failure) => sent.refused(TOTP, failure).await,
    }
}

pub async fn add_app_password(sent: Sent) -> Reply {
    let mut services = sent.form.all("services");
    if services.iter().any(|service| service == "smtp") {
        // Dovecot's own submission server has another name than Postfix's.
        services.push("submission".into());
    }
    let request = AddAppPassword {
        user: sent.user.clone(),
        label: sent.form.text("label"),
        services,
        expires: sent.form.optional("expires"),
        confirmation: confirmation(&sent.form),
    };
    let intro =
        format!("Enter this in the app, with the user name {}. It is not shown again.", sent.user);
    match sent.visit.call(&request).await {
        Ok(new) => sent.show_new_secret("New app password", &intro, new.secret),
        Err(failure) => sent.refused(APP_PASSWORDS, failure).await,
    }
}

pub async fn add_token(sent: Sent) -> Reply {
    let request = AddToken {
        user: sent.user.clone(),
        label: sent.form.text("label"),
        expires: sent.form.optional("expires"),
        confirmation: confirmation(&sent.form),
    };
    let intro = "Send this in the header Authorization: Bearer. It is not shown again.";
    match sent.visit.call(&request).await {
        Ok(new) => sent.show_new_secret("New token", intro, new.secret),
        Err(failure) => sent.refused(TOKENS, failure).await,
    }
}

pub async fn delete_app_password(sent: Sent) -> Reply {
    let request = DeleteAppPassword { user: sent.user.clone(), label: sent.form.text("label") };
    sent.visit.call(&request).await?;
    sent.done("The app password is removed.")
}

pub async fn delete_token(sent: Sent) -> Reply {
    let request = DeleteToken { user: sent.user.clone(), label: sent.form.text("label") };
    sent.visit.call(&request).await?;
    sent.done("The token is removed.")
}

pub async fn end_sessions(sent: Sent) -> Reply {
    sent.visit.call(&EndSessions { user: sent.user.clone() }).await?;
    sent.done("The sessions have ended.")
}
