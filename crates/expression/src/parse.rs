use plangate_base::ids::{is_name, is_secret_name};

use crate::{
    formula,
    names::{Names, Syntax},
    operation::as_text,
    tree::{ALL_OUTPUTS, Expression, OutputReference, Producer},
};

const OPEN: &str = "<+";
/// How to write the two characters themselves.
const ESCAPED_OPEN: &str = r#"<+"<+">"#;
const DEEPEST: usize = 8;

/// Reads `text`, putting in what `names` knows. An expression that is the whole text keeps its type.
pub fn parse(text: &str, names: &dyn Names) -> Result<Expression, Syntax> {
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find(OPEN) {
        if start > 0 {
            parts.push(Expression::Value(rest[..start].into()));
        }
        let (expression, after) = take(&rest[start..], names)?;
        parts.push(expression);
        rest = after;
    }
    if !rest.is_empty() || parts.is_empty() {
        parts.push(Expression::Value(rest.into()));
    }
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let literal = |part: &Expression| match part {
        Expression::Value(value) => Some(as_text(value)),
        _ => None,
    };
    Ok(
        match parts.iter().map(literal).collect::<Option<String>>() {
            Some(text) => Expression::Value(text.into()),
            None => Expression::Text(parts),
        },
    )
}

/// Reads the expression that `text` starts with, and returns it with what follows.
pub fn take<'a>(text: &'a str, names: &dyn Names) -> Result<(Expression, &'a str), Syntax> {
    take_nested(text, names, 1)
}

fn take_nested<'a>(
    text: &'a str,
    names: &dyn Names,
    depth: usize,
) -> Result<(Expression, &'a str), Syntax> {
    if let Some(rest) = text.strip_prefix(ESCAPED_OPEN) {
        return Ok((Expression::Value(OPEN.into()), rest));
    }
    let body = &text[OPEN.len()..];
    if depth > DEEPEST || !formula::begins(body) {
        return take_path(text, names, depth);
    }
    // A path may begin with a variable too.
    formula::take(body, names, &|inner| take_nested(inner, names, depth + 1))
        .or_else(|error| take_path(text, names, depth).map_err(|_| error))
}

fn take_path<'a>(
    text: &'a str,
    names: &dyn Names,
    depth: usize,
) -> Result<(Expression, &'a str), Syntax> {
    let mut body = String::new();
    let mut rest = &text[OPEN.len()..];
    loop {
        let Some(close) = rest.find('>').filter(|_| depth <= DEEPEST) else {
            let hint =
                format!("end it with `>`; for the characters themselves write {ESCAPED_OPEN}");
            return Err(Syntax::new(
                "an expression is not closed, or is nested too deeply",
                hint,
            ));
        };
        let Some(open) = rest[..close].find(OPEN) else {
            body.push_str(&rest[..close]);
            return Ok((reference(body.trim(), names)?, &rest[close + 1..]));
        };
        body.push_str(&rest[..open]);
        let (inner, after) = take_nested(&rest[open..], names, depth + 1)?;
        // Only a bare name may be spliced in, or a variable could write the outer expression.
        let is_plain = if body.trim_start().starts_with("secrets.") {
            is_secret_name
        } else {
            is_name
        };
        match inner {
            Expression::Value(value) if is_plain(&as_text(&value)) => {
                body.push_str(&as_text(&value))
            }
            _ => {
                return Err(Syntax::new(
                    "an expression inside another must be a variable whose value is a plain name",
                    "its value may hold only letters, digits, `_` and `-`",
                ));
            }
        }
        rest = after;
    }
}

