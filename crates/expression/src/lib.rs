//! `<+...>` expressions.
//!
//! Text is parsed once, when the run starts. What is put in afterwards is a
//! leaf of the tree, so no value is ever read as an expression.

mod condition;
mod formula;
mod hcl;
mod names;
mod operation;
mod outputs;
mod parse;
mod shell;
pub mod stand_in;
mod tree;

pub use self::{
    condition::Condition,
    hcl::{Template, is_json},
    names::{Names, Syntax},
    operation::as_text,
    outputs::{Output, Outputs, exports, without_types},
    parse::parse,
    shell::rewrite_script,
    tree::{ALL_OUTPUTS, Expression, Known, OutputReference, Producer, Secrets},
};
