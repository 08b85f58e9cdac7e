//! A summary in pages, which each fit an answer of the API.

use serde::Serialize;

use super::{Summary, diff::Attribute};

/// Goes through the entries of all the lists, one list after another.
struct Pager {
    start: usize,
    bytes: usize,
    /// The number of the entry that comes next.
    position: usize,
    used: usize,
    next: Option<usize>,
}

fn size(entry: &impl Serialize) -> usize {
    serde_json::to_vec(entry).map_or(0, |text| text.len())
}

/// `parts` says whether an entry continues the one before it, and gives its attributes.
fn join<T>(list: &mut Vec<T>, more: Vec<T>, parts: fn(&mut T) -> (bool, &mut Vec<Attribute>)) {
    for mut entry in more {
        match (list.last_mut(), parts(&mut entry)) {
            (Some(last), (true, attributes)) => parts(last).1.append(attributes),
            _ => list.push(entry),
        }
    }
}

impl Pager {
    /// The entries of `list` that are on the page.
    fn take<T: Clone + Serialize>(&mut self, list: &[T]) -> Vec<T> {
        let mut taken = Vec::new();
        for entry in list {
            if self.used >= self.bytes {
                self.next.get_or_insert(self.position);
            }
            if self.position >= self.start && self.next.is_none() {
                self.used += size(entry);
                taken.push(entry.clone());
            }
            self.position += 1;
        }
        taken
    }
}

impl Summary {
    /// About `bytes` of entries from `start` on, and where the next page starts. The resources come first. All the rest
    /// is on the last page, unless it is more than a page by itself.
    pub fn page(&self, start: usize, bytes: usize) -> (Summary, Option<usize>) {
        let Summary {
            resources,
            outputs,
            drift,
            differences,
            actions,
            reads,
            failed_checks,
            targets,
            excludes,
            put_off,
            versions,
            replace,
            scanners,
            findings,
        } = self;
        let mut pager = Pager {
            start,
            bytes,
            position: 0,
            used: 0,
            next: None,
        };
        let resources = pager.take(resources);
        if pager.next.is_none() && pager.used > 0 {
            let rest = size(&(
                outputs,
                drift,
                differences,
                actions,
                reads,
                failed_checks,
                targets,
                excludes,
                put_off,
                versions,
                replace,
                scanners,
                findings,
            ));
            pager.bytes = if pager.used + rest <= 2 * bytes {
                usize::MAX
            } else {
                0
            };
        }
        let page = Summary {
            resources,
            outputs: pager.take(outputs),
            drift: pager.take(drift),
            differences: pager.take(differences),
            actions: pager.take(actions),
            reads: pager.take(reads),
            failed_checks: pager.take(failed_checks),
            targets: pager.take(targets),
            excludes: pager.take(excludes),
            put_off: pager.take(put_off),
            versions: pager.take(versions),
            replace: pager.take(replace),
            scanners: pager.take(scanners),
            findings: pager.take(findings),
        };
        (page, pager.next)
    }

    /// An entry that came in parts is made whole again.
    pub fn append(&mut self, page: Summary) {
        let Summary {
            resources,
            outputs,
            drift,
            differences,
            actions,
            reads,
            failed_checks,
            targets,
            excludes,
            put_off,
            versions,
            replace,
            scanners,
            findings,
        } = page;
        join(&mut self.resources, resources, |resource| {
            (resource.continued, &mut resource.attributes)
        });
        join(&mut self.outputs, outputs, |output| {
            (output.continued, &mut output.attributes)
        });
        join(&mut self.drift, drift, |resource| {
            (resource.continued, &mut resource.attributes)
        });
        self.differences.extend(differences);
        self.actions.extend(actions);
        self.reads.extend(reads);
        self.failed_checks.extend(failed_checks);
        self.targets.extend(targets);
        self.excludes.extend(excludes);
        self.put_off.extend(put_off);
        self.versions.extend(versions);
        self.replace.extend(replace);
        self.scanners.extend(scanners);
        self.findings.extend(findings);
    }
}
