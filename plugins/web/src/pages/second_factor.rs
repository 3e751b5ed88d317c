//! Setting up a second factor.

use axum::{Extension, extract::Path};
use rosterd_plugin::admin::credentials::{EnableTotp, ProposeTotp};

use super::{heading::user_url, security};
use crate::{
    submitted::Submitted,
    view::{Card, Control, Input, Link, Page, QrCode, Refusal, Secret},
    visit::{Reply, Visit},
};

pub async fn show(visit: Extension<Visit>, Path(name): Path<String>) -> Reply {
    page(&visit, &name, None, None).await
}

/// After a mistyped code the page has the same `key` again, since the app has it by now.
async fn page(
    visit: &Visit,
    name: &str,
    key: Option<String>,
    refusal: Option<&Refusal<'_>>,
) -> Reply {
    let proposal = visit.call(&ProposeTotp { user: name.into(), key }).await?;
    let mut form = visit
        .form("totp", &user_url(name, "totp"), "Turn it on")
        .hidden("key", &proposal.key)
        .input(Input::new("code", "The six digits that the app shows", Control::Code).required());
    if name == visit.user() {
        form = form.input(security::current_password());
    }
    let scan = Card::new("1. Scan this with an authenticator app")
        .with(QrCode::new(&proposal.uri)?)
        .with(Secret { label: "Or enter this key".into(), value: proposal.key });
    let confirm = Card::new("2. Enter the code")
        .intro("From then on your password opens only these pages. Each mail program, and webmail too, needs an app password.")
        .with(form.after(refusal));
    let page = Page::new("Set up a second factor")
        .below(Link::new("Security", user_url(name, "security")));
    Ok(visit.show(page.with(scan).with(confirm).after(refusal)))
}

pub async fn enable(
    visit: Extension<Visit>,
    Path(name): Path<String>,
    form: Extension<Submitted>,
) -> Reply {
    let request = EnableTotp {
        user: name.clone(),
        key: form.text("key"),
        code: form.text("code"),
        confirmation: security::confirmation(&form),
    };
    match visit.call(&request).await {
        Ok(recovery) => {
            let intro = "Keep these recovery codes in a safe place. If you lose your device, each lets you in once. \
                         They are not shown again. Next, make an app password for each of your mail programs.";
            let codes = Secret { label: "Recovery codes".into(), value: recovery.codes.join("\n") };
            Ok(security::show_once(&visit, &name, "The second factor is on", intro, codes))
        }
        Err(failure) => {
            page(&visit, &name, Some(request.key), Some(&Refusal::new("totp", &form, failure)))
                .await
        }
    }
}
