//! JiraApproval and ServiceNowApproval steps.

use super::{
    converter::{At, Converter},
    expressions::Language,
    node::Node,
    references::segments,
    scan::length,
    tree::Tree,
    variables::values,
};

/// A field has one of the values, or with `negated` none of them.
struct Test {
    field: String,
    negated: bool,
    values: Vec<String>,
}

/// One comparison of a Jexl criterion, such as `<+issue.Status> == "Done"`.
fn comparison(text: &str) -> Option<Test> {
    let (reference, rest) = text.split_at(length(text).filter(|_| text.starts_with("<+"))?);
    let path = segments(&reference[2..reference.len() - 1])?;
    let field = match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["issue", field] | ["ticket", field, "value" | "displayValue"] => field.to_owned(),
        _ => return None,
    };
    let (operator, value) = rest
        .trim()
        .split_at_checked(2)
        .filter(|(operator, _)| ["==", "!="].contains(operator))?;
    let value = ['"', '\''].iter().find_map(|quote| {
        value
            .trim()
            .strip_prefix(*quote)?
            .strip_suffix(*quote)
            .filter(|inner| !inner.contains(*quote))
    });
    Some(Test {
        field,
        negated: operator == "!=",
        values: vec![value?.to_owned()],
    })
}

impl<'a> Converter<'a> {
    pub fn ticket(&mut self, spec: &Node<'a>, jira: bool, at: At) -> Tree {
        let own = if jira {
            "issueKey projectKey issueType"
        } else {
            "ticketNumber ticketType changeWindow"
        };
        self.only(
            spec,
            &format!("connectorRef approvalCriteria rejectionCriteria retryInterval delegateSelectors {own}"),
        );
        self.note_if(
            &spec.get("retryInterval"),
            "has no effect: the ticket is read on each tick of the sweeper",
        );
        self.note_if(
            &spec.get("delegateSelectors"),
            "has no effect: the ticket is read from AWS",
        );
        let number = self
            .needed(spec.get(if jira { "issueKey" } else { "ticketNumber" }), at)
            .unwrap_or(Tree::leaf("missing"));
        let (approve, window) = (
            self.required(spec.get("approvalCriteria")),
            spec.get("changeWindow"),
        );
        self.only(&window, "startField endField");
        let field = |key: &str| Tree::leaf(window.get(key).raw());
        let ticket = Tree::map()
            .with(
                "connector",
                self.needed(spec.get("connectorRef"), at)
                    .unwrap_or(Tree::leaf("missing")),
            )
            .with("ticket", number.clone())
            .with(
                "table",
                spec.get("ticketType")
                    .given()
                    .map(|kind| Tree::leaf(kind.raw().to_lowercase()).from(&kind.place)),
            )
            .with("approve", self.criteria(&approve, at))
            .with(
                "reject",
                spec.get("rejectionCriteria")
                    .given()
                    .and_then(|node| self.criteria(&node, at).filled()),
            )
            .with(
                "window",
                (!window.is_empty()).then(|| {
                    Tree::map()
                        .with("start", field("startField"))
                        .with("end", field("endField"))
                }),
            );
        Tree::map()
            .with(
                "approval",
                Tree::leaf(format!("Wait for {}", number.text())),
            )
            .with(if jira { "jira" } else { "servicenow" }, ticket)
    }

    /// A list of alternatives, in each of which all must hold.
    fn criteria(&mut self, node: &Node<'a>, at: At) -> Tree {
        let spec = node.get("spec");
        self.only(node, "type spec");
        let alternatives = match self.choice(&node.get("type"), &["KeyValues", "Jexl"]) {
            Some("KeyValues") => self.key_values(&spec, at),
            Some(_) => self.jexl(&spec.get("expression"), at),
            None => Vec::new(),
        };
        let mut converted = Vec::new();
        for tests in alternatives.iter().filter(|tests| !tests.is_empty()) {
            let mut conditions = Tree::map();
            for Test { field, negated, .. } in tests {
                let same: Vec<&Test> = tests.iter().filter(|test| test.field == *field).collect();
                if same.len() > 1 && !same.iter().all(|test| test.negated) {
                    self.refuse(
                        node,
                        format!(
                            "two conditions on `{field}` that must both hold are not supported"
                        ),
                        "use `in` or `not in`",
                    );
                }
                let values = Tree::list(
                    same.iter()
                        .flat_map(|test| &test.values)
                        .map(|value| Tree::leaf(value.clone())),
                );
                conditions.set(
                    field,
                    if *negated {
                        Tree::map().with("not", values)
                    } else {
                        values
                    },
                );
            }
            converted.push(conditions);
        }
        Tree::list(converted).from(&node.place)
    }

    fn key_values(&mut self, spec: &Node<'a>, at: At) -> Vec<Vec<Test>> {
        self.only(spec, "matchAnyCondition conditions");
        let mut tests = Vec::new();
        for condition in self.list(&spec.get("conditions")) {
            self.only(&condition, "key operator value");
            let operator = self
                .choice(
                    &condition.get("operator"),
                    &["equals", "not equals", "in", "not in"],
                )
                .unwrap_or_default();
            let value = self
                .text(&condition.get("value"), at)
                .map(|text| text.text().to_owned())
                .unwrap_or_default();
            let values = if operator.ends_with("in") {
                values(&value)
            } else {
                vec![value]
            };
            tests.push(Test {
                field: self.required(condition.get("key")).raw(),
                negated: operator.starts_with("not"),
                values,
            });
        }
        if self.flag(&spec.get("matchAnyCondition")) {
            tests.into_iter().map(|test| vec![test]).collect()
        } else {
            vec![tests]
        }
    }

    fn jexl(&mut self, node: &Node<'a>, at: At) -> Vec<Vec<Test>> {
        let written = node.raw();
        let all = |part: &str| {
            part.split("&&")
                .map(|text| comparison(text.trim()))
                .collect::<Option<Vec<_>>>()
        };
        let read: Option<Vec<_>> = written
            .split("||")
            .filter(|_| !written.trim().is_empty())
            .map(all)
            .collect();
        let Some(mut alternatives) = read else {
            self.refuse(
                node,
                "this Jexl criterion is not supported",
                "compare fields with quoted text by == and !=, joined by && and ||",
            );
            return Vec::new();
        };
        for value in alternatives
            .iter_mut()
            .flatten()
            .flat_map(|test| &mut test.values)
        {
            *value = self.translate(node, value, Language::Plain, at);
        }
        alternatives
    }
}
