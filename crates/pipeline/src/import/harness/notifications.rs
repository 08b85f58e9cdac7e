//! `notificationRules`. Where a notice goes is for an admin to say, so a rule names a channel of the project file.

use super::{converter::Converter, node::Node, outline::unique, tree::Tree};

/// Each event with the milestones of a run that stand for it. A stage or a step that fails fails its run.
const EVENTS: [(&str, &[&str]); 10] = [
    (
        "AllEvents",
        &["started", "awaiting_approval", "succeeded", "failed"],
    ),
    ("PipelineStart", &["started"]),
    ("PipelineSuccess", &["succeeded"]),
    ("PipelineFailed", &["failed"]),
    ("PipelineEnd", &["succeeded", "failed"]),
    ("WaitingForUserAction", &["awaiting_approval"]),
    ("StageFailed", &["failed"]),
    ("StepFailed", &["failed"]),
    ("StageStart", &[]),
    ("StageSuccess", &[]),
];

impl<'a> Converter<'a> {
    pub fn notifications(&mut self, rules: &Node<'a>) -> Option<Tree> {
        let mut enabled = self.list(rules);
        enabled.retain(|rule| *rule.get("enabled").value != false);
        let converted: Vec<Tree> = enabled
            .iter()
            .filter_map(|rule| self.notification(rule))
            .collect();
        Tree::list(converted).from(&rules.place).filled()
    }

    fn notification(&mut self, rule: &Node<'a>) -> Option<Tree> {
        self.only(
            rule,
            "name identifier pipelineEvents notificationMethod enabled template",
        );
        self.note_if(
            &rule.get("template"),
            "has no effect: a notice has plangate's own words",
        );
        let name = self.required(rule.get("identifier").given().unwrap_or(rule.get("name")));
        let channel = unique(&name.raw(), &mut Default::default());
        let mut milestones: Vec<&str> = Vec::new();
        for event in self.list(&rule.get("pipelineEvents")) {
            self.only(&event, "type forStages");
            let kind = event.get("type").raw();
            let own = EVENTS
                .iter()
                .find(|(known, _)| *known == kind)
                .map_or(&[][..], |(_, own)| own);
            if own.is_empty() {
                self.note(
                    &event,
                    format!("no notice is sent for {kind}: notices are of whole runs"),
                );
            } else if event
                .get("forStages")
                .items()
                .iter()
                .any(|stage| stage.raw() != "AllStages")
            {
                self.note(
                    &event,
                    "`forStages` has no effect: a failure of any stage is told",
                );
            }
            milestones.extend(
                own.iter()
                    .filter(|one| !milestones.contains(one))
                    .collect::<Vec<_>>(),
            );
        }
        let method = rule.get("notificationMethod").get("type");
        if !["Slack", "Webhook"].contains(&method.raw().as_str()) {
            let instead = "approvals and failures go to the stack's SNS topic, and every change of status to EventBridge";
            self.note(
                &method,
                format!(
                    "this rule sends nothing, since plangate has no {} channel: {instead}",
                    method.raw()
                ),
            );
            return None;
        }
        let on = Tree::list(milestones.into_iter().map(Tree::leaf)).filled()?;
        self.note(&method, format!("the URL here is not used: the project file must have a channel `{channel}` under `notifications`"));
        Some(
            Tree::map()
                .with("channel", Tree::leaf(channel))
                .with("on", on)
                .from(&rule.place),
        )
    }
}
