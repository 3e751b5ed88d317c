//! Checks and imports, which run in the background.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_plugin::{
    Error, Result,
    admin::{
        Failure, FailureKind,
        server::{ConfirmImport, ImportFormats, ReadTask, StartCheck, StartImport, Task, TaskKind},
    },
};
use rosterd_store::Freshness;

use super::Answered;
use crate::{Answer, Import, ImportSource, Progress, call::Call, tasks};

impl Call<'_> {
    /// A task's lines can name any record, and an import can write any field.
    fn require_tasks(&self) -> Answer<()> {
        self.require_operator()?;
        self.require_grants("checks and imports")
    }

    async fn start_task(
        &self,
        kind: TaskKind,
        work: impl FnOnce(&Progress) -> Result<String> + Send + 'static,
    ) -> Answer<Task> {
        let progress = self.admin.server()?.tasks().start(kind, self.unchecked.clone(), work)?;
        progress.share(&self.unchecked).await;
        Ok(progress.task())
    }
}

impl Answered for ImportFormats {
    async fn answer(self, call: Call<'_>) -> Answer<Vec<String>> {
        call.require_operator()?;
        Ok(call.admin.server()?.importer().formats())
    }
}

impl Answered for StartCheck {
    async fn answer(self, call: Call<'_>) -> Answer<Task> {
        call.require_tasks()?;
        let server = Arc::clone(call.admin.server()?);
        let store = call.unchecked.clone();
        call.start_task(TaskKind::Check, move |progress| server.check(&store, progress)).await
    }
}

impl Answered for StartImport {
    async fn answer(self, call: Call<'_>) -> Answer<Task> {
        call.require_tasks()?;
        let importer = call.admin.server()?.importer();
        if !importer.formats().iter().any(|format| format.eq_ignore_ascii_case(&self.format)) {
            let expected = format!("expected one of {}", importer.formats().join(", "));
            return Err(Failure::from(Error::invalid(expected)).in_field("format"));
        }
        let import = Arc::new(read_import(self)?);
        let store = call.unchecked.clone();
        let preview = move |progress: &Progress| {
            let summary = importer.import(&import, true, &store, progress)?;
            progress.keep_for_import(import);
            Ok(summary)
        };
        call.start_task(TaskKind::Preview, preview).await
    }
}

fn read_import(request: StartImport) -> Answer<Import> {
    let in_file = |reason: &str| Failure::from(Error::invalid(reason)).in_field("file");
    let source = match (request.file, request.url) {
        (Some(file), None) => {
            let bytes = BASE64_STANDARD.decode(file).map_err(|_| in_file("expected base 64"))?;
            ImportSource::File(bytes.into())
        }
        (None, Some(url)) => ImportSource::Database(url),
        _ => return Err(in_file("give either a file or a database's URL")),
    };
    let mut options = vec![format!("--format={}", request.format)];
    options.extend(request.domain.map(|domain| format!("--domain={domain}")));
    if request.replace {
        options.push("--replace".into());
    }
    options.extend(request.options);
    Ok(Import { source, options })
}

impl Answered for ConfirmImport {
    async fn answer(self, call: Call<'_>) -> Answer<Task> {
        let call = call.in_one_change();
        call.require_tasks()?;
        call.require_writing()?;
        let server = call.admin.server()?;
        let preview = server.tasks().find(&self.id);
        let Some(import) = preview.as_ref().and_then(Progress::previewed) else {
            let message = "this server has no such preview, or has imported it: make a new one";
            return Err(Failure::new(FailureKind::Absent, message));
        };
        let importer = server.importer();
        let store = call.unchecked.clone();
        let work = move |progress: &Progress| importer.import(&import, false, &store, progress);
        let task = call.start_task(TaskKind::Import, work).await?;
        preview.iter().for_each(Progress::forget_previewed);
        Ok(task)
    }
}

impl Answered for ReadTask {
    async fn answer(self, call: Call<'_>) -> Answer<Task> {
        call.require_tasks()?;
        if let Some(progress) = call.admin.server()?.tasks().find(&self.id) {
            return Ok(progress.task());
        }
        match tasks::shared(&call.unchecked).get(&self.id, Freshness::ForLogin).await? {
            Some(shared) => Ok(shared.value),
            None => {
                Err(Failure::new(FailureKind::Absent, "there is no such task; it may be too old"))
            }
        }
    }
}
