//! A request of someone who is logged in.

use std::ops::Deref;

use axum::{
    Extension,
    extract::Request,
    http::{Method, StatusCode, Uri, header::REFERER},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use rosterd_plugin::{
    Error,
    admin::{
        self, Admin, Credential, Failure, FailureKind,
        logins::{Me, WhoAmI},
        records::Written,
    },
    fields::Role,
};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{
    collection::{Collection, url_with},
    cookies::Notice,
    submitted::Submitted,
    view::{Button, Form, Layout, Link, Page, sentence},
    visitor::Visitor,
};

/// What a handler answers.
pub type Reply = Result<Response, Refused>;

/// A failure that is shown as a page of its own.
pub struct Refused(pub Failure);

impl From<Failure> for Refused {
    fn from(failure: Failure) -> Self {
        Self(failure)
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error.into())
    }
}

/// The response only carries the failure. The middleware makes the page, since it has the layout.
impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, Extension(self.0)).into_response()
    }
}

#[derive(Clone)]
pub struct Visit {
    visitor: Visitor,
    admin: Admin,
    pub me: Me,
    /// What each form must send back. Only a page of this session knows it.
    csrf_token: String,
    /// The path of the URL that was asked for.
    pub path: String,
}

impl Deref for Visit {
    type Target = Visitor;

    fn deref(&self) -> &Visitor {
        &self.visitor
    }
}

impl Visit {
    async fn of(visitor: Visitor, path: &str) -> Result<Self, Failure> {
        let session = visitor.session.clone().unwrap_or_default();
        let csrf_token = hex::encode(Sha256::digest(format!("csrf {session}")));
        let admin = visitor.admin(Credential::Session(session));
        let me = admin.call(&WhoAmI {}).await?;
        Ok(Self { visitor, admin, me, csrf_token, path: path.into() })
    }

    /// Makes a request as the person who is logged in.
    pub async fn call<R: admin::Request>(&self, request: &R) -> Result<R::Reply, Failure> {
        self.admin.call(request).await
    }

    pub fn user(&self) -> &str {
        self.me.user.as_deref().unwrap_or_default()
    }

    pub fn is_operator(&self) -> bool {
        self.me.role == Role::Operator
    }

    /// For a page that makes no request which the host could refuse.
    pub fn require_operator(&self) -> Result<(), Error> {
        if self.is_operator() { Ok(()) } else { Err(Error::denied("only an operator can do this")) }
    }

    /// Whether they manage anything.
    pub fn is_admin(&self) -> bool {
        self.me.role >= Role::Admin
    }

    pub fn can_write(&self) -> bool {
        !self.me.is_read_only
    }

    /// A form that changes something. `id` sets it apart from the page's other forms.
    pub fn form(&self, id: &'static str, action: &str, submit: &str) -> Form {
        Form::new(id, action, submit).hidden("csrf", &self.csrf_token).enabled_if(self.can_write())
    }

    /// A button that changes something.
    pub fn button(&self, action: &str, label: &str) -> Button {
        Button::new(action, label).hidden("csrf", &self.csrf_token).shown_if(self.can_write())
    }

    pub fn csrf_token(&self) -> &str {
        &self.csrf_token
    }

    pub fn show(&self, page: Page) -> Response {
        self.show_with(page, self.notice.clone())
    }

    /// Shows a page that says what has been written, and offers to undo it.
    pub fn show_after(&self, page: Page, what: &str, written: Written) -> Response {
        self.show_with(page, Some(notice_about(what, written)))
    }

    fn show_with(&self, page: Page, notice: Option<Notice>) -> Response {
        let undo = notice.as_ref().and_then(|notice| notice.undo.as_deref());
        let layout = Layout {
            page,
            undo: undo.map(|id| crate::pages::history::undo_button(self, id)),
            notice,
            navigation: self.navigation(),
            user: Some(Link::new(self.user(), Collection::Users.url_of(self.user()))),
            log_out: Some(self.button("/logout", "Log out").shown_if(true)),
            is_read_only: self.me.is_read_only,
        };
        layout.into_response()
    }

