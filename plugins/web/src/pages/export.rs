//! A whole list as a CSV file. It is sent a page at a time, so its size costs no memory.

use axum::{
    Extension,
    body::Body,
    extract::{Path, Query},
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::IntoResponse,
};
use futures_util::{StreamExt, stream};
use rosterd_plugin::{
    Error,
    admin::{Failure, records::Row},
};

use super::list::Filter;
use crate::{
    collection::Collection,
    view::texts_at,
    visit::{Reply, Visit},
};

const PAGE: usize = 1000;

fn fields(collection: Collection) -> &'static [&'static str] {
    match collection {
        Collection::Users => {
            &["fullname", "disabled", "quota/bytes", "usage/mail/bytes", "last_login"]
        }
        Collection::Aliases => &["to", "disabled"],
        Collection::Domains => &["disabled", "limits/users", "limits/aliases", "limits/bytes"],
        Collection::Groups => &["disabled", "quota/bytes"],
    }
}

pub async fn send(
    Extension(visit): Extension<Visit>,
    Path(collection): Path<String>,
    Query(filter): Query<Filter>,
) -> Reply {
    let collection = Collection::of_url(&collection)?;
    let titles = ["name"].iter().chain(fields(collection)).map(|title| title.to_string()).collect();
    // The first page is read before the head is sent, so that a refusal becomes an error page.
    let (first_rows, next) = read_page(&visit, collection, &filter, "").await?;
    // With a byte order mark, a spreadsheet reads the file as UTF-8.
    let start = ["\u{feff}".into(), to_csv(vec![titles])?, first_rows].concat();
    let rest =
        stream::try_unfold((visit, filter, next), move |(visit, filter, after)| async move {
            let Some(after) = after else { return Ok(None) };
            let (rows, next) = read_page(&visit, collection, &filter, &after).await?;
            Ok::<_, Failure>(Some((rows, (visit, filter, next))))
        });
    let body = Body::from_stream(stream::iter([Ok(start)]).chain(rest));
    let file = format!("attachment; filename=\"{}.csv\"", collection.name());
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &file)], body)
        .into_response())
}

/// The rows after `after`, and the name that the next ones come after.
async fn read_page(
    visit: &Visit,
    collection: Collection,
    filter: &Filter,
    after: &str,
) -> Result<(Vec<u8>, Option<String>), Failure> {
    let page = filter.search(visit, collection, after, Some(PAGE)).await?;
    let cells = |row: Row| {
        let values = fields(collection).iter().map(|field| texts_at(&row.fields, field).join(", "));
        [row.name.clone()].into_iter().chain(values).collect()
    };
    Ok((to_csv(page.records.into_iter().map(cells).collect())?, page.next))
}

fn to_csv(rows: Vec<Vec<String>>) -> Result<Vec<u8>, Error> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.into_iter().map(as_plain_text)).map_err(Error::unavailable)?;
    }
    writer.into_inner().map_err(Error::unavailable)
}

/// A spreadsheet would run a cell that begins as a formula does. An apostrophe makes it text.
fn as_plain_text(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with(['\t', '\r']) {
        return format!("'{cell}");
    }
    cell
}
