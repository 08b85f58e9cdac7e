//! ShellScript and Policy steps.

use super::{
    converter::{At, Converter},
    expressions::Language,
    node::Node,
    tree::Tree,
};

impl<'a> Converter<'a> {
    pub fn script(&mut self, spec: &Node<'a>, at: At) -> Tree {
        self.only(spec, "shell source environmentVariables outputVariables outputAlias onDelegate executionTarget includeInfraSelectors delegateSelectors metadata");
        self.unsupported(
            &spec.get("executionTarget"),
            "scripts run in a runner; call ssh from there",
        );
        if *spec.get("onDelegate").value == false {
            self.refuse(
                &spec.get("onDelegate"),
                "a script on the target host is not supported",
                "scripts run in a runner; call ssh from there",
            );
        }
        self.note_if(
            &spec.get("includeInfraSelectors"),
            "has no effect: name the selectors on the step",
        );
        self.choice(&spec.get("shell"), &["Bash"]);
        let (source, written) = (
            spec.get("source"),
            spec.get("source").get("spec").get("script"),
        );
        let text = self
            .choice(&source.get("type"), &["Inline"])
            .and_then(|_| self.code(&written, Language::Shell, at));
        let raw = written.raw();
        if let Some(line) = raw.lines().next().filter(|line| {
            line.starts_with("#!")
                && !line
                    .split(['/', ' '])
                    .any(|word| word == "bash" || word == "sh")
        }) {
            self.refuse(
                &written,
                format!("the script's `{line}` is not supported"),
                "scripts run in Bash; start the interpreter from there",
            );
        }
        let (mut plain, mut secret) = (Tree::map(), Tree::map());
        for output in self.list(&spec.get("outputVariables")) {
            self.only(&output, "name type value description required");
            let (name, variable) = (
                output.get("name").raw(),
                output.get("value").given().unwrap_or(output.get("name")),
            );
            let map = if output.get("type").raw() == "Secret" {
                &mut secret
            } else {
                &mut plain
            };
            map.set(&name, Tree::leaf(variable.raw()).from(&variable.place));
        }
        // A delegate that runs Terraform steps has the program on its PATH.
        let calls_terraform = raw
            .split(|letter: char| !letter.is_alphanumeric() && !"_-./".contains(letter))
            .any(|word| word == "terraform");
        Tree::map()
            .with("script", text.unwrap_or(Tree::leaf("true")))
            .with("strict", Tree::leaf(false))
            .with(
                "env",
                self.environment(&spec.get("environmentVariables"), at)
                    .filled(),
            )
            .with("outputs", plain.filled())
            .with("secret_outputs", secret.filled())
            .with(
                "tools",
                calls_terraform.then(|| Tree::list([Tree::leaf("terraform")])),
            )
            .with("selectors", self.selectors(at))
    }

    pub fn policy(&mut self, spec: &Node<'a>, at: At) -> Tree {
        self.only(spec, "policySets type policySpec metadata");
        self.only(&spec.get("policySpec"), "payload");
        self.choice(&spec.get("type"), &["Custom"]);
        let (sets, payload) = (
            self.required(spec.get("policySets")),
            self.required(spec.get("policySpec").get("payload")),
        );
        Tree::map()
            .with("policy", self.texts(&sets, at).unwrap_or(Tree::list([])))
            .with("input", self.text(&payload, at))
    }
}
