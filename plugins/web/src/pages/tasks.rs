//! The check and the import, which run in the background, and the page that shows their progress.

use askama::Template;
use axum::{
    Extension,
    extract::Path,
    response::{IntoResponse, Redirect},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_plugin::admin::server::{
    ConfirmImport, ImportFormats, ReadTask, StartCheck, StartImport, Task, TaskKind, TaskState,
};

use crate::{
    collection::escape,
    submitted::{MAX_UPLOAD, Submitted},
    view::{Card, Control, Input, Link, Page, Refusal, Row, count, sentence},
    visit::{Reply, Visit},
};

#[derive(Template)]
#[template(path = "task.html")]
struct Progress<'a> {
    task: &'a Task,
}

fn url_of(task: &Task) -> String {
    format!("/tasks/{}", escape(&task.id))
}

fn follow(task: &Task) -> Reply {
    Ok(Redirect::to(&url_of(task)).into_response())
}

pub async fn show_check(visit: Extension<Visit>) -> Reply {
    visit.require_operator()?;
    let intro = "This reads every record, and lists values that rosterd cannot use, references that lead \
                 nowhere, and aliases that loop. It changes nothing.";
    let start = visit.button("/check", "Start the check").shown_if(true).primary();
    Ok(visit.show(Page::new("Check").with(Card::untitled().intro(intro).with(start))))
}

pub async fn start_check(visit: Extension<Visit>) -> Reply {
    follow(&visit.call(&StartCheck {}).await?)
}

pub async fn show_import(visit: Extension<Visit>) -> Reply {
    import_page(&visit, None).await
}

async fn import_page(visit: &Visit, refusal: Option<&Refusal<'_>>) -> Reply {
    let formats =
        visit.call(&ImportFormats {}).await?.into_iter().map(|format| (format.clone(), format));
    let formats = [(String::new(), "Choose one".into())].into_iter().chain(formats).collect();
    let file_hint =
        format!("At most {} MiB. For a larger one, use rosterd import.", MAX_UPLOAD >> 20);
    let options_hint =
        "Options of rosterd import, one on each line, such as --mail-base=/var/vmail.";
    let form = visit
        .form("import", "/import", "Show a preview")
        .input(Input::new("format", "What it is", Control::Select(formats)).required())
        .input(Input::new("file", "The file", Control::File).hint(file_hint))
        .input(
            Input::line("url", "Or a panel's database")
                .placeholder("mysql://user:password@host/postfix"),
        )
        .input(Input::line("domain", "Domain").hint("It is added to names that have none."))
        .input(Input::new("replace", "Overwrite records that exist and differ", Control::Checkbox))
        .input(Input::new("options", "Further options", Control::Lines).hint(options_hint))
        .after(refusal);
    let card =
        Card::untitled().intro("You see what would happen before anything is written.").with(form);
    Ok(visit.show(Page::new("Import accounts").with(card).after(refusal)))
}

pub async fn start_import(visit: Extension<Visit>, form: Extension<Submitted>) -> Reply {
    let options = form.text("options");
    let request = StartImport {
        format: form.text("format"),
        file: form.file.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes)),
        url: form.optional("url"),
        domain: form.optional("domain"),
        replace: form.has("replace"),
        options: options.lines().filter_map(option_in).collect(),
    };
    match visit.call(&request).await {
        Ok(task) => follow(&task),
        Err(failure) => import_page(&visit, Some(&Refusal::new("import", &form, failure))).await,
    }
}

/// A line such as `--mail-base /var/vmail` as one argument; none if it is blank.
fn option_in(line: &str) -> Option<String> {
    match line.trim().split_once(['=', ' ']) {
        Some((name, value)) => Some(format!("{name}={}", value.trim())),
        None if line.trim().is_empty() => None,
        None => Some(line.trim().into()),
    }
}

pub async fn confirm_import(visit: Extension<Visit>, Path(id): Path<String>) -> Reply {
    follow(&visit.call(&ConfirmImport { id }).await?)
}

pub async fn show(visit: Extension<Visit>, Path(id): Path<String>) -> Reply {
    let task = visit.call(&ReadTask { id }).await?;
    let mut card =
        Card::untitled().with(Progress { task: &task }).live_if(task.state == TaskState::Running);
    let next_steps = match (task.kind, task.state) {
        (_, TaskState::Running) => vec![Link::new("Reload", url_of(&task)).into()],
        (TaskKind::Check, _) => vec![visit.button("/check", "Check again").shown_if(true).into()],
        (TaskKind::Preview, TaskState::Done) => vec![
            visit.button(&format!("{}/confirm", url_of(&task)), "Import now").primary().into(),
            Link::new("Cancel", "/import").into(),
        ],
        (TaskKind::Import, TaskState::Done) => {
            vec![Link::new("Go to the users", "/users").primary().into()]
        }
        (_, TaskState::Failed) => vec![Link::new("Try again", "/import").button().into()],
    };
    card = card.with(Row(next_steps));
    let title = match task.kind {
        TaskKind::Check => "Check",
        TaskKind::Preview => "Preview of the import",
        TaskKind::Import => "Import",
    };
    Ok(visit.show(Page::new(title).with(card)))
}
