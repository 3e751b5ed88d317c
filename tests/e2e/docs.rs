//! The manual's examples work, and its snippets are the files that they say they are.

use std::{fs, path::PathBuf};

use rosterd_tests::{Site, binary, root, run};

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let folders = ["docs", "docs/guides"].map(|folder| root().join(folder).read_dir().unwrap());
    let docs = folders.into_iter().flatten().map(|page| page.unwrap().path());
    docs.chain([root().join("README.md")])
        .filter(|page| page.extension().is_some_and(|kind| kind == "md"))
        .map(|page| {
            let text = fs::read_to_string(&page).unwrap();
            (page, text)
        })
}

#[test]
#[ignore = "needs sqlite3"]
fn each_console_example_prints_what_it_shows() {
    let mut commands = 0;
    for (page, text) in pages() {
        for block in text.split("```console\n").skip(1) {
            let site = Site::default();
            for step in format!("\n{}", block.split("\n```").next().unwrap()).split("\n$ ").skip(1)
            {
                let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                let script = format!(
                    "rosterd() {{
                        [ \"$1\" = --store ] || set -- --store sqlite:roster.db \"$@\"
                        '{}' \"$@\"
                    }}; {command}",
                    binary().display()
                );
                assert_eq!(
                    run(&mut site.program("sh", &["-c", &script]), b"").ok(),
                    shown,
                    "{}: {command}",
                    page.display()
                );
                commands += 1;
            }
        }
    }
    assert!(commands > 20);
}

#[test]
fn snippets_are_from_their_files_and_links_lead_somewhere() {
    for (page, text) in pages() {
        for snippet in text.split("\n<!-- examples/").skip(1) {
            let (file, rest) = snippet.split_once(" -->\n").unwrap();
            let lines = rest.split_once('\n').unwrap().1.split("```").next().unwrap();
            assert!(
                fs::read_to_string(root().join("examples").join(file)).unwrap().contains(lines),
                "{file}"
            );
        }
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split([')', '#']).next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            assert!(page.parent().unwrap().join(link).exists(), "{}: {link}", page.display());
        }
    }
}
