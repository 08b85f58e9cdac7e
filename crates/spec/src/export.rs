//! The forms in which a plan step gives its plan to later steps.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::report::Artefact;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Export {
    Json,
    Text,
}

impl std::fmt::Display for Export {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Export {
    pub const ALL: [Self; 2] = [Self::Json, Self::Text];

    pub fn artefact(self) -> Artefact {
        if self == Self::Json {
            Artefact::ExportJson
        } else {
            Artefact::ExportText
        }
    }

    /// The output that only a script has: the path of a copy in its own sandbox.
    pub fn file_output(self) -> String {
        format!("{self}_file")
    }
}
