//! HarnessApproval steps.

use jiff::civil::DateTime;

use super::{
    converter::{At, Converter},
    node::Node,
    tree::Tree,
    variables::values,
};

impl<'a> Converter<'a> {
    pub fn approval(&mut self, spec: &Node<'a>, at: At) -> Tree {
        self.only(spec, "approvalMessage includePipelineExecutionHistory isAutoRejectEnabled callbackId approvers approverInputs autoApproval");
        self.note_if(
            &spec.get("callbackId"),
            "has no effect: the API decides by run and step",
        );
        let approvers = spec.get("approvers");
        self.only(
            &approvers,
            "userGroups minimumCount disallowPipelineExecutor",
        );
        let (groups, count) = (
            self.required(approvers.get("userGroups")),
            approvers.get("minimumCount"),
        );
        let minimum = count
            .clone()
            .given()
            .map_or(Ok(1), |count| count.raw().parse::<u32>());
        if minimum.is_err() {
            self.refuse(
                &count,
                "`minimumCount` must be written as a number",
                "whoever starts a run may not choose it",
            );
        }
        Tree::map()
            .with(
                "approval",
                self.text(&spec.get("approvalMessage"), at)
                    .unwrap_or(Tree::leaf("Go on?")),
            )
            .with("groups", self.texts(&groups, at))
            .with(
                "minimum",
                minimum
                    .ok()
                    .filter(|minimum| *minimum != 1)
                    .map(|minimum| Tree::leaf(minimum).from(&count.place)),
            )
            .with(
                "allow_starter",
                self.flag(&approvers.get("disallowPipelineExecutor"))
                    .then(|| Tree::leaf(false)),
            )
            .with("supersede", self.switch(&spec.get("isAutoRejectEnabled")))
            .with(
                "inputs",
                self.approver_inputs(&spec.get("approverInputs")).filled(),
            )
            .with(
                "approve_at",
                spec.get("autoApproval")
                    .given()
                    .and_then(|node| self.deadline(&node)),
            )
    }

    fn approver_inputs(&mut self, node: &Node<'a>) -> Tree {
        let mut inputs = Tree::map();
        for input in self.list(node) {
            self.only(
                &input,
                "name defaultValue description required regex allowedValues selectOneFrom",
            );
            let allowed = input
                .get("allowedValues")
                .given()
                .or(input.get("selectOneFrom").given());
            let allowed = allowed.map(|node| {
                if node.value.is_array() {
                    node.items().iter().map(Node::raw).collect()
                } else {
                    values(&node.raw())
                }
            });
            let pattern = input
                .get("regex")
                .given()
                .map(|pattern| Tree::leaf(pattern.raw()));
            let may_be_empty =
                !self.flag(&input.get("required")) && allowed.is_none() && pattern.is_none();
            let default = input
                .get("defaultValue")
                .given()
                .map(|value| value.raw())
                .or(may_be_empty.then(String::new));
            let declaration = Tree::map()
                .with("type", Tree::leaf("string"))
                .with("default", default.map(Tree::leaf))
                .with(
                    "allowed",
                    allowed
                        .map(|values: Vec<String>| Tree::list(values.into_iter().map(Tree::leaf))),
                )
                .with("pattern", pattern);
            inputs.set(
                &self.required(input.get("name")).raw(),
                declaration.from(&input.place),
            );
        }
        inputs
    }

    fn deadline(&mut self, node: &Node<'a>) -> Option<Tree> {
        self.only(node, "action scheduledDeadline comments");
        self.choice(&node.get("action"), &["APPROVE"])?;
        let deadline = node.get("scheduledDeadline");
        let time = DateTime::strptime("%Y-%m-%d %I:%M %p", deadline.get("time").raw())
            .and_then(|time| time.in_tz(&deadline.get("timeZone").raw()));
        let hint = "write `time: 2030-01-31 09:00 AM`, with a `timeZone` such as Europe/Paris";
        let time = time
            .map_err(|error| {
                self.refuse(
                    &deadline,
                    format!("the deadline cannot be read: {error}"),
                    hint,
                )
            })
            .ok()?;
        Some(Tree::leaf(time.timestamp().to_string()))
    }
}
