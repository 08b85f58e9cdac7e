//! `validate`, `convert`, `register`, `unregister` and `pipelines`.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_api::{PipelineView, UploadKind};
use plangate_base::{Code, Failure, PipelineName};
use plangate_pipeline::{
    syntax::{Definition, Pipeline, Provisioner, Upload},
    yaml::{self, Problem},
};
use reqwest::Method;
use serde_json::{Value, json};

use super::Session;
use crate::{
    client::Client,
    pack,
    render::{or_blank, table},
    terminal::{Exit, Terminal, plain, progress},
};

/// Every problem with its file, line and hint. The last hint is the failure's own.
pub fn invalid(file: &Path, mut problems: Vec<Problem>) -> Failure {
    let place = |problem: &Problem| {
        format!(
            "{}:{}:{}: {}",
            file.display(),
            problem.line,
            problem.column,
            problem.message
        )
    };
    let last = problems.pop();
    let mut lines: Vec<String> = problems
        .iter()
        .map(|problem| format!("{}\nhint: {}", place(problem), problem.hint))
        .collect();
    lines.extend(last.iter().map(place));
    Failure::new(
        Code::InvalidPipeline,
        lines.join("\nerror: "),
        last.map(|problem| problem.hint).unwrap_or_default(),
    )
}

pub fn read_yaml(file: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    // A few bytes past the limit are enough for the reader to refuse it.
    File::open(file)
        .and_then(|opened| {
            opened
                .take(yaml::SIZE_LIMIT as u64 + 4)
                .read_to_string(&mut text)
        })
        .map_err(|error| {
            Failure::new(
                Code::InvalidPipeline,
                format!("{}: {error}", file.display()),
                "name a YAML file, saved as UTF-8",
            )
        })?;
    Ok(text)
}

pub fn beside(file: &Path, path: &str) -> PathBuf {
    std::path::absolute(file)
        .unwrap_or_else(|_| file.to_owned())
        .with_file_name("")
        .join(path)
}

/// What will not work quite as it did in Harness.
fn tell(file: &Path, notes: &[Problem]) {
    notes.iter().for_each(|note| {
        progress(plain(&format!(
            "note: {}:{}: {}",
            file.display(),
            note.line,
            note.message
        )))
    });
}

fn check(file: &Path) -> Result<(String, Pipeline, Vec<Problem>), Failure> {
    let text = read_yaml(file)?;
    let (checked, notes) =
        plangate_pipeline::harness::check(&text, &|path| beside(file, path).is_dir())
            .map_err(|problems| invalid(file, problems))?;
    tell(file, &notes);
    Ok((text, checked.pipeline, notes))
}

fn listed(notes: &[Problem]) -> Vec<Value> {
    notes
        .iter()
        .map(|note| json!({"line": note.line, "message": note.message}))
        .collect()
}

pub fn convert(terminal: Terminal, file: &Path) -> Result<Exit> {
    let (text, _, notes) = check(file)?;
    let converted =
        plangate_pipeline::harness::convert(&text).map_err(|problems| invalid(file, problems))?;
    terminal.print(
        &json!({"pipeline": converted, "notes": listed(&notes)}),
        |_| converted.clone(),
    )
}

pub fn validate(terminal: Terminal, file: &Path) -> Result<Exit> {
    let (_, pipeline, notes) = check(file)?;
    terminal.print(
        &json!({"valid": true, "name": pipeline.name, "notes": listed(&notes)}),
        |_| {
            format!(
                "{} is a valid pipeline, named {}",
                file.display(),
                pipeline.name
            )
        },
    )
}

pub async fn send(client: &Client, file: &Path) -> Result<PipelineView> {
    let (name, definition) = upload(client, file).await?;
    client
        .send(Method::PUT, &format!("/pipelines/{name}"), &definition)
        .await
}

/// Uploads the file's `path` sources, and registers nothing.
pub async fn upload(client: &Client, file: &Path) -> Result<(PipelineName, Definition)> {
    let (text, pipeline, _) = check(file)?;
    let mut paths: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
    let files = || pipeline.layers().flat_map(Provisioner::files);
    let named: Vec<&str> = files()
        .filter_map(|file| file.path.as_deref())
        .filter(|path| !path.starts_with('/'))
        .collect();
    let sources = pipeline.layers().filter_map(|keys| keys.source.as_ref());
    for source in sources.chain(files().filter_map(|file| file.source.as_ref())) {
        if let Some(path) = &source.path {
            paths
                .entry(path)
                .or_default()
                .push(source.folder.as_deref().unwrap_or_default());
        }
    }
    let (archive, mut uploads) = (tempfile::NamedTempFile::new()?, BTreeMap::new());
    for (path, folders) in paths {
        let known =
            Some(folders).filter(|folders| !folders.iter().any(|folder| folder.contains("<+")));
        let root = pack::source(&beside(file, path), known, &named, archive.path())?;
        uploads.insert(
            path.clone(),
            Upload {
                digest: client.upload(UploadKind::Source, archive.path()).await?,
                root,
            },
        );
    }
    Ok((pipeline.name, Definition { text, uploads }))
}

pub async fn register(session: &Session, file: &Path) -> Result<Exit> {
    session
        .terminal
        .print(&send(&session.client, file).await?, |view| {
            format!("Registered {}", view.name)
        })
}

pub async fn unregister(session: &Session, name: &PipelineName) -> Result<Exit> {
    let view: PipelineView = session
        .client
        .send(Method::DELETE, &format!("/pipelines/{name}"), &json!({}))
        .await?;
    session.terminal.print(&view, |view| {
        format!("Unregistered {}; its state and outputs are kept", view.name)
    })
}

pub async fn list(session: &Session) -> Result<Exit> {
    let pipelines: Vec<PipelineView> = session.client.list("/pipelines", &[], usize::MAX).await?;
    let row = |view: &PipelineView| {
        [
            view.name.to_string(),
            view.updated_at.to_string(),
            view.updated_by.clone(),
            or_blank(&view.description),
        ]
    };
    session.terminal.print(&pipelines, |pipelines| {
        table(
            ["NAME", "UPDATED", "BY", "DESCRIPTION"],
            pipelines.iter().map(row),
        )
    })
}