fn reference(body: &str, names: &dyn Names) -> Result<Expression, Syntax> {
    let argument = |call: &str| body.strip_prefix(call)?.strip_suffix(')').map(str::trim);
    if let Some(argument) = argument("secrets.getValue(") {
        return secret(argument).map(Expression::Secret);
    }
    if let Some(argument) = argument("secrets.getFile(") {
        return secret(argument).map(Expression::SecretFile);
    }
    if let Some(fact) = names.fact(body) {
        return Ok(Expression::Value(fact.into()));
    }
    let dotted = body.replace('[', ".").replace([']', '"'], "");
    let segments: Vec<&str> = dotted.split('.').collect();
    let output = |producer, name: &str, path: &[&str]| {
        let path = path.iter().map(|key| (*key).to_owned()).collect();
        Ok(Expression::Output(OutputReference {
            producer,
            name: name.to_owned(),
            path,
        }))
    };
    match segments.as_slice() {
        ["pipeline", "variables", name] => names.variable(name),
        ["infra", ..] | ["project", "variables", _, ..] => names.setting(&segments),
        ["provisioner", name] if let Some(id) = names.fact("stage.provisioner") => {
            output(Producer::Provisioner(name_of(&id)?), name, &[])
        }
        ["stages", stage, "steps", step, "outputs"] => output(
            Producer::Step {
                stage: name_of(stage)?,
                step: name_of(step)?,
            },
            ALL_OUTPUTS,
            &[],
        ),
        ["steps", step, "outputs"] if let Some(stage) = names.fact("stage.id") => output(
            Producer::Step {
                stage: name_of(&stage)?,
                step: name_of(step)?,
            },
            ALL_OUTPUTS,
            &[],
        ),
        ["provisioner", id, name, path @ ..] => {
            output(Producer::Provisioner(name_of(id)?), name, path)
        }
        ["steps", step, "outputs", name, path @ ..] if let Some(stage) = names.fact("stage.id") => {
            output(
                Producer::Step {
                    stage: name_of(&stage)?,
                    step: name_of(step)?,
                },
                name,
                path,
            )
        }
        ["stages", stage, "steps", step, "outputs", name, path @ ..] => output(
            Producer::Step {
                stage: name_of(stage)?,
                step: name_of(step)?,
            },
            name,
            path,
        ),
        _ => Err(Syntax::new(
            format!("`<+{body}>` is not an expression that plangate knows"),
            "use <+pipeline.variables.NAME>, <+provisioner.ID.OUTPUT>, <+secrets.getValue(\"NAME\")>, \
             <+steps.ID.outputs.NAME>, <+pipeline.name>, <+stage.id> or <+run.id>",
        )),
    }
}

fn name_of<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, Syntax> {
    text.parse().map_err(|error: T::Err| {
        Syntax::new(error.to_string(), "correct the name in the expression")
    })
}

