//! The manual's links, commands and YAML.

use std::{fs, path::PathBuf, process::Command};

use crate::support::*;

fn check(case: &Case, pages: &[PathBuf]) -> Ran {
    let mut python = Command::new(python());
    python
        .args(["-B", &format!("{TOP}/tests/manual.py"), PROGRAM])
        .args(pages);
    case.finish(python)
}

#[test]
fn every_page_is_in_the_index_and_has_only_links_commands_and_keys_that_exist() {
    let top = PathBuf::from(TOP);
    let files = ["docs", "examples"].map(|folder| walkdir::WalkDir::new(top.join(folder)));
    let mut pages: Vec<PathBuf> = (files.into_iter().flatten())
        .map(|entry| entry.unwrap().into_path())
        .filter(|file| file.extension().is_some_and(|ending| ending == "md"))
        .collect();
    let index = fs::read_to_string(top.join("README.md")).unwrap();
    for name in pages
        .iter()
        .filter_map(|page| page.strip_prefix(top.join("docs")).ok())
    {
        assert_has(&index, &format!("(docs/{})", name.display()));
    }
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| top.join(name)));
    check(&Case::new("manual"), &pages).exits(0);
}

#[test]
fn the_check_finds_each_kind_of_fault() {
    let case = Case::new("faults");
    let page = "# Top\n[fine](#top) [a](#gone) [b](gone.md) `plangate state pul ID` `plangate state pull ID --version V`
```console\n$ plangate run NAME --previw\n```\n```yaml\ngates: [{minimun: 2}]\n```\n";
    case.write("page.md", page);
    let faults = check(&case, &[case.path("page.md")]).exits(1).stderr;
    for fault in ["#gone", "gone.md", "state pul ID", "--previw", "minimun"] {
        assert_has(&faults, fault);
    }
    assert_eq!(faults.lines().count(), 5, "{faults}");
}