    /// Sends the browser on to a page that says what has been written, and offers to undo it.
    pub fn redirect_after(&self, url: &str, what: &str, written: Written) -> Response {
        self.redirect(url, notice_about(what, written))
    }

    fn navigation(&self) -> Vec<Link> {
        let pages = [
            (Role::Operator, "Overview", "/"),
            (Role::Admin, "Domains", "/domains"),
            (Role::Admin, "Users", "/users"),
            (Role::Admin, "Aliases", "/aliases"),
            (Role::Operator, "Groups", "/groups"),
            (Role::Admin, "History", "/history"),
            (Role::Operator, "Online", "/online"),
            (Role::Operator, "Bans", "/bans"),
            (Role::Operator, "Status", "/status"),
            (Role::Operator, "Check", "/check"),
            (Role::Operator, "Import", "/import"),
            (Role::Operator, "Tree", "/tree"),
        ];
        let section = self.path.trim_start_matches("/new").split('/').nth(1).unwrap_or_default();
        let open_pages = pages.into_iter().filter(|(role, _, _)| *role <= self.me.role);
        open_pages
            .map(|(_, label, url)| Link::new(label, url).current_if(url[1..] == *section))
            .collect()
    }

    /// Reads the form of a `POST`, and checks that it comes from one of this session's pages.
    async fn accept(&self, request: Request) -> Result<Request, Failure> {
        let mut request = if request.method() == Method::POST {
            let (submitted, mut request) =
                Submitted::take_from(request, self.is_operator()).await?;
            if !bool::from(submitted.text("csrf").as_bytes().ct_eq(self.csrf_token.as_bytes())) {
                let reason = "this form is from an earlier login: open its page again";
                return Err(Failure::new(FailureKind::Denied, reason));
            }
            request.extensions_mut().insert(submitted);
            request
        } else {
            request
        };
        request.extensions_mut().insert(self.clone());
        Ok(request)
    }
}

fn notice_about(what: &str, written: Written) -> Notice {
    let warnings = written.warnings.iter().map(|warning| sentence(warning));
    let text = Vec::from_iter([what.to_owned()].into_iter().chain(warnings)).join(" ");
    Notice { text, undo: written.id, is_warning: !written.warnings.is_empty() }
}

/// Sends someone whose session has ended to the login, and from there back to where they were.
fn login_page_for(visitor: &Visitor, request: &Request) -> Response {
    let login_url =
        |next: &str| url_with("/login", &[("next", if next == "/" { "" } else { next })]);
    if request.method() != Method::POST {
        return Redirect::to(&login_url(&request.uri().to_string())).into_response();
    }
    let referer = request.headers().get(REFERER).and_then(|url| Uri::try_from(url.as_bytes()).ok());
    let page = referer.as_ref().and_then(Uri::path_and_query).map_or("", |page| page.as_str());
    let text = "Your session has ended, so that was not saved. Please log in again.";
    visitor.redirect(&login_url(page), Notice { is_warning: true, ..Notice::new(text) })
}

/// Runs around each page that needs a login.
pub async fn require_login(
    Extension(visitor): Extension<Visitor>,
    request: Request,
    next: Next,
) -> Reply {
    let login_page = login_page_for(&visitor, &request);
    let visit = match Visit::of(visitor, request.uri().path()).await {
        Err(failure) if failure.kind == FailureKind::NotLoggedIn => return Ok(login_page),
        visit => visit?,
    };
    let mut response = match visit.accept(request).await {
        Ok(request) => next.run(request).await,
        Err(failure) => Refused(failure).into_response(),
    };
    match response.extensions_mut().remove::<Failure>() {
        Some(failure) if failure.kind == FailureKind::NotLoggedIn => Ok(login_page),
        Some(failure) => Ok(visit.show(Page::of_failure(&failure))),
        None => Ok(response),
    }
}
