//! What holds for every format, however a file was saved or damaged.

use rosterd_import::{Format, Reader};
use rosterd_plugin::{Error, Key, Node};

use crate::{DES, fixture, import, read, refusal};

fn records(format: Format, file: &str) -> Vec<(Key, Node)> {
    import(format, file).records.into_iter().map(|record| (record.key, record.node)).collect()
}

#[test]
fn line_ends_marks_and_blank_lines_change_nothing() {
    for format in Format::ALL {
        let clean = fixture(format);
        assert!(!records(format, &clean).is_empty());
        for saved in [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', " \n"),
            clean.trim_end().to_owned(),
            format!("\u{feff}{clean}"),
            format!("\n \n{clean}\n\t\n"),
        ] {
            assert_eq!(records(format, &saved), records(format, &clean), "{format}: {saved:?}");
        }
    }
}

#[test]
fn a_file_in_another_encoding_is_refused_with_the_line() {
    for format in Format::ALL {
        let clean = fixture(format);
        let line = clean.lines().count() + 1;
        let error = refusal(format, [clean.as_bytes(), b"Ren\xe9e"].concat());
        assert!(error.starts_with(&format!("line {line}: it is not UTF-8")), "{format}: {error}");
    }
}

#[test]
fn lines_that_end_in_cr_alone_are_refused() {
    assert!(
        refusal(Format::Htpasswd, format!("amy:{DES}\rbob:{DES}\r")).contains("a CR ends a line")
    );
}

#[test]
fn no_file_read_as_any_format_shows_a_password_in_a_message() {
    for (written, taken) in Format::ALL.into_iter().flat_map(|a| Format::ALL.map(|b| (a, b))) {
        let said = match read(&Reader::new(taken), fixture(written).as_bytes()) {
            Ok(import) => import.notes.join("\n"),
            Err(error) => error.to_string(),
        };
        assert!(!said.contains("secret") && !said.contains(DES), "{written} as {taken}: {said}");
    }
}

#[test]
fn a_damaged_file_gives_records_or_an_error_with_a_line() {
    for format in Format::ALL {
        let clean = fixture(format);
        for index in 0..clean.len() {
            for damage in ["", ":", "\"", "\n", "é"] {
                let damaged = [&clean[..index], damage, &clean[index + 1..]].concat();
                if let Err(error) = read(&Reader::new(format), damaged.as_bytes()) {
                    assert!(error.to_string().starts_with("line "), "{format}: {error}");
                }
            }
        }
    }
}

#[test]
fn an_error_from_the_caller_ends_the_reading_unchanged() {
    for format in Format::ALL {
        let full = Error::unavailable("the disk is full");
        let result = Reader::new(format).read(fixture(format).as_bytes(), |_| Err(full.clone()));
        assert_eq!(result, Err(full));
    }
}

#[test]
fn a_format_is_found_by_its_name_in_any_case() {
    for format in Format::ALL {
        assert_eq!(format.name().to_uppercase().parse(), Ok(format));
    }
    assert!("vsftpd".parse::<Format>().unwrap_err().to_string().contains("pure-ftpd, proftpd"));
}
