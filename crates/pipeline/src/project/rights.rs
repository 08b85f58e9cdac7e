//! What a caller may do, and what a pipeline may use. Nobody has a right that no admin gave.

use plangate_base::{Code, Failure, pattern::fits, text::suggest};

use super::{Identity, Project, Team};
use crate::syntax::Pipeline;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    View,
    Start,
    Approve,
    /// State, and sensitive outputs.
    ReadSensitive,
    Own,
}

/// A role is known by the last part of its ARN, so a `*` there must not let a path smuggle in another name.
fn covers(pattern: &str, wanted: &str) -> bool {
    let name = |arn| str::rsplit(arn, '/').next().unwrap_or(arn);
    fits(pattern, wanted) && (!pattern.contains(":role/") || fits(name(pattern), name(wanted)))
}

impl Right {
    /// The key of a team that gives just this right.
    fn key(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Start => "start",
            Self::Approve => "approve",
            Self::ReadSensitive => "read_sensitive",
            Self::Own => "members",
        }
    }
}

impl Team {
    fn gives(&self, who: &Identity, right: Right) -> bool {
        let holders: &[&Vec<String>] = match right {
            // Nobody can start or approve what they cannot see.
            Right::View => &[&self.members, &self.view, &self.start, &self.approve],
            Right::Start => &[&self.members, &self.start],
            Right::Approve => &[&self.members, &self.approve],
            Right::ReadSensitive => &[&self.members, &self.read_sensitive],
            Right::Own => &[&self.members],
        };
        let mut groups = holders.iter().copied().flatten();
        groups.any(|group| who.groups.contains(group))
    }
}

impl Project {
    /// The keys that hold for a pipeline of `team`. `None` for a team that the file no longer has.
    fn keys_of(&self, team: Option<&str>) -> Option<&Team> {
        team.map_or(Some(&self.access), |team| self.teams.get(team))
    }

    fn teams_and_access(&self) -> impl Iterator<Item = &Team> {
        self.teams.values().chain([&self.access])
    }

    pub fn is_auditor(&self, who: &Identity) -> bool {
        self.auditors.iter().any(|group| who.groups.contains(group))
    }

    /// Every user may view and approve what has no team, until `access` names who may. An auditor approves only where named.
    pub fn allows(&self, who: &Identity, team: Option<&str>, right: Right) -> bool {
        let is_open = match right {
            Right::View if self.is_auditor(who) => return true,
            Right::View => self.access.view.is_empty(),
            Right::Approve if self.is_auditor(who) => false,
            Right::Approve => self.access.view.is_empty() && self.access.approve.is_empty(),
            Right::Start | Right::ReadSensitive | Right::Own => false,
        };
        who.is_admin
            || team.is_none() && is_open
            || (self.keys_of(team)).is_some_and(|keys| keys.gives(who, right))
    }

    pub fn require(&self, who: &Identity, team: Option<&str>, right: Right) -> Result<(), Failure> {
        if self.allows(who, team, right) {
            return Ok(());
        }
        Err(Failure::new(
            Code::Forbidden,
            format!(
                "{} is not in `{}` of {}",
                who.name,
                right.key(),
                place_of(team)
            ),
            "an admin grants that in the project file",
        ))
    }

    /// For an upload, which is not yet of any pipeline.
    pub fn require_somewhere(&self, who: &Identity, right: Right) -> Result<(), Failure> {
        if self.teams_and_access().any(|keys| keys.gives(who, right)) {
            return Ok(());
        }
        self.require(who, None, right)
    }

    pub fn may_set_secret(&self, who: &Identity, name: &str) -> bool {
        let is_granted = |keys: &Team| keys.secrets.iter().any(|pattern| fits(pattern, name));
        who.is_admin
            || (self.teams_and_access()).any(|keys| is_granted(keys) && keys.gives(who, Right::Own))
    }

    /// Whether only admins can write a pipeline, so that whatever one uses is an admin's choice.
    fn is_run_by_admins(&self) -> bool {
        self.teams.is_empty() && self.access.members.is_empty()
    }

    /// A pipeline has only what its team, or else `access`, is granted.
    pub fn grants<'a>(
        &self,
        team: Option<&str>,
        what: &str,
        granted: fn(&Team) -> &Vec<String>,
        wanted: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Failure> {
        let patterns = self.keys_of(team).map_or(&[][..], |keys| granted(keys));
        let is_granted = |name: &str| {
            team.is_none() && self.is_run_by_admins()
                || patterns.iter().any(|pattern| covers(pattern, name))
        };
        let Some(name) = wanted.into_iter().find(|name| !is_granted(name)) else {
            return Ok(());
        };
        let whom = team.map_or("a pipeline with no `team`".to_owned(), |team| {
            format!("team `{team}`")
        });
        Err(Failure::new(
            Code::Forbidden,
            format!("`{name}` is not granted to {whom}"),
            format!("an admin adds it to `{what}` of {}", place_of(team)),
        ))
    }

