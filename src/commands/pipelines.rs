//! `convert`, `register`, `unregister`, `pipelines` and `pipeline`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_api::PipelineView;
use plangate_base::{Code, Failure, PipelineName, ProvisionerId, utf8, visible::visible};
use plangate_fleet::registry::registration::PipelineVersion;
use plangate_pipeline::{
    definition::Definition,
    file,
    resolve::{Files, not_uploaded},
    source_scan::{Found, SourceScan},
    syntax::Pipeline,
    yaml::{self, Problem},
};
use reqwest::Method;
use serde_json::{Value, json};

use super::Session;
use crate::{
    checkout::top_of,
    client::Client,
    render::{or_blank, table},
    sources::{self, Uploader},
    terminal::{Exit, Terminal, progress},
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
    let refuse = |cause: &dyn std::fmt::Display| {
        Failure::new(
            Code::InvalidPipeline,
            format!("{}: {cause}", file.display()),
            "name a YAML file",
        )
    };
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| {
            opened
                .take(yaml::SIZE_LIMIT as u64 + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|error| refuse(&error))?;
    if bytes.len() > yaml::SIZE_LIMIT {
        let message = format!("{}: the file is larger than 1 MiB", file.display());
        return Err(Failure::new(
            Code::InvalidPipeline,
            message,
            "split it in two",
        ));
    }
    let text = utf8::decode(file.display(), &bytes);
    Ok(text
        .map_err(|error| error.failure(Code::InvalidPipeline))?
        .to_owned())
}

/// With the Harness templates that it uses. Outside a repository, those are near it.
pub fn read_pipeline(file: &Path) -> Result<String, Failure> {
    let folder = beside(file, "");
    let of_harness = folder.ancestors().find(|above| above.ends_with(".harness"));
    let beside_pipelines = folder.parent().filter(|_| folder.ends_with("pipelines"));
    let near = of_harness.or(beside_pipelines).unwrap_or(&folder);
    let top = top_of(&folder).unwrap_or(near.to_owned());
    Ok(plangate_scan::Templates::under(&top).add_to(read_yaml(file)?))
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
        progress(visible(&format!(
            "note: {}:{}: {}",
            file.display(),
            note.line,
            note.message
        )))
    });
}

/// Checks `text`, which is that of `file`, with what is known of its sources.
pub fn check_scanned(
    file: &Path,
    text: &str,
    source_scan: &SourceScan,
) -> Result<(Pipeline, Vec<Problem>), Failure> {
    let locate = |path: &str| beside(file, path).is_dir().then(|| not_uploaded(path));
    let (checked, notes) = file::check_with(
        text,
        Files {
            locate: &locate,
            source_scan,
        },
    )
    .map_err(|problems| invalid(file, problems))?;
    tell(file, &notes);
    Ok((checked.pipeline, notes))
}

/// The folder that the file's `path` sources start from.
pub fn home_of(file: &Path) -> Result<PathBuf> {
    Ok(beside(file, "").canonicalize()?)
}

/// With no network, so one made-up root module stands for what `discover` would find in git.
pub fn check(file: &Path) -> Result<(String, Pipeline, Vec<Problem>)> {
    let text = read_pipeline(file)?;
    let written = plangate_scan::Pipeline {
        text: &text,
        folder: Some(home_of(file)?),
    };
    let mut source_scan = sources::find(&written)?;
    if let Some((text, parsed)) = written.parse() {
        let matrices = plangate_pipeline::resolve::combinations(&parsed, &text);
        let in_git =
            (0..matrices.len()).filter(|entry| parsed.discover[*entry].source.git.is_some());
        for entry in in_git {
            let made_up = Found {
                entry,
                folder: format!("root-{entry}"),
                ..Found::default()
            };
            let found = matrices[entry]
                .iter()
                .map(|combination| combination.of(&made_up));
            source_scan.found.extend(found);
        }
    }
    let (pipeline, notes) = check_scanned(file, &text, &source_scan)?;
    Ok((text, pipeline, notes))
}

pub fn listed(notes: &[Problem]) -> Vec<Value> {
    notes
        .iter()
        .map(|note| json!({"line": note.line, "message": note.message}))
        .collect()
}