fn secret(argument: &str) -> Result<String, Syntax> {
    let unquoted = ['"', '\'']
        .iter()
        .find_map(|quote| argument.strip_prefix(*quote)?.strip_suffix(*quote));
    match unquoted {
        Some(name) if is_secret_name(name) => Ok(name.to_owned()),
        _ => Err(Syntax::new(
            format!("{argument} is not a secret's name in quotes"),
            "write <+secrets.getValue(\"NAME\")>, where NAME has letters, digits and any of /_+=.@-",
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use plangate_base::Code;

    use crate::{outputs::Output, tree::Known};

    impl Names for Value {
        fn variable(&self, name: &str) -> Result<Expression, Syntax> {
            self.get(name)
                .cloned()
                .map(Expression::Value)
                .ok_or_else(|| Syntax::new("no such variable", ""))
        }

        fn fact(&self, _: &str) -> Option<String> {
            None
        }
    }

    fn evaluate(text: &str) -> Result<Value, plangate_base::Failure> {
        let names =
            json!({"n": 3, "list": [1, null], "env": "dev", "sly": "<+secrets.getValue(\"db\")>"});
        let ids = Output {
            value: json!({"a": ["x", "y"]}),
            sensitive: false,
            r#type: None,
        };
        let known = Known::from([(
            Producer::Provisioner("net-dev".parse().unwrap()),
            [("ids".to_owned(), ids)].into(),
        )]);
        let mut expression = parse(text, &names).unwrap();
        expression.bind(&known)?;
        expression.value(&Default::default())
    }

    #[test]
    fn a_whole_value_keeps_its_type_and_a_part_becomes_text() {
        assert_eq!(
            evaluate("<+pipeline.variables.list>").unwrap(),
            json!([1, null])
        );
        assert_eq!(evaluate("<+ pipeline.variables.n >").unwrap(), json!(3));
        assert_eq!(
            evaluate("a > <+pipeline.variables.n>!").unwrap(),
            json!("a > 3!")
        );
        assert_eq!(evaluate(r#"a <+"<+"> b"#).unwrap(), json!("a <+ b"));
        assert_eq!(evaluate("").unwrap(), json!(""));
    }

    #[test]
    fn a_value_is_never_read_as_an_expression() {
        assert_eq!(
            evaluate("x<+pipeline.variables.sly>").unwrap(),
            json!("x<+secrets.getValue(\"db\")>")
        );
        assert!(
            parse(
                "<+provisioner.<+pipeline.variables.v>.x>",
                &json!({"v": "other.password"})
            )
            .is_err()
        );
    }

    #[test]
    fn an_output_is_found_by_a_variable_identifier_and_a_path() {
        assert_eq!(
            evaluate("<+provisioner.net-<+pipeline.variables.env>.ids.a[1]>").unwrap(),
            json!("y")
        );
    }

    #[test]
    fn a_missing_output_lists_those_there_are() {
        let failure = evaluate("<+provisioner.net-dev.id>").unwrap_err();
        assert_eq!(failure.code, Code::MissingOutput);
        assert!(
            failure.message.ends_with("its outputs are: ids"),
            "{failure}"
        );
    }

    #[test]
    fn formulas_choose_join_and_call_methods() {
        for (formula, expected) in [
            (
                r#"<+env> == "prod" ? "large" : <+env> != 'dev' ? 1 : 2"#,
                json!(2),
            ),
            (
                r#"("a-" + <+env>).toUpperCase() + <+n> + 1"#,
                json!("A-DEV31"),
            ),
            ("<+n> + 1", json!(4)),
            (r#""<+n>" + 1"#, json!("31")),
            (
                r#"!<+env>.isEmpty() && (false || <+list>.contains(1))"#,
                json!(true),
            ),
            (r#""a>b\"\\".length()"#, json!(5)),
            (
                r#""é.b.c".substring(2, 3) + "é.b.c".lastIndexOf(".")"#,
                json!("b3"),
            ),
            (r#"",a,,b,,".split(",")"#, json!(["", "a", "", "b"])),
            (r#""a.b".split(".")"#, json!([])),
            (r#""a,".replaceAll("a*", "x")"#, json!("xx,x")),
            (r#""a.b".split("\\.")[1] + "ab".split("")[0]"#, json!("ba")),
            (
                r#""v12".replaceAll("(\d)", "$1x\$").replace("x", ".")"#,
                json!("v1.$2.$"),
            ),
            (
                r#""ab".matches("a|b") || " a\t".trim() != "a\t""#,
                json!(false),
            ),
            (r#"<+sly>.trim()"#, json!("<+secrets.getValue(\"db\")>")),
        ] {
            let text = format!("<+ {} >", formula.replace("<+", "<+pipeline.variables."));
            assert_eq!(evaluate(&text), Ok(expected), "{formula}");
        }
    }

    #[test]
    fn a_formula_waits_for_the_outputs_that_it_needs_and_for_no_others() {
        let text = r#"<+ <+provisioner.net-dev.ids.a>[0] == "x" ? "<+provisioner.net-dev.ids.a[1]>!".toUpperCase() : <+provisioner.gone.id> >"#;
        assert_eq!(evaluate(text), Ok(json!("Y!")));
        let missing = evaluate(&text.replace("==", "!=")).unwrap_err();
        assert_eq!(missing.code, Code::MissingOutput);
    }

    #[test]
    fn what_a_formula_makes_of_a_sensitive_output_is_sensitive_and_of_a_secret_nothing_is_made() {
        let outputs = [("key".to_owned(), Output::new(json!("hunter2"), true))];
        let known = Known::from([(Producer::Provisioner("db".parse().unwrap()), outputs.into())]);
        let read = |text: &str| parse(text, &json!({}));
        for text in [
            "<+ <+provisioner.db.key>.toUpperCase() >",
            r#"<+ <+provisioner.db.key>.startsWith("h") ? "HUNTER2" : "" >"#,
        ] {
            let mut formula = read(text).unwrap();
            assert_eq!(formula.shown(&known), plangate_mask::MASK);
            formula.bind(&known).unwrap();
            assert_eq!(formula, Expression::Sensitive(json!("HUNTER2")));
        }

        assert!(read(r#"<+ <+secrets.getValue("a")>.toUpperCase() >"#).is_err());
        let chosen =
            read(r#"<+ (1 == 2) ? <+secrets.getValue("a")> : "x" + <+secrets.getValue("b")> >"#);
        assert_eq!(chosen.unwrap().secrets().collect::<Vec<_>>(), ["b"]);
    }

    #[test]
    fn malformed_expressions_are_refused() {
        for text in [
            "<+pipeline.variables.n",
            "<+what>",
            "<+secrets.getValue(db)>",
            r#"<+ "a".nope() >"#,
            r#"<+ "a".trim(1) >"#,
            r#"<+ "a".substring(2) >"#,
            r#"<+ "a" ? 1 : 2 >"#,
            r#"<+ "a >"#,
            &format!(r#"<+ "aa"{} >"#, r#".replace("a", "aaaaaaaa")"#.repeat(20)),
            &format!("<+ <+provisioner.a.b>{} >", ".trim()".repeat(100)),
            &format!("<+ {}", "(".repeat(10_000)),
            &"<+".repeat(10_000),
        ] {
            assert!(parse(text, &json!({"n": 1})).is_err(), "{text}");
        }
    }
}
