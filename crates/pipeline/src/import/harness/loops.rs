//! Writes out each `strategy`: a copy of the stage, group or step for each turn of its matrix, repeat or parallelism.
//!
//! A copy's own `strategy` then holds what its expressions can read: `matrix`, `repeat`, `iteration` and `iterations`.

use serde_json::Value;

use super::{
    converter::{Converter, Findings, MOST_VALUES},
    documents::Documents,
    node::Node,
    tree::Tree,
};

const MOST_COPIES: usize = 256;
const FIXED: &str = "a pipeline's stages and steps are fixed when it is registered: write the values out, and skip some with `when`";

pub fn write_out<'a>(top: &Node<'a>, documents: &'a Documents<'a>) -> (Tree, Findings) {
    let mut writer = Writer {
        documents,
        reader: Converter::new(top.clone()),
        values: 0,
    };
    let mut tree = writer.copy(top);
    if writer.values > MOST_VALUES {
        tree = writer.reader.refuse_as_too_large();
    }
    (tree, writer.reader.findings)
}

struct Loop {
    turns: Vec<Turn>,
    at_once: Option<usize>,
}

struct Turn {
    /// What its copy's identifier ends in, as in Harness: `_0`, or `_0_2` in a matrix of two axes.
    ending: String,
    values: Tree,
}

struct Writer<'a> {
    documents: &'a Documents<'a>,
    reader: Converter<'a>,
    values: usize,
}

impl<'a> Writer<'a> {
    fn copy(&mut self, node: &Node<'a>) -> Tree {
        self.values += 1;
        if self.values > MOST_VALUES {
            return Tree::map();
        }
        if !node.value.is_array()
            || !["stages", "steps", "rollbackSteps", "parallel"].contains(&node.key())
        {
            return node.rebuild(|inner| self.copy(inner));
        }
        let entries: Vec<Tree> = node
            .items()
            .iter()
            .flat_map(|entry| self.entries_for(entry))
            .collect();
        Tree::list(entries).from(&node.place)
    }

    /// What stands in the place of one entry of a list of stages or steps.
    fn entries_for(&mut self, entry: &Node<'a>) -> Vec<Tree> {
        let has_loop = |kind: &&str| !entry.get(kind).get("strategy").is_empty();
        let Some(kind) = ["stage", "stepGroup", "step"].into_iter().find(has_loop) else {
            return vec![self.copy(entry)];
        };
        let (holder, before) = (entry.get(kind), self.values);
        let (strategy, body) = (holder.get("strategy"), self.copy(&holder));
        let size = self.values - before;
        let as_entry = |copy: Tree| Tree::map().with(kind, copy).from(&entry.place);
        let Some(Loop { turns, at_once }) = self.read(&strategy) else {
            return vec![as_entry(
                body.with("strategy", Tree::map().with("refused", Tree::leaf(true))),
            )];
        };
        self.values += size * turns.len();
        if self.values > MOST_VALUES {
            return Vec::new();
        }
        let count = turns.len();
        let copy = |(index, Turn { ending, values }): (usize, Turn)| {
            let ended = |key: &str| {
                let written = holder.get(key).given()?;
                Some(Tree::leaf(written.raw() + &ending).from(&written.place))
            };
            let own = values
                .with("iteration", Tree::leaf(index))
                .with("iterations", Tree::leaf(count))
                .with("identifierPostFix", Tree::leaf(ending.clone()))
                .with("identifier", Tree::leaf(holder.get("identifier").raw()));
            as_entry(
                body.clone()
                    .with("identifier", ended("identifier"))
                    .with("name", ended("name"))
                    .with("strategy", own),
            )
        };
        let copies: Vec<Tree> = turns.into_iter().enumerate().map(copy).collect();
        let at_once = at_once.unwrap_or(count);
        if kind != "stage" {
            if at_once > 1 {
                self.reader
                    .note(&strategy, "these copies run one after another");
            }
            return copies;
        }
        if entry.key() == "parallel" {
            if at_once < count {
                let hint = "take the stage out of `parallel`, or leave out `maxConcurrency`";
                self.reader.refuse(
                    &strategy,
                    "`maxConcurrency` is not supported among `parallel` stages",
                    hint,
                );
            }
            return copies;
        }
        let wave = |stages: &[Tree]| {
            Tree::map()
                .with("parallel", Tree::list(stages.to_vec()))
                .from(&entry.place)
        };
        copies.chunks(at_once).map(wave).collect()
    }

