//! A pull request's one comment, and its commit statuses.

mod previews;
mod progress;
#[cfg(test)]
mod tests;

use plangate_base::RunId;

use self::previews::Row;
pub use self::{
    previews::PreviewView,
    progress::{Occasion, ProgressView},
};
use super::{
    downstream_notes,
    edits::WARNING,
    groups::{Entry, entries},
    headline,
    writer::{MARGIN, Writer, warning_of},
};
use crate::{group::GroupView, run::RunView};

/// With less room than this a plan would show next to nothing.
const LEAST_FOR_A_PLAN: usize = 700;
/// The table names each provisioner of a group that is no larger.
const MOST_ROWS_OF_A_GROUP: usize = 5;
/// Of the runs that a line links to.
const MOST_LINKS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommitState {
    Pending,
    Success,
    Failure,
}

pub struct Comment<'a> {
    /// The commit that the previews are of. Empty if the pull request was merged before it had any.
    pub head: &'a str,
    /// What else a reader should know.
    pub notes: &'a [String],
    /// See [`super::edits`].
    pub edits: &'a str,
    pub previews: &'a [PreviewView],
    pub progress: &'a [ProgressView],
    /// A run's review page.
    pub page_of: &'a (dyn Fn(&RunId) -> Option<String> + Sync),
    /// Whether the host shows HTML's `details`.
    pub can_fold: bool,
}

/// Text as a comment of its own, in which it is no markup, mention or command.
pub fn reply(text: &str) -> String {
    let mut writer = Writer::default();
    writer.words(&[text.to_owned()], 20_000);
    writer.text
}

/// Gives each as much of `room` as it `wants`, and the same to all that want more than their share.
fn share_out(wants: &[usize], mut room: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..wants.len()).collect();
    order.sort_by_key(|index| wants[*index]);
    let mut shares = vec![0; wants.len()];
    for (served, index) in order.into_iter().enumerate() {
        shares[index] = wants[index].min(room / (wants.len() - served));
        room -= shares[index];
    }
    shares
}

impl Comment<'_> {
    /// At most `room` bytes.
    pub fn markdown(&self, room: usize) -> String {
        let title = match self.head {
            "" => "## plangate\n".to_owned(),
            head => format!("## plangate preview of {head}\n"),
        };
        let (warning, runs) = (self.warning(), self.runs());
        let room = room.saturating_sub(title.len() + warning.len() + runs.len());
        let (first_edits, later_edits) = match self.edits.starts_with(WARNING) {
            true => (self.edits, ""),
            false => ("", self.edits),
        };
        let own = room.saturating_sub(self.edits.len());
        let mut rows: Vec<Row<'_>> = self.previews.iter().flat_map(PreviewView::rows).collect();
        rows.sort_by_key(Row::rank);
        // A plan that has failed keeps a row of its own.
        let groups = GroupView::all(rows.iter().filter_map(Row::sound_plan));
        let entries = entries(rows.iter().filter_map(Row::plan), &groups);

        let mut body = Writer::default();
        body.text += &format!("\n{first_edits}");
        body.add(self.progress_of_runs(own / 8));
        body.add(table(&rows, &groups, own * 2 / 5));
        let destroyed: Vec<String> = rows.iter().flat_map(Row::destruction).collect();
        section(&mut body, "### ⚠️ This destroys", &destroyed, own / 8);
        let errors: Vec<String> = self.previews.iter().flat_map(PreviewView::errors).collect();
        section(
            &mut body,
            "### What failed",
            &shortened(&errors, own / 8),
            own / 8,
        );
        let views = self.previews.iter().flat_map(|preview| &preview.runs);
        let of_runs = views.flat_map(|run| downstream_notes(run).chain(run.note_of_scripts()));
        body.words(
            &Vec::from_iter(self.notes.iter().cloned().chain(of_runs)),
            own / 10,
        );
        body.text += &format!("\n{later_edits}");
        body.add(self.diffs(entries, room.saturating_sub(body.text.len())));
        title + if body.left_out > 0 { &warning } else { "" } + &body.text + &runs
    }

    fn link(&self, run: &RunId) -> String {
        (self.page_of)(run).map_or(format!("`{run}`"), |url| format!("[`{run}`]({url})"))
    }

    fn all_runs(&self) -> impl Iterator<Item = &RunView> {
        self.previews.iter().flat_map(|preview| &preview.runs)
    }

    fn warning(&self) -> String {
        let first = self
            .all_runs()
            .next()
            .and_then(|run| (self.page_of)(&run.line.id));
        let page = first
            .map(|url| format!("on [the review page]({url}) or "))
            .unwrap_or_default();
        format!(
            "\n> ⚠️ **This is NOT the whole change: some of it does not fit here.** Before you approve, read all of it \
             {page}with `plangate show RUN`, for each of the runs at the end.\n"
        )
    }

    fn runs(&self) -> String {
        let line = |run: &RunView| {
            let status = run.line.status.to_string().replace('_', " ");
            format!(
                "- `{}`: run {}, {status}\n",
                run.line.pipeline,
                self.link(&run.line.id)
            )
        };
        let lines: String = self.all_runs().take(MOST_LINKS).map(line).collect();
        match self.all_runs().count() {
            0 if self
                .previews
                .iter()
                .all(|preview| preview.failure.is_none()) =>
            {
                "\nNothing is planned for this commit.\n".to_owned()
            }
            0..=MOST_LINKS => format!("\n{lines}"),
            count => format!(
                "\n{lines}- and {} more, which `plangate runs` lists\n",
                count - MOST_LINKS
            ),
        }
    }

    fn progress_of_runs(&self, room: usize) -> Writer {
        let mut writer = Writer::default();
        for (index, progress) in self.progress.iter().enumerate() {
            let heading = format!(
                "\n### {}\n\nRun {}\n",
                progress.heading(),
                self.link(&progress.run.line.id)
            );
            let Some(left) = room.checked_sub(writer.text.len() + heading.len() + 2 * MARGIN)
            else {
                writer.fence("", "", self.progress.len() - index);
                break;
            };
            writer.text += &heading;
            let share = left / (self.progress.len() - index) + MARGIN;
            writer.words(&shortened(&progress.details(), share), share);
        }
        writer
    }

    /// `plans` come with those that stand alone first, and the last are left out if not all fit.
    fn diffs(&self, mut plans: Vec<Entry<'_>>, room: usize) -> Writer {
        let room = room.saturating_sub(MARGIN);
        plans.retain(|plan| !Writer::plan(plan, 10 * LEAST_FOR_A_PLAN).text.is_empty());
        let whole: Vec<Writer> = plans
            .iter()
            .map(|plan| self.folded(plan, usize::MAX))
            .collect();
        let mut needed = 0;
        let fitting = whole.iter().take_while(|writer| {
            needed += writer.text.len().min(LEAST_FOR_A_PLAN);
            needed <= room
        });
        let wants: Vec<usize> = fitting.map(|writer| writer.text.len()).collect();
        let mut writer = Writer::default();
        for ((plan, whole), share) in plans.iter().zip(whole).zip(share_out(&wants, room)) {
            writer.add(if whole.text.len() <= share {
                whole
            } else {
                self.folded(plan, share)
            });
        }
        let left_out = plans.len() - wants.len();
        if left_out > 0 {
            let text = format!("\n⚠️ **{left_out} more plans do not fit here.**\n");
            writer.add(Writer { text, left_out });
        }
        writer
    }

    fn folded(&self, entry: &Entry<'_>, room: usize) -> Writer {
        let (warning, headline) = (warning_of(entry.plan), headline(entry.plan));
        let (start, end) = match self.can_fold {
            true => (
                format!(
                    "\n<details><summary>{warning}{}: {headline}</summary>\n",
                    entry.name(["<code>", "</code>"])
                ),
                "\n</details>\n",
            ),
            false => (
                format!("\n#### {warning}{}: {headline}\n", entry.name(["`", "`"])),
                "",
            ),
        };
        let inner = Writer::plan(
            entry,
            room.saturating_sub(start.len() + end.len() + 2 * MARGIN),
        );
        Writer {
            text: start + &inner.text + end,
            left_out: inner.left_out,
        }
    }
}