    /// As with any grant, once there are teams only they have it. Which team may be whom is up to the service that trusts the token.
    pub fn check_federation(&self, team: Option<&str>) -> Result<(), Failure> {
        if self.teams.is_empty() || team.is_some_and(|team| self.teams.contains_key(team)) {
            return Ok(());
        }
        Err(Failure::new(
            Code::Forbidden,
            "`federation` is only for a pipeline of one of the project's teams",
            "give the pipeline a `team`",
        ))
    }

    pub fn team_of(&self, pipeline: &Pipeline) -> Option<String> {
        let claims = |team: &Team| {
            team.projects.iter().any(|pattern| {
                pipeline
                    .project
                    .as_ref()
                    .is_some_and(|name| fits(pattern, name))
            })
        };
        pipeline.team.clone().or_else(|| {
            self.teams
                .iter()
                .find(|(_, team)| claims(team))
                .map(|(name, _)| name.clone())
        })
    }

    pub fn check_team(&self, team: Option<&str>) -> Result<(), Failure> {
        match team.filter(|team| !self.teams.contains_key(*team)) {
            Some(team) => Err(Failure::new(
                Code::InvalidPipeline,
                format!("there is no team `{team}`"),
                suggest(team, "teams", self.teams.keys()),
            )),
            None => Ok(()),
        }
    }
}

/// Where in the project file the rights over a pipeline of `team` are.
fn place_of(team: Option<&str>) -> String {
    team.map_or("`access`".to_owned(), |team| format!("team `{team}`"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::Principal;

    /// The keys of the rights that a user who is in the group `ops` has over a pipeline with no team.
    fn rights(file: &str) -> String {
        let groups = "groups: {ops: ['arn:aws:iam::1:user/*'], others: []}";
        let project = Project::read(&format!("{groups}\n{file}")).unwrap();
        let user = Principal::Iam("arn:aws:iam::1:user/ada".to_owned());
        let who = project.identify(&user, &[]).unwrap();
        let all = [
            Right::View,
            Right::Approve,
            Right::Start,
            Right::ReadSensitive,
            Right::Own,
        ];
        let held = all
            .into_iter()
            .filter(|right| project.allows(&who, None, *right));
        held.map(Right::key).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn with_no_grant_a_user_may_only_view_and_approve() {
        assert_eq!(rights(""), "view approve");
        assert_eq!(rights("teams: {web: {members: [ops]}}"), "view approve");
        assert_eq!(rights("access: {members: [others]}"), "view approve");
    }

    #[test]
    fn access_gives_and_narrows_as_a_team_does() {
        assert_eq!(rights("access: {start: [ops]}"), "view approve start");
        assert_eq!(
            rights("access: {members: [ops]}"),
            "view approve start read_sensitive members"
        );
        assert_eq!(rights("access: {approve: [others]}"), "view");
        assert_eq!(rights("access: {view: [ops]}"), "view");
        assert_eq!(rights("access: {view: [others]}"), "");
    }

    #[test]
    fn an_auditor_views_everything_and_has_no_other_right_that_is_not_granted() {
        assert_eq!(rights("auditors: [ops]"), "view");
        assert_eq!(rights("auditors: [ops]\naccess: {view: [others]}"), "view");
        assert_eq!(
            rights("auditors: [ops]\naccess: {approve: [ops]}"),
            "view approve"
        );
    }

    #[test]
    fn once_others_than_admins_write_pipelines_each_has_only_what_it_is_granted() {
        let may = |file: &str, team| {
            let project = Project::read(&format!("groups: {{ops: []}}\n{file}")).unwrap();
            (project.grants(team, "secrets", |team| &team.secrets, ["web/db"])).is_ok()
        };
        assert!(may("", None));
        assert!(may("access: {start: [ops]}", None));
        assert!(!may("access: {members: [ops]}", None));
        assert!(may("access: {members: [ops], secrets: ['web/*']}", None));

        let teams = "teams: {web: {secrets: ['web/*']}, data: {}}";
        assert!(may(teams, Some("web")));
        assert!(!may(teams, Some("data")));
        assert!(!may(teams, None));
        assert!(!may("", Some("web")));
    }

    #[test]
    fn a_path_does_not_widen_a_grant_of_roles() {
        let covered = |role: &str| {
            covers(
                "arn:aws:iam::1:role/web-*",
                &format!("arn:aws:iam::1:role/{role}"),
            )
        };
        assert_eq!(
            [covered("web-write"), covered("web-x/Admin")],
            [true, false]
        );
    }
}
