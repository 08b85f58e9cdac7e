//! `when`: the part of JEXL that compares and joins.

use super::{
    converter::{At, Converter},
    expressions::Language,
    node::Node,
    references::segments,
    scan::length,
    variables::is_input,
};

/// When a step or a stage is reached.
#[derive(Clone, Copy, PartialEq)]
pub enum After {
    Success,
    Failure,
    Either,
}

const SYMBOLS: [&str; 16] = [
    "==", "!=", "<=", ">=", "&&", "||", "=~", "!~", "<", ">", "!", "(", ")", "[", "]", ",",
];
const WORDS: [(&str, &str); 9] = [
    ("eq", "=="),
    ("ne", "!="),
    ("lt", "<"),
    ("le", "<="),
    ("gt", ">"),
    ("ge", ">="),
    ("and", "&&"),
    ("or", "||"),
    ("not", "!"),
];

/// All of `parts` must hold.
pub fn all(parts: &[String]) -> Option<String> {
    match parts {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(format!("({})", parts.join(") && ("))),
    }
}

/// Writes `x =~ [a, b]` out as comparisons.
fn expand(tokens: Vec<String>) -> Result<Vec<String>, String> {
    let (mut done, mut tokens) = (Vec::<String>::new(), tokens.into_iter());
    while let Some(token) = tokens.next() {
        if token != "=~" && token != "!~" {
            done.push(token);
            continue;
        }
        let left = done
            .pop()
            .filter(|_| tokens.next().as_deref() == Some("["))
            .ok_or(format!("`{token}` with a pattern"))?;
        let items = tokens
            .by_ref()
            .take_while(|item| item != "]")
            .filter(|item| item != ",");
        let options: Vec<String> = items.map(|item| format!("{left} == {item}")).collect();
        done.push(format!(
            "{}({})",
            if token == "!~" { "!" } else { "" },
            options.join(" || ")
        ));
    }
    Ok(done)
}

impl Converter<'_> {
    /// The status that `holder` asks for under the key `status`, and its condition.
    pub fn when(
        &mut self,
        holder: &Node<'_>,
        status: &str,
        at: At,
    ) -> (Option<After>, Option<String>) {
        let when = holder.get("when");
        self.only(&when, &format!("{status} condition"));
        let after = when
            .get(status)
            .given()
            .and_then(|node| self.choice(&node, &["Success", "Failure", "All"]))
            .map(|name| match name {
                "Success" => After::Success,
                "Failure" => After::Failure,
                _ => After::Either,
            });
        let Some(node) = when.get("condition").given() else {
            return (after, None);
        };
        if is_input(&node) {
            return (
                after,
                self.text(&node, at).map(|text| text.text().to_owned()),
            );
        }
        let condition = self
            .tokens(&node, &node.raw(), false, at)
            .and_then(expand)
            .map(|tokens| tokens.join(" "))
            // All of a condition is JEXL, so a method may follow an expression with no `<+ >` around the two.
            .or_else(|part| self.formula(&node, &node.raw(), at).map_err(|_| part))
            .map_err(|part| {
                let hint =
                    "use ==, !=, <, <=, >, >=, `=~ [...]`, &&, ||, ! and the methods of text, or compute it in a script";
                self.refuse(
                    &node,
                    format!("the condition's {part} is not supported"),
                    hint,
                );
            });
        (after, condition.ok())
    }

    /// Within `<+ >`, a bare path is a reference too. The error names what cannot be converted.
    fn tokens(
        &mut self,
        node: &Node<'_>,
        text: &str,
        wrapped: bool,
        at: At,
    ) -> Result<Vec<String>, String> {
        let (mut tokens, mut rest) = (Vec::new(), text.trim());
        while let Some(first) = rest.chars().next() {
            let taken = if rest.starts_with("<+") {
                let written = &rest[..length(rest).ok_or("unclosed expression")?];
                let body = written[2..written.len() - 1].trim();
                let is_path = segments(body).is_some() || body.starts_with("exportedVariables.");
                match (!is_path).then(|| self.tokens(node, body, true, at)) {
                    Some(Ok(inner)) => {
                        tokens.extend([vec!["(".to_owned()], inner, vec![")".to_owned()]].concat())
                    }
                    _ => tokens.push(self.expression(node, written, at)),
                }
                written.len()
            } else if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol))
            {
                tokens.push(symbol.to_owned());
                symbol.len()
            } else if first == '"' || first == '\'' {
                let inside = rest[1..]
                    .split_once(first)
                    .map(|(inside, _)| inside)
                    .filter(|inside| !inside.contains('\\'));
                let inside = inside.ok_or("unclosed or escaped quote")?;
                tokens.push(format!(
                    "{first}{}{first}",
                    self.translate(node, inside, Language::Plain, at)
                ));
                inside.len() + 2
            } else {
                let word = rest
                    .split(|next: char| !next.is_alphanumeric() && !"_-.".contains(next))
                    .next()
                    .unwrap_or_default();
                if ["", "null", "-"].contains(&word)
                    || word.starts_with('.')
                    || rest[word.len()..].starts_with('(')
                        && !WORDS.iter().any(|(known, _)| *known == word)
                {
                    return Err(format!(
                        "`{}`",
                        rest.split_whitespace().next().unwrap_or_default()
                    ));
                }
                tokens.push(match WORDS.iter().find(|(known, _)| *known == word) {
                    Some((_, ours)) => (*ours).to_owned(),
                    None if wrapped && word.contains('.') && first.is_alphabetic() => {
                        self.expression(node, &format!("<+{word}>"), at)
                    }
                    None => word.to_owned(),
                });
                word.len()
            };
            rest = rest[taken..].trim_start();
        }
        Ok(tokens)
    }
}
