//! Formulas: `<+ <+pipeline.variables.env> == "prod" ? "large" : "small" >`, and methods such as `.toLowerCase()`.

use plangate_base::text::suggest;
use serde_json::Value;

use crate::{
    names::{Names, Syntax},
    operation::{METHODS, Operation, as_text},
    tree::{Expression, Known},
};

/// Of parentheses, and of operations that wait for an output. A stored run can nest only so far.
const DEEPEST: usize = 16;

/// Reads the `<+...>` that a text starts with, and returns it with what follows.
pub type TakeInner<'t, 'p> = &'p dyn Fn(&'t str) -> Result<(Expression, &'t str), Syntax>;

/// Whether an expression with this body is a formula, and not a path.
pub fn begins(body: &str) -> bool {
    let body = body.trim_start();
    body.starts_with("<+") || body.starts_with(['"', '\'', '(', '!'])
}

/// Reads up to the closing `>`, and returns what follows that.
pub fn take<'t>(
    body: &'t str,
    names: &dyn Names,
    take_inner: TakeInner<'t, '_>,
) -> Result<(Expression, &'t str), Syntax> {
    let mut parser = Parser {
        rest: body,
        names,
        take_inner,
        depth: 0,
    };
    let formula = parser.choice()?;
    parser.expect(">")?;
    Ok((formula, parser.rest))
}

fn malformed(message: &str) -> Syntax {
    Syntax::new(
        format!("the formula {message}"),
        r#"write it like <+ <+pipeline.variables.env>.toLowerCase() == "prod" ? "large" : "small" >"#,
    )
}

fn depth_of(expression: &Expression) -> usize {
    match expression {
        Expression::Computed(_, parts) | Expression::Text(parts) => {
            1 + parts.iter().map(depth_of).max().unwrap_or(0)
        }
        _ => 0,
    }
}

/// Each method reads one level of the grammar, and the later ones bind tighter.
struct Parser<'t, 'p> {
    rest: &'t str,
    names: &'p dyn Names,
    take_inner: TakeInner<'t, 'p>,
    depth: usize,
}

