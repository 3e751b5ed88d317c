//! Progress on standard error, when that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

fn styled(bar: ProgressBar, verb: &'static str, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear)
}

/// Counts records, out of `total` if that is known.
pub fn records(verb: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(total) => styled(
            ProgressBar::new(total),
            verb,
            "{msg} {wide_bar} {human_pos}/{human_len} records, {eta} left",
        ),
        None => styled(
            ProgressBar::no_length(),
            verb,
            "{spinner} {msg} {human_pos} records in {elapsed}",
        ),
    }
}

/// Counts bytes, out of `total` if that is known.
pub fn bytes(verb: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(total) => styled(
            ProgressBar::new(total),
            verb,
            "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
        ),
        None => styled(ProgressBar::no_length(), verb, "{spinner} {msg} {bytes} in {elapsed}"),
    }
}