    /// `None` if it is refused.
    fn read(&mut self, strategy: &Node<'a>) -> Option<Loop> {
        let (matrix, repeat, parallelism) = (
            strategy.get("matrix"),
            strategy.get("repeat"),
            strategy.get("parallelism"),
        );
        if strategy.value.is_string() || matrix.value.is_string() || repeat.value.is_string() {
            self.reader.refuse(
                strategy,
                "a `strategy` cannot be an input or an expression",
                FIXED,
            );
            return None;
        }
        self.reader
            .only(strategy, "matrix repeat parallelism maxConcurrency");
        self.reader
            .only(&repeat, "items times maxConcurrency nodeName");
        let given: Vec<_> = [&matrix, &repeat, &parallelism]
            .into_iter()
            .filter(|kind| !kind.is_empty())
            .collect();
        let [kind] = given[..] else {
            self.reader.refuse(
                strategy,
                "a `strategy` needs exactly one of `matrix`, `repeat` and `parallelism`",
                "keep one",
            );
            return None;
        };
        self.reader.note_if(
            &kind.get("nodeName"),
            "has no effect: the copies are numbered",
        );
        let turn = |index: usize, values: Tree| Turn {
            ending: format!("_{index}"),
            values,
        };
        let turns = if !matrix.is_empty() {
            self.combinations(&matrix)?
        } else if let Some(items) = repeat.get("items").given() {
            let items = self.values_of(&items)?.into_iter().enumerate();
            items
                .map(|(index, item)| {
                    turn(
                        index,
                        Tree::map().with("repeat", Tree::map().with("item", self.copy(&item))),
                    )
                })
                .collect()
        } else {
            let times = self.count(&parallelism.clone().given().unwrap_or(repeat.get("times")))?;
            (0..times).map(|index| turn(index, Tree::map())).collect()
        };
        let at_once = match kind
            .get("maxConcurrency")
            .given()
            .or(strategy.get("maxConcurrency").given())
        {
            Some(node) => Some(self.count(&node)?),
            None => None,
        };
        Some(Loop { turns, at_once })
    }

    fn count(&mut self, node: &Node<'a>) -> Option<usize> {
        let count = node
            .raw()
            .parse()
            .ok()
            .filter(|count| (1..=MOST_COPIES).contains(count));
        if count.is_none() {
            self.reader.refuse(
                node,
                format!(
                    "`{}` must be written as a number from 1 to {MOST_COPIES}",
                    node.key()
                ),
                FIXED,
            );
        }
        count
    }

    fn values_of(&mut self, list: &Node<'a>) -> Option<Vec<Node<'a>>> {
        let items = Some(list.items()).filter(|items| (1..=MOST_COPIES).contains(&items.len()));
        if items.is_none() {
            self.reader.refuse(
                list,
                format!(
                    "`{}` must be written out as a list of 1 to {MOST_COPIES} values",
                    list.key()
                ),
                FIXED,
            );
        }
        items
    }

    /// The first axis in the file changes most slowly.
    fn combinations(&mut self, matrix: &Node<'a>) -> Option<Vec<Turn>> {
        let mut axes = matrix.keys();
        axes.retain(|key| !["exclude", "maxConcurrency", "nodeName"].contains(key));
        axes.sort_by_cached_key(|axis| self.documents.position(&matrix.get(axis).place));
        // Each is a value of every axis, with its index there.
        let mut combinations: Vec<Vec<(usize, Node<'a>)>> = vec![Vec::new()];
        for axis in &axes {
            let values = self.values_of(&matrix.get(axis))?;
            if combinations.len() * values.len() > MOST_COPIES {
                self.reader.refuse(
                    matrix,
                    format!("the matrix has more than {MOST_COPIES} combinations"),
                    "split it",
                );
                return None;
            }
            let longer = |start: &Vec<(usize, Node<'a>)>| -> Vec<Vec<(usize, Node<'a>)>> {
                let indexed = values.iter().cloned().enumerate();
                indexed
                    .map(|value| [start.clone(), vec![value]].concat())
                    .collect()
            };
            combinations = combinations.iter().flat_map(longer).collect();
        }
        for excluded in self.reader.list(&matrix.get("exclude")) {
            self.reader.only(&excluded, &axes.join(" "));
            let fits = |(axis, (_, value)): (&&str, &(usize, Node<'a>))| match excluded.get(axis) {
                Node {
                    value: Value::Null, ..
                } => true,
                unwanted => unwanted.raw() == value.raw(),
            };
            combinations.retain(|combination| !axes.iter().zip(combination).all(fits));
        }
        if axes.is_empty() || combinations.is_empty() {
            self.reader.refuse(
                matrix,
                "the matrix has no combination to run",
                "add an axis, or exclude less",
            );
            return None;
        }
        let turn = |combination: Vec<(usize, Node<'a>)>| {
            let values = axes
                .iter()
                .zip(&combination)
                .fold(Tree::map(), |map, (axis, (_, value))| {
                    map.with(axis, self.copy(value))
                });
            Turn {
                ending: combination
                    .iter()
                    .map(|(index, _)| format!("_{index}"))
                    .collect(),
                values: Tree::map().with("matrix", values),
            }
        };
        Some(combinations.into_iter().map(turn).collect())
    }
}
