//! Starts the previews of a pull request.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::{
    Code, Digest, Failure, ProvisionerId, RunId,
    text::{list, suggest},
};
use plangate_fleet::{
    provisioner::Provisioner,
    pull_request::{Preview, Previews, Thread},
};
use plangate_pipeline::{
    branch::Branch,
    definition::Definition,
    project::Right,
    survey::{Merge, Surveyed},
};
use plangate_run::records::intent::{Cause, Intent, WorkingTree};
use plangate_spec::adjust::Options;

use super::{edits, look::Look};
use crate::{
    access::caller::Caller,
    control::errors::refusal,
    fleet::followers::{Follower, followers, wanted},
    registry::{definitions::store_for_preview, pipelines::with_defaults, surveys::Wanted},
    runs::start::start_once,
};

/// What a runner and the host say of one commit, for these pipelines.
struct Inspection<'a> {
    look: &'a Look<'a>,
    commit: &'a str,
    pipelines: Vec<Follower>,
    /// `None` if the host does not list them all.
    changed: Option<BTreeSet<String>>,
    /// `None` if nothing follows the branch.
    surveyed: Option<Result<Surveyed, Failure>>,
}

struct Touched {
    /// All that follow the branch, each with whether it reads a changed file.
    provisioners: BTreeMap<ProvisionerId, bool>,
    /// Set if the commit has other root modules or other dependencies than the branch.
    definition: Option<Digest>,
}

impl Touched {
    fn affected(&self) -> BTreeSet<ProvisionerId> {
        let touched = self
            .provisioners
            .iter()
            .filter(|(_, is_touched)| **is_touched);
        touched.map(|(id, _)| id.clone()).collect()
    }
}

/// The pipelines that preview the pull request. A survey may run a fork's own commands, and only they can allow that.
async fn previewing(look: &Look<'_>) -> Result<Vec<Follower>> {
    let mut all = followers(look.caller, &look.branch(), |entry| {
        entry.triggers.pull_request.is_some()
    })
    .await?;
    all.retain(|follower| follower.entry.triggers.forks || !look.request.fork);
    Ok(all)
}

async fn cancel(look: &Look<'_>, previews: Vec<&Preview>, why: &str) -> Result<()> {
    let control = look.caller.control;
    let reason = Failure::new(
        Code::Cancelled,
        why,
        "a newer preview takes this one's place",
    );
    for run in previews
        .into_iter()
        .filter_map(Preview::last_run)
        .collect::<Vec<_>>()
    {
        if let Some(part) = control.under_way(run).await? {
            control.cancel(&part.id, &reason).await?;
        }
    }
    Ok(())
}

async fn catch_up(look: &Look<'_>, thread: &mut Thread) -> Result<()> {
    let request = &look.request;
    if !thread.is_at(&request.head, &request.base) {
        cancel(
            look,
            thread.previews.values().collect(),
            "the pull request has a newer commit",
        )
        .await?;
        thread.move_to(&request.head, &request.base);
    }
    Ok(())
}

/// Starts those that its last commit lacks.
pub async fn automatic(look: &Look<'_>, thread: &mut Thread) -> Result<()> {
    catch_up(look, thread).await?;
    let request = &look.request;
    let mut pipelines = previewing(look).await?;
    pipelines.retain(|Follower { entry, .. }| {
        (entry.triggers.drafts || !request.draft) && !thread.previews.contains_key(&entry.name)
    });
    let lacks_edits = thread.edits.is_none() && look.branch().entries().next().is_some();
    if pipelines.is_empty() && (!lacks_edits || request.fork || request.draft) {
        return Ok(());
    }
    let inspection = Inspection::of(look, &request.head, pipelines).await?;
    inspection.note_in(thread).await?;
    let previews = inspection.start_all(thread).await?;
    thread.previews.extend(previews);
    Ok(())
}

pub async fn of_queue(look: &Look<'_>, thread: &mut Thread, commit: &str) -> Result<()> {
    match &thread.queued {
        Some((known, _)) if known == commit => return Ok(()),
        Some((_, previews)) => {
            cancel(
                look,
                previews.values().collect(),
                "the merge queue has a newer commit",
            )
            .await?
        }
        None => {}
    }
    let pipelines = previewing(look).await?;
    if !pipelines.is_empty() {
        let previews = Inspection::of(look, commit, pipelines)
            .await?
            .start_all(thread)
            .await?;
        thread.queued = Some((commit.to_owned(), previews));
    }
    Ok(())
}

