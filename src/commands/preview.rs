//! `preview`: plans the files as they are on this machine, and registers nothing.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_api::StartRun;
use plangate_base::{Code, Failure, PipelineName};
use plangate_pipeline::definition::Definition;
use plangate_run::records::intent::WorkingTree;
use plangate_spec::adjust::Options;

use super::{
    Session,
    pipelines::{check_scanned, home_of, read_pipeline},
    start,
};
use crate::{
    arguments::Preview,
    checkout::Checkout,
    sources::{self, Uploader, pipeline_files},
    terminal::{Exit, progress},
};

fn has_code(error: &anyhow::Error, code: Code) -> bool {
    error
        .downcast_ref()
        .is_some_and(|failure: &Failure| failure.code == code)
}

pub async fn run(session: &Session, options: Preview) -> Result<Exit> {
    let given = Path::new(&options.pipeline);
    let named = options
        .pipeline
        .parse::<PipelineName>()
        .ok()
        .filter(|_| !given.is_file());
    let name = match &named {
        Some(name) => name.clone(),
        None => {
            let text = read_pipeline(given)?;
            let written = plangate_scan::Pipeline {
                text: &text,
                folder: None,
            };
            match written.parse() {
                Some((_, pipeline)) => pipeline.name,
                None => check_scanned(given, &text, &Default::default())?.0.name,
            }
        }
    };
    let registered = match session
        .client
        .get::<Definition>(&format!("/pipelines/{name}"), &[])
        .await
    {
        Err(error) if named.is_none() && has_code(&error, Code::NotFound) => None,
        found => Some(found?),
    };
    let file = match registered.as_ref().filter(|_| named.is_some()) {
        Some(definition) => find_file(&name, definition)?,
        None => given.to_owned(),
    };
    let own_text = if file.is_file() {
        Some(read_pipeline(&file)?)
    } else {
        None
    };
    let preview = async |text: &str, registered_file: bool| {
        let (definition, tree) = upload(session, &file, text, registered.as_ref()).await?;
        let request = StartRun {
            variables: start::values(options.variables.clone()),
            options: Options {
                preview: true,
                downstream: options.downstream,
                stages: options.stages.clone(),
                ..Options::default()
            },
            definition: Some(definition),
            working_tree: Some(WorkingTree {
                registered_file,
                ..tree
            }),
            ..StartRun::of(name.clone())
        };
        session
            .client
            .start("/runs", &request, &options.start)
            .await
    };
    let run = match (&own_text, &registered) {
        (Some(own), Some(existing)) if own.lines().ne(existing.text.lines()) => {
            match preview(own, false).await {
                Err(error) if has_code(&error, Code::Forbidden) => {
                    progress(format!(
                        "warning: {error}, so this previews your files under the registered pipeline, without your edits to it"
                    ));
                    preview(&existing.text, true).await?
                }
                started => started?,
            }
        }
        (_, Some(existing)) => preview(&existing.text, true).await?,
        (own, None) => preview(own.as_deref().unwrap_or_default(), false).await?,
    };
    let id = run.line.id.clone();
    let exit = start::go_along(session, run, &options.start).await?;
    if options.detailed_exitcode && exit == Exit::Succeeded {
        let plans = session.client.run(&id).await?.plans;
        if plans.iter().any(|plan| plan.has_changes) {
            return Ok(Exit::Differs);
        }
    }
    Ok(exit)
}

/// Where the pipeline's file is in this checkout. One with only git sources needs none, so the file may not exist.
fn find_file(name: &PipelineName, definition: &Definition) -> Result<PathBuf> {
    let here = env::current_dir()?;
    let top = Checkout::of(&here).map_or(here.clone(), |checkout| checkout.top);
    let found = match &definition.origin {
        Some(origin) => Some(top.join(&origin.file)).filter(|file| file.is_file()),
        None => pipeline_files(&top)
            .into_iter()
            .find(|file| file.name == *name)
            .map(|file| file.path),
    };
    if found.is_none() && (definition.origin.is_some() || !definition.uploads.is_empty()) {
        let message = format!(
            "no file under {} has the pipeline `{name}`, whose paths start from it",
            top.display()
        );
        return Err(Failure::new(
            Code::InvalidRequest,
            message,
            "run this in a checkout of its repository",
        )
        .into());
    }
    Ok(found.unwrap_or_else(|| here.join(name.as_str())))
}

/// Uploads the `path` sources, and the whole checkout if a git source is its repository.
async fn upload(
    session: &Session,
    file: &Path,
    text: &str,
    registered: Option<&Definition>,
) -> Result<(Definition, WorkingTree)> {
    let home = home_of(file)?;
    let checkout = Checkout::of(&home).or_else(|| Checkout::of(&env::current_dir().ok()?));
    let written = plangate_scan::Pipeline {
        text,
        folder: Some(home.clone()),
    };
    let scanned = sources::source_scan(&[written], &home, &|source| {
        checkout.as_ref()?.folder_of(source)
    })?
    .remove(0);
    let (pipeline, _) = check_scanned(file, text, &scanned.source_scan)?;
    let uploader = Uploader {
        client: &session.client,
        pipeline: &pipeline,
        scanned: &scanned,
        home: &home,
        is_preview: true,
    };

    let origin = registered.and_then(|definition| definition.origin.clone());
    let urls = pipeline.sources().filter_map(|source| source.git.as_ref());
    let mut here: BTreeSet<&String> = urls
        .filter(|url| {
            checkout
                .as_ref()
                .is_some_and(|checkout| checkout.is_at(url))
        })
        .collect();
    here.extend(
        origin
            .as_ref()
            .filter(|_| checkout.is_some())
            .map(|origin| &origin.url),
    );
    let mut tree = WorkingTree {
        remotes: here.into_iter().cloned().collect(),
        ..WorkingTree::default()
    };
    if let Some(checkout) = checkout.as_ref().filter(|_| !tree.remotes.is_empty()) {
        let upload = uploader
            .folder(checkout.top.clone(), BTreeSet::new(), true)
            .await?;
        if !upload.root.is_empty() {
            let message = "the configuration reaches outside its repository, so it cannot be planned from git";
            return Err(Failure::new(
                Code::SourceFailed,
                message,
                "keep its modules and files inside the checkout",
            )
            .into());
        }
        tree.checkout = Some(upload.digest);
    }
    // In a pipeline from git, a `path` is a folder of the checkout.
    let uploads = if origin.is_some() && tree.checkout.is_some() {
        Default::default()
    } else {
        uploader.paths().await?
    };
    if uploads.is_empty() && tree.checkout.is_none() {
        let message = format!(
            "none of the sources of `{}` is in this folder or its checkout",
            pipeline.name
        );
        let hint = format!(
            "run this in a checkout of its repository; `plangate run {} --preview` previews what is pushed",
            pipeline.name
        );
        return Err(Failure::new(Code::InvalidRequest, message, hint).into());
    }
    Ok((
        Definition {
            text: text.to_owned(),
            uploads,
            source_scan: scanned.source_scan.clone(),
            origin,
        },
        tree,
    ))
}