impl<'t> Parser<'t, '_> {
    fn eat(&mut self, symbol: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(symbol);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), Syntax> {
        match self.eat(symbol) {
            true => Ok(()),
            false => Err(malformed(&format!(
                "lacks a `{symbol}`, or has an operator that plangate does not know"
            ))),
        }
    }

    fn word(&mut self) -> &'t str {
        let rest = self.rest.trim_start();
        let end = rest.find(|letter: char| !letter.is_alphanumeric() && letter != '-');
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        self.rest = after;
        word
    }

    fn choice(&mut self) -> Result<Expression, Syntax> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(malformed("is nested too deeply"));
        }
        let mut formula = self.chain("||", Operation::Or, Self::all)?;
        if self.eat("?") {
            let if_true = self.choice()?;
            self.expect(":")?;
            let if_false = self.choice()?;
            formula = self.operate(Operation::Choose, vec![formula, if_true, if_false])?;
        }
        self.depth -= 1;
        Ok(formula)
    }

    fn chain(
        &mut self,
        symbol: &str,
        operation: Operation,
        part: fn(&mut Self) -> Result<Expression, Syntax>,
    ) -> Result<Expression, Syntax> {
        let mut formula = part(self)?;
        while self.eat(symbol) {
            let next = part(self)?;
            formula = self.operate(operation, vec![formula, next])?;
        }
        Ok(formula)
    }

    fn all(&mut self) -> Result<Expression, Syntax> {
        self.chain("&&", Operation::And, Self::comparison)
    }

    fn comparison(&mut self) -> Result<Expression, Syntax> {
        let left = self.chain("+", Operation::Plus, Self::negation)?;
        let is_negated = self.eat("!=");
        if !is_negated && !self.eat("==") {
            return Ok(left);
        }
        let right = self.chain("+", Operation::Plus, Self::negation)?;
        let equals = self.operate(Operation::Equals, vec![left, right])?;
        match is_negated {
            true => self.operate(Operation::Not, vec![equals]),
            false => Ok(equals),
        }
    }

    fn negation(&mut self) -> Result<Expression, Syntax> {
        let mut times = 0;
        while self.eat("!") {
            times += 1;
        }
        let formula = self.calls()?;
        (0..times).try_fold(formula, |inner, _| {
            self.operate(Operation::Not, vec![inner])
        })
    }

    fn calls(&mut self) -> Result<Expression, Syntax> {
        let mut formula = self.value()?;
        loop {
            if self.eat("[") {
                let index = self.choice()?;
                self.expect("]")?;
                formula = self.operate(Operation::Index, vec![formula, index])?;
            } else if self.eat(".") {
                formula = self.call(formula)?;
            } else {
                return Ok(formula);
            }
        }
    }

    fn call(&mut self, receiver: Expression) -> Result<Expression, Syntax> {
        let name = self.word();
        let Some((_, operation, counts)) = METHODS.into_iter().find(|(known, ..)| *known == name)
        else {
            let hint = suggest(name, "methods", METHODS.map(|(known, ..)| known));
            return Err(Syntax::new(format!("there is no method `{name}`"), hint));
        };
        self.expect("(")?;
        let mut operands = vec![receiver];
        while !self.eat(")") {
            if operands.len() > 1 {
                self.expect(",")?;
            }
            operands.push(self.choice()?);
        }
        if !counts.contains(&(operands.len() - 1)) {
            return Err(malformed(&format!(
                "gives `{name}` the wrong number of arguments"
            )));
        }
        self.operate(operation, operands)
    }

    fn value(&mut self) -> Result<Expression, Syntax> {
        if self.eat("(") {
            let inner = self.choice()?;
            return self.expect(")").map(|()| inner);
        }
        if let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) {
            return self.text(quote);
        }
        if self.rest.trim_start().starts_with("<+") {
            self.rest = self.rest.trim_start();
            return self.inner();
        }
        let literal = self.word().parse().ok();
        let literal = literal.filter(|value: &Value| value.is_number() || value.is_boolean());
        literal
            .map(Expression::Value)
            .ok_or_else(|| malformed("lacks a value: text goes in quotes, and a path in <+ >"))
    }

    fn inner(&mut self) -> Result<Expression, Syntax> {
        let (inner, after) = (self.take_inner)(self.rest)?;
        self.rest = after;
        Ok(inner)
    }

    /// After its opening quote. A backslash escapes only a quote or itself, so that a pattern may have `\d` or `\\d`.
    fn text(&mut self, quote: &str) -> Result<Expression, Syntax> {
        let (mut parts, mut plain) = (Vec::new(), String::new());
        while !self.rest.starts_with(quote) {
            if self.rest.starts_with("<+") {
                let inner = self.inner()?;
                match inner {
                    Expression::Value(value) => plain += &as_text(&value),
                    _ => {
                        parts.extend([Expression::Value(std::mem::take(&mut plain).into()), inner])
                    }
                }
                continue;
            }
            let escaped = self.rest.strip_prefix('\\');
            let escaped =
                escaped.filter(|after| after.starts_with(quote) || after.starts_with('\\'));
            let mut letters = escaped.unwrap_or(self.rest).chars();
            plain.push(
                letters
                    .next()
                    .ok_or_else(|| malformed("has a quote that is not closed"))?,
            );
            self.rest = letters.as_str();
        }
        self.rest = &self.rest[quote.len()..];
        let last = Expression::Value(plain.into());
        if parts.is_empty() {
            return Ok(last);
        }
        parts.push(last);
        Ok(Expression::Text(parts))
    }

    /// Works it out now, unless it has to wait for an output.
    fn operate(
        &self,
        operation: Operation,
        mut operands: Vec<Expression>,
    ) -> Result<Expression, Syntax> {
        let refused = |message: &str| {
            Syntax::new(
                message,
                "correct the formula, or the value that it is given",
            )
        };
        if let Expression::Value(first) = &operands[0]
            && let Some(deciding) = operation.deciding_operand(first)
        {
            let decided = deciding.map(|index| operands.swap_remove(index));
            return self.names.computed(decided.map_err(refused));
        }
        let has_secret = operands
            .iter()
            .any(|operand| operand.secrets().next().is_some());
        let mut formula = match operation {
            Operation::Plus if has_secret => Expression::Text(operands),
            // What is made of a secret would not be masked.
            _ if has_secret => {
                return Err(Syntax::new(
                    "a formula cannot read a secret",
                    "a secret may only be joined with `+`, or chosen by a condition over variables",
                ));
            }
            _ => Expression::Computed(operation, operands),
        };
        if depth_of(&formula) > DEEPEST {
            return Err(malformed("is nested too deeply"));
        }
        if has_secret || formula.outputs().next().is_some() {
            return Ok(formula);
        }
        let bound = formula.bind(&Known::new());
        let result = bound
            .map(|()| formula)
            .map_err(|failure| refused(&failure.message));
        self.names.computed(result)
    }
}