/// For `plangate plan`. `once` is the same for every try of the command.
pub async fn asked_for(
    look: &Look<'_>,
    thread: &mut Thread,
    commenter: &Caller,
    named: &BTreeSet<ProvisionerId>,
    once: &str,
) -> Result<()> {
    catch_up(look, thread).await?;
    let mut pipelines = previewing(look).await?;
    let first_team = pipelines.first().map(|follower| follower.entry.team.clone()).ok_or_else(|| {
        let hint = "a pipeline needs `triggers: {pull_request: preview}`, and for a fork `forks: true`";
        Failure::new(Code::NotFound, "no pipeline previews this pull request", hint)
    })?;
    pipelines.retain(|follower| commenter.may(follower.entry.team.as_deref(), Right::Start));
    if pipelines.is_empty() {
        commenter.require(first_team.as_deref(), Right::Start)?;
    }
    let inspection = Inspection::of(look, &look.request.head, pipelines).await?;
    let all_touched = inspection.touched().await?;
    let known = || {
        all_touched
            .iter()
            .flatten()
            .flat_map(|touched| touched.provisioners.keys())
    };
    if let Some(unknown) = named.iter().find(|id| known().all(|other| other != *id)) {
        let message = format!("no pipeline that you may start plans `{unknown}` from this branch");
        let hint = suggest(unknown.as_str(), "provisioners", known().take(50));
        return Err(Failure::new(Code::NotFound, message, hint).into());
    }
    let has_base_moved = inspection.merge() != thread.merge;
    inspection.note_in(thread).await?;

    for (follower, touched) in inspection.pipelines.iter().zip(all_touched) {
        let name = &follower.entry.name;
        let is_its = |id: &&ProvisionerId| {
            touched
                .as_ref()
                .is_ok_and(|touched| touched.provisioners.contains_key(*id))
        };
        let mut chosen: BTreeSet<ProvisionerId> = named.iter().filter(is_its).cloned().collect();
        if chosen.is_empty() && !named.is_empty() {
            continue;
        }
        let before = thread.previews.get(name);
        let has_ended = match before.and_then(Preview::last_run) {
            Some(run) => look.caller.control.under_way(run).await?.is_none(),
            None => true,
        };
        // A status speaks for the whole pipeline, so all that no earlier run stands for is planned too.
        let is_partial = !chosen.is_empty()
            && has_ended
            && !has_base_moved
            && before.is_some_and(Preview::can_be_added_to);
        if !is_partial {
            cancel(
                look,
                Vec::from_iter(before),
                "the pull request is planned again",
            )
            .await?;
            chosen.extend(touched.iter().flat_map(Touched::affected));
        }
        let new = Preview::new(
            inspection
                .start(follower, touched, chosen, commenter, once)
                .await?,
        );
        let new = match before {
            Some(before) => new.after(before, is_partial, look.caller.control.now()),
            None => new,
        };
        thread.previews.insert(name.clone(), new);
    }
    Ok(())
}

/// How the pull request's last commit stands to its branch at this moment.
pub async fn merge_now(look: &Look<'_>, pipelines: &[Follower]) -> Result<Merge> {
    let Some(wanted) = wanted(&look.branch(), pipelines) else {
        return Ok(Merge::Unknown);
    };
    let wanted = Wanted {
        commit: Some(look.request.head.clone()),
        patterns: Vec::new(),
        with_terragrunt: false,
        ..wanted
    };
    Ok(look
        .caller
        .control
        .survey(&look.caller.configured, wanted)
        .await?
        .merge)
}

impl<'a> Inspection<'a> {
    async fn of(look: &'a Look<'a>, commit: &'a str, pipelines: Vec<Follower>) -> Result<Self> {
        let (mut changed, mut surveyed) = (None, None);
        if let Some(wanted) = wanted(&look.branch(), &pipelines) {
            changed = look.git_host.changed_files(&look.request).await?;
            let wanted = Wanted {
                commit: Some(commit.to_owned()),
                given: pipelines.iter().map(Follower::file).collect(),
                ..wanted
            };
            let found = refusal(
                look.caller
                    .control
                    .survey(&look.caller.configured, wanted)
                    .await,
            )?;
            surveyed = Some(found.inspect_err(|failure| {
                tracing::warn!("going by what the live revisions read: {failure}")
            }));
        }
        Ok(Self {
            look,
            commit,
            pipelines,
            changed,
            surveyed,
        })
    }

    fn surveyed(&self) -> Option<&Surveyed> {
        self.surveyed.as_ref()?.as_ref().ok()
    }

    fn merge(&self) -> Merge {
        self.surveyed()
            .map(|surveyed| surveyed.merge.clone())
            .unwrap_or_default()
    }

    /// Keeps how the commit stands to its branch, and what it does to pipeline files.
    async fn note_in(&self, thread: &mut Thread) -> Result<()> {
        thread.merge = self.merge();
        let branch = self.look.branch();
        let room = self.look.git_host.comment_limit() / 3;
        thread.edits = match self
            .surveyed
            .as_ref()
            .filter(|_| branch.entries().next().is_some())
        {
            Some(Ok(surveyed)) => Some(
                edits::describe(
                    self.look.caller,
                    &branch,
                    surveyed,
                    self.changed.as_ref(),
                    room,
                )
                .await?,
            ),
            Some(Err(failure)) => Some(edits::unreadable(failure)),
            None => None,
        };
        Ok(())
    }

