//! Expressions inside a script. Each becomes a reference to an environment variable, quoted for
//! where it stands, so its value is never part of the script's text.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    names::{Names, Syntax},
    parse,
    tree::Expression,
};

const QUOTES: [char; 3] = ['\'', '"', '\\'];

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Code,
    Single,
    Double,
    Arithmetic,
}

struct Heredoc {
    delimiter: String,
    /// Where the delimiter stands in the script, if it is quoted.
    quoted: Option<Range<usize>>,
}

struct Rewriter<'a> {
    names: &'a dyn Names,
    script: String,
    values: BTreeMap<String, Expression>,
}

/// The script to run, and the variables that it needs.
pub fn rewrite_script(
    text: &str,
    names: &dyn Names,
) -> Result<(String, BTreeMap<String, Expression>), Syntax> {
    let mut rewriter = Rewriter {
        names,
        script: String::new(),
        values: BTreeMap::new(),
    };
    let (mut stack, mut heredocs, mut rest) = (Vec::new(), Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let within = stack.last().copied().unwrap_or(Within::Code);
        if rest.starts_with("<+") {
            rest = rewriter.substitute(rest, within)?;
            continue;
        }
        let starts_word = rewriter
            .script
            .chars()
            .next_back()
            .is_none_or(|last| last.is_whitespace() || ";&|(".contains(last));
        let mut length = first.len_utf8();
        match (within, first) {
            (Within::Single, '\'')
            | (Within::Double, '"')
            | (Within::Code | Within::Arithmetic, ')') => _ = stack.pop(),
            (Within::Single, _) => {}
            (_, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (Within::Double, '$') if rest.starts_with("$(") => stack.push(Within::Code),
            (Within::Double, _) => {}
            (Within::Arithmetic, '(') => stack.push(Within::Arithmetic),
            (_, '(') => stack.push(if rest.starts_with("((") {
                Within::Arithmetic
            } else {
                Within::Code
            }),
            (_, '\'') => stack.push(Within::Single),
            (_, '"') => stack.push(Within::Double),
            (Within::Code, '#') if starts_word => length = rest.find('\n').unwrap_or(rest.len()),
            (Within::Code, '<') if rest.starts_with("<<<") => length = 3,
            // In `<<+`, the second starts an expression.
            (Within::Code, '<') if rest.starts_with("<<") && !rest.starts_with("<<+") => {
                heredocs.push(heredoc(rest, rewriter.script.len())?)
            }
            _ => {}
        }
        // The parenthesis of a `$(` inside quotes is counted with its dollar.
        if within == Within::Double && rest.starts_with("$(") {
            length = 2;
            stack.extend(rest.starts_with("$((").then_some(Within::Arithmetic));
            length += usize::from(rest.starts_with("$(("));
        }
        rewriter.script.push_str(&rest[..length]);
        rest = &rest[length..];
        if first == '\n' && within == Within::Code {
            for heredoc in heredocs.drain(..) {
                rest = rewriter.copy_heredoc(rest, &heredoc)?;
            }
        }
    }
    Ok((rewriter.script, rewriter.values))
}

/// `text` starts with `<<`, which is to stand at `offset` in the script.
fn heredoc(text: &str, offset: usize) -> Result<Heredoc, Syntax> {
    let after = text[2..].trim_start_matches('-').trim_start();
    let word = after
        .split(|next: char| next.is_whitespace() || ";|&<>()".contains(next))
        .next()
        .unwrap_or_default();
    if after[word.len()..].starts_with("<+") {
        return Err(Syntax::new(
            "an expression cannot be a here-document's delimiter",
            "write the delimiter itself",
        ));
    }
    let start = offset + text.len() - after.len();
    Ok(Heredoc {
        delimiter: word.replace(QUOTES, ""),
        quoted: word.contains(QUOTES).then_some(start..start + word.len()),
    })
}

impl Rewriter<'_> {
    fn substitute<'t>(&mut self, text: &'t str, within: Within) -> Result<&'t str, Syntax> {
        let (expression, rest) = parse::take(text, self.names)?;
        let name = format!("PLANGATE_VALUE_{}", self.values.len() + 1);
        self.script += &match within {
            Within::Code => format!("\"${{{name}}}\""),
            Within::Double => format!("${{{name}}}"),
            Within::Single => format!("'\"${{{name}}}\"'"),
            Within::Arithmetic => {
                return Err(Syntax::new(
                    "the shell would run a value in `(( ))` as code",
                    "compare it with `test` instead",
                ));
            }
        };
        self.values.insert(name, expression);
        Ok(rest)
    }

    fn copy_heredoc<'t>(
        &mut self,
        mut text: &'t str,
        heredoc: &Heredoc,
    ) -> Result<&'t str, Syntax> {
        let mut body = text
            .lines()
            .take_while(|line| line.trim() != heredoc.delimiter);
        // A quoted one expands nothing. So its quotes become spaces, and its own text is escaped instead.
        let unquoted = heredoc
            .quoted
            .clone()
            .filter(|_| body.any(|line| line.contains("<+")));
        if let Some(range) = unquoted
            .clone()
            .filter(|range| range.end <= self.script.len())
        {
            self.script.replace_range(
                range.clone(),
                &format!("{:1$}", heredoc.delimiter, range.len()),
            );
        }
        let own = |text: &str| match unquoted {
            Some(_) => text
                .replace('\\', "\\\\")
                .replace('$', "\\$")
                .replace('`', "\\`"),
            None => text.to_owned(),
        };
        while let Some(mut line) = text.split_inclusive('\n').next() {
            text = &text[line.len()..];
            if line.trim() == heredoc.delimiter {
                self.script.push_str(line);
                break;
            }
            while let Some(start) = line.find("<+") {
                self.script.push_str(&own(&line[..start]));
                line = self.substitute(&line[start..], Within::Double)?;
            }
            self.script.push_str(&own(line));
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rewritten(script: &str) -> Option<String> {
        let (script, _) = rewrite_script(
            &script.replace('V', "<+pipeline.variables.v>"),
            &json!({"v": "x"}),
        )
        .ok()?;
        Some(script.replace("PLANGATE_VALUE_", ""))
    }

    #[test]
    fn a_reference_is_quoted_for_where_it_stands() {
        let cases = [
            (
                r#"echo V "a V" 'b V' \" V"#,
                r#"echo "${1}" "a ${2}" 'b '"${3}"'' \" "${4}""#,
            ),
            (
                r#"a="$(echo V "V") V""#,
                r#"a="$(echo "${1}" "${2}") ${3}""#,
            ),
            (
                "# it's <+unknown>\necho a#V $((1 << 2)) V",
                "# it's <+unknown>\necho a#\"${1}\" $((1 << 2)) \"${2}\"",
            ),
            ("cat <V\necho V", "cat <\"${1}\"\necho \"${2}\""),
            (
                "cat <<-END\nit's V\n\tEND\necho V",
                "cat <<-END\nit's ${1}\n\tEND\necho \"${2}\"",
            ),
            (
                "cat <<'END' >f\n$x `y` \\V\nEND",
                "cat <<END   >f\n\\$x \\`y\\` \\\\${1}\nEND",
            ),
        ];
        for (script, expected) in cases {
            assert_eq!(rewritten(script).unwrap(), expected);
        }
        for script in ["echo $((V + 1))", "echo \"$((1 + V))\"", "cat <<'V'\ntext"] {
            assert_eq!(rewritten(script), None, "{script}");
        }
    }
}
