//! Redaction by value. The engine's masks miss some copies of a sensitive value:
//! `terraform_data.output`, and whatever a provisioner block prints.

mod export;
mod rotation;
mod sensitive;
#[cfg(test)]
mod tests;

pub use plangate_mask::{MASK, Redactor, mask};

pub use self::{
    export::{mask_plan, mask_text, remove_state},
    sensitive::{COPYING_TYPE, Sensitive, mask_copy},
};
