//! How records are laid out in the table. Only a copy of the whole table scans it.

mod key;
mod record;

pub use self::{
    key::{Collection, Key},
    record::{Delivery, Heard, Receipt, Record, RunOf, Tick},
};