    /// One for each pipeline.
    async fn touched(&self) -> Result<Vec<Result<Touched, Failure>>> {
        let (caller, branch) = (self.look.caller, self.look.branch());
        let mut all = Vec::new();
        for (index, follower) in self.pipelines.iter().enumerate() {
            let own = self.surveyed().map(|surveyed| (surveyed, index));
            all.push(refusal(
                touched(caller, &branch, follower, own, self.changed.as_ref()).await,
            )?);
        }
        Ok(all)
    }

    async fn start_all(&self, thread: &Thread) -> Result<Previews> {
        let author = self.look.git_host.account(&self.look.request.author);
        let starter = Caller::automatic(self.look.caller.control, &author).await?;
        // A commit that comes back after a force-push is planned afresh.
        let once = format!("{} {}", thread.nonce, thread.touched_at.0);
        let mut previews = Previews::new();
        for (follower, touched) in self.pipelines.iter().zip(self.touched().await?) {
            let chosen = touched.iter().flat_map(Touched::affected).collect();
            let run = self
                .start(follower, touched, chosen, &starter, &once)
                .await?;
            previews.insert(follower.entry.name.clone(), Preview::new(run));
        }
        Ok(previews)
    }

    /// The run that previews the `provisioners`, or why there can be none.
    async fn start(
        &self,
        follower: &Follower,
        touched: Result<Touched, Failure>,
        provisioners: BTreeSet<ProvisionerId>,
        starter: &Caller,
        once: &str,
    ) -> Result<Result<Option<RunId>, Failure>> {
        let request = &self.look.request;
        let definition = match touched {
            Err(failure) => return Ok(Err(failure)),
            Ok(_) if provisioners.is_empty() => return Ok(Ok(None)),
            Ok(touched) => touched.definition,
        };
        let merged_with = match self.merge() {
            Merge::Conflicts(files) => {
                let message = format!("it conflicts with {} in {}", request.base, list(files));
                return Ok(Err(Failure::new(
                    Code::Conflict,
                    message,
                    "merge or rebase it",
                )));
            }
            Merge::Behind(base) => Some(base),
            Merge::UpToDate | Merge::Unknown => None,
        };
        let control = self.look.caller.control;
        let note = |record: &mut Provisioner| {
            if record.owner.is_some() {
                record.note_preview(&self.look.key);
            }
        };
        let records = follower
            .records
            .iter()
            .filter(|(id, _)| provisioners.contains(*id));
        control
            .change_provisioners(
                records
                    .map(|(id, record)| (id.clone(), record.clone()))
                    .collect(),
                &note,
            )
            .await?;
        let cause = Cause::PullRequest {
            pull_request: self.look.key.clone(),
            base: request.base.clone(),
            commit: self.commit.to_owned(),
            provisioners,
            merged_with,
            fork: request.fork,
        };
        let options = Options {
            preview: true,
            downstream: true,
            ..Options::default()
        };
        let tree = definition.map(|_| WorkingTree {
            registered_file: true,
            ..WorkingTree::default()
        });
        let intent = Intent::run(follower.entry.name.clone(), options, Some(cause), None)
            .of_definition(definition, tree);
        let once = format!("{once} {}", serde_json::to_string(&intent)?);
        Ok(refusal(start_once(starter, &once, intent).await)?.map(|run| Some(run.id)))
    }
}

/// What the `changed` files mean for one pipeline. `surveyed` comes with the pipeline's place in it.
async fn touched(
    caller: &Caller,
    branch: &Branch<'_>,
    follower: &Follower,
    surveyed: Option<(&Surveyed, usize)>,
    changed: Option<&BTreeSet<String>>,
) -> Result<Touched> {
    let mut reached: BTreeMap<ProvisionerId, Vec<String>> = follower
        .records
        .values()
        .filter_map(|record| Some((record.id.clone(), record.paths.clone()?)))
        .collect();
    let (mut spec, mut digest) = (follower.spec.clone(), None);
    if let Some((surveyed, index)) = surveyed {
        let is_surveyed = follower.entry.origin.is_some() || follower.discovers_in(branch);
        if let Some(Ok(survey)) = surveyed
            .given
            .get(index)
            .map(|file| file.survey.clone())
            .filter(|survey| is_surveyed && survey.as_ref() != Ok(&follower.definition.survey))
        {
            let definition = Definition {
                survey,
                ..follower.definition.clone()
            };
            spec = with_defaults(caller, definition.clone())?;
            digest = Some(store_for_preview(caller.control, &follower.entry, definition).await?);
        }
    }
    let nothing = Surveyed::default();
    let Surveyed { reads, unread, .. } = surveyed.map_or(&nothing, |(all, _)| all);
    for (id, reads) in spec.plans().filter_map(|(id, _)| reads.get_key_value(id)) {
        let paths = reached.entry(id.clone()).or_default();
        // A plan that cannot tell what it reads names the top, and the survey knows better.
        paths.retain(|path| !path.is_empty());
        paths.extend(reads.clone());
    }
    Ok(Touched {
        provisioners: branch.touched(&spec, &reached, unread, changed),
        definition: digest,
    })
}