/// Cuts the longest, so that one long error does not hide the others.
fn shortened(texts: &[String], room: usize) -> Vec<String> {
    let wants: Vec<usize> = texts.iter().map(String::len).collect();
    let shares = share_out(&wants, room * 3 / 4);
    let cut = texts.iter().zip(shares);
    cut.map(|(text, share)| plangate_base::text::shorten(text, share.max(200)))
        .collect()
}

fn section(body: &mut Writer, heading: &str, lines: &[String], room: usize) {
    if !lines.is_empty() {
        body.text += &format!("\n{heading}\n");
        body.words(lines, room);
    }
}

/// A large group has one row, which comes after those of the other provisioners that have changes.
fn table(rows: &[Row<'_>], groups: &[GroupView], room: usize) -> Writer {
    let large = groups.partition_point(|group| group.plans.len() <= MOST_ROWS_OF_A_GROUP);
    let entries = entries(rows.iter().filter_map(Row::plan), &groups[large..]);
    let mut lines = Vec::new();
    for row in rows {
        let is_its = |entry: &&Entry<'_>| {
            row.plan()
                .is_some_and(|plan| std::ptr::eq(plan, entry.plan))
        };
        match entries.iter().find(is_its) {
            Some(entry) => {
                let is_late = entry.group.is_some() || !entry.plan.has_changes;
                lines.push(((is_late, row.rank()), row.markdown(Some(entry))));
            }
            None if row.plan().is_none() => lines.push(((false, row.rank()), row.markdown(None))),
            None => {}
        }
    }
    lines.sort_by_key(|(order, _)| *order);

    let mut writer = Writer::default();
    if !lines.is_empty() {
        writer.text += "\n| Provisioner | Plan |\n| --- | --- |\n";
    }
    for (index, (_, line)) in lines.iter().enumerate() {
        if writer.text.len() + line.len() + MARGIN > room {
            writer.left_out = lines.len() - index;
            writer.text += &format!(
                "| ⚠️ **{} more** | They do not fit here |\n",
                writer.left_out
            );
            break;
        }
        writer.text += line;
    }
    writer
}