pub fn convert(terminal: Terminal, file: &Path) -> Result<Exit> {
    let (text, _, notes) = check(file)?;
    let converted =
        plangate_pipeline::file::convert(&text).map_err(|problems| invalid(file, problems))?;
    terminal.print(
        &json!({"pipeline": converted, "notes": listed(&notes)}),
        |_| converted.clone(),
    )
}

pub fn warn_of_left_behind(ids: &[ProvisionerId]) {
    for id in ids {
        progress(format!(
            "warning: `{id}` is no longer in its pipeline, and its state is left behind. If it has a new name, run `plangate rename {id} NEW` \
             before that is applied; otherwise `plangate destroy {id}` or `plangate forget {id}`."
        ));
    }
}

pub async fn send(client: &Client, file: &Path) -> Result<PipelineView> {
    send_text(client, file, read_pipeline(file)?).await
}

/// Registers `text` as if it were that of `file`.
pub async fn send_text(client: &Client, file: &Path, text: String) -> Result<PipelineView> {
    let (name, definition) = upload(client, file, text, false).await?;
    let view: PipelineView = client
        .send(Method::PUT, &format!("/pipelines/{name}"), &definition)
        .await?;
    warn_of_left_behind(&view.left_behind);
    Ok(view)
}

/// Uploads the file's `path` sources, and registers nothing.
pub async fn upload(
    client: &Client,
    file: &Path,
    text: String,
    is_preview: bool,
) -> Result<(PipelineName, Definition)> {
    let home = home_of(file)?;
    let written = plangate_scan::Pipeline {
        text: &text,
        folder: Some(home.clone()),
    };
    let clones = sources::clone_searched(&written)?;
    let of_git = |source: &_| {
        clones
            .iter()
            .find(|(cloned, _)| cloned == source)
            .and_then(|(_, folder)| folder.path().canonicalize().ok())
    };
    let scanned = sources::source_scan(&[written], &home, &of_git)?.remove(0);
    let (pipeline, _) = check_scanned(file, &text, &scanned.source_scan)?;
    let uploads = Uploader {
        client,
        pipeline: &pipeline,
        scanned: &scanned,
        home: &home,
        is_preview,
    }
    .paths()
    .await?;
    Ok((
        pipeline.name,
        Definition {
            text,
            uploads,
            source_scan: scanned.source_scan,
            origin: None,
        },
    ))
}

/// Prints the file, under comments that say where each version came from.
pub async fn show(session: &Session, name: &PipelineName, version: Option<u32>) -> Result<Exit> {
    let client = &session.client;
    let history: Vec<PipelineVersion> = client
        .list(&format!("/pipelines/{name}/versions"), &[], usize::MAX)
        .await?;
    let number = version.or(history.first().map(|latest| latest.number));
    let earlier = number.filter(|number| {
        history
            .first()
            .is_none_or(|latest| latest.number != *number)
    });
    let definition: Definition = client
        .get(
            &format!("/pipelines/{name}"),
            &[("version", earlier.map(|number| number.to_string()))],
        )
        .await?;
    let shown = history.iter().find(|listed| Some(listed.number) == number);
    let found: Vec<ProvisionerId> = definition
        .source_scan
        .found
        .iter()
        .map(|found| found.identifier(name.as_str()))
        .collect();
    let document = json!({
        "name": name, "version": number, "updated_at": shown.map(|shown| shown.at), "updated_by": shown.map(|shown| &shown.by),
        "repository": shown.map(|shown| &shown.repository), "commit": shown.map(|shown| &shown.commit),
        "file": definition.origin.as_ref().map(|origin| &origin.file), "text": definition.text, "discovered": found, "history": history,
    });
    let line = |listed: &PipelineVersion| {
        let mark = if Some(listed.number) == number {
            '*'
        } else {
            ' '
        };
        let from = listed
            .repository
            .as_ref()
            .zip(listed.commit.as_ref())
            .map(|(repository, commit)| format!(", from {commit} of {repository}"));
        format!(
            "# {mark} version {}: {} by {}{}\n",
            listed.number,
            listed.at,
            listed.by,
            from.unwrap_or_default()
        )
    };
    session.terminal.print(&document, |_| {
        let discovered: String = found
            .iter()
            .map(|id| format!("# discovered: {id}\n"))
            .collect();
        format!(
            "{}{discovered}{}",
            history.iter().map(line).collect::<String>(),
            definition.text.trim_end()
        )
    })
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
