//! Which engine a root module's files are meant for.

use std::path::Path;

use plangate_spec::{
    engine::{Choice, EngineName, Release},
    terragrunt::UNIT_FILE,
};

use crate::{
    configuration::{Module, read_text},
    units::UnitFiles,
};

/// OpenTofu has no earlier release.
const FIRST_OPENTOFU: [u32; 3] = [1, 6, 0];

#[derive(Debug, PartialEq)]
pub struct Evidence {
    pub engine: EngineName,
    /// As a version manager's file has it.
    pub version: Option<String>,
    /// What says so, as in "its lock file".
    pub source: String,
}

impl Evidence {
    /// As `engine` takes it, with the version if that is one which plangate runs.
    pub fn choice(&self) -> String {
        let name = match self.engine {
            EngineName::OpenTofu => "opentofu",
            EngineName::Terraform => "terraform",
        };
        let version = self.version.as_deref().unwrap_or_default();
        let whole = format!("{name}@{}", version.trim_start_matches('v'));
        let release = whole.parse::<Choice>().ok().and_then(|choice| {
            Some(Release {
                name: choice.name,
                version: choice.version?,
            })
        });
        match release.is_some_and(|release| release.check().is_ok()) {
            true => whole,
            false => name.to_owned(),
        }
    }
}

/// The surest that there is, in `root` or in the folders above it up to `highest`.
pub fn find(root: &Module, highest: &Path) -> Option<Evidence> {
    let is_unit = root.folder.join(UNIT_FILE).is_file();
    let files = is_unit.then(|| UnitFiles::guess(&root.folder, highest));
    with_unit_files(root, highest, files.as_ref())
}

pub(crate) fn with_unit_files(
    root: &Module,
    highest: &Path,
    files: Option<&UnitFiles<'_>>,
) -> Option<Evidence> {
    let folders = || (root.folder.ancestors()).take_while(|folder| folder.starts_with(highest));
    let named = files.and_then(UnitFiles::engine);
    let of_unit = named.map(|engine| unversioned(engine, "its `terraform_binary`"));
    let is_wanted = |pin: &Evidence| {
        of_unit
            .as_ref()
            .is_none_or(|unit| unit.engine == pin.engine)
    };
    let pinned = folders().flat_map(pins).find(is_wanted);
    pinned
        .or(of_unit)
        .or_else(|| of_lock_file(&root.folder))
        .or_else(|| of_required_version(root))
}

fn unversioned(engine: EngineName, source: &str) -> Evidence {
    Evidence {
        engine,
        version: None,
        source: source.to_owned(),
    }
}

/// What the version managers' files in `folder` say, OpenTofu first.
fn pins(folder: &Path) -> Vec<Evidence> {
    let mut found = Vec::new();
    for (engine, name) in [
        (EngineName::OpenTofu, "opentofu"),
        (EngineName::Terraform, "terraform"),
    ] {
        let own = format!(".{name}-version");
        for file in [own.as_str(), ".tool-versions", "mise.toml", ".mise.toml"] {
            let text = read_text(&folder.join(file)).unwrap_or_default();
            let version = text.lines().find_map(|line| {
                let mut words = line
                    .split([' ', '\t', '=', '"', '\''])
                    .filter(|word| !word.is_empty());
                if file != own {
                    words.next().filter(|word| *word == name)?;
                }
                words.next()
            });
            found.extend(version.map(|version| Evidence {
                engine,
                version: Some(version.to_owned()),
                source: file.to_owned(),
            }));
        }
    }
    found
}

fn of_lock_file(folder: &Path) -> Option<Evidence> {
    let text = read_text(&folder.join(".terraform.lock.hcl")).ok()?;
    let registries = [
        ("opentofu.org", EngineName::OpenTofu),
        ("terraform.io", EngineName::Terraform),
    ];
    let is_used =
        |(host, _): &(&str, EngineName)| text.contains(&format!("provider \"registry.{host}/"));
    let (_, engine) = registries.into_iter().find(is_used)?;
    Some(unversioned(engine, "its lock file"))
}

fn of_required_version(root: &Module) -> Option<Evidence> {
    let written = root
        .blocks("terraform")
        .filter_map(|block| block.get("required_version").as_str());
    let mut constraints = written.flat_map(|all| all.split(','));
    constraints
        .any(is_before_opentofu)
        .then(|| unversioned(EngineName::Terraform, "its `required_version`"))
}

/// Whether only releases from before OpenTofu meet a constraint such as `~> 1.5.0`.
fn is_before_opentofu(constraint: &str) -> bool {
    let (operator, version) = constraint.split_at(
        constraint
            .find(|letter: char| letter.is_ascii_digit())
            .unwrap_or(0),
    );
    let given: Vec<u32> = version
        .trim()
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect();
    let version = [0, 1, 2].map(|index| given.get(index).copied().unwrap_or(0));
    match operator.trim() {
        _ if given.is_empty() => false,
        "" | "=" | "<=" => version < FIRST_OPENTOFU,
        "<" => version <= FIRST_OPENTOFU,
        // Only its last number may rise.
        "~>" => version < FIRST_OPENTOFU && (given.len() == 3 || version[0] == 0),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::configuration::Dialect;

    /// Of the root module `app`.
    fn engine(files: &[(&str, &str)]) -> Option<String> {
        let top = tempfile::tempdir().unwrap();
        let root = top.path().join("app");
        fs::create_dir(&root).unwrap();
        for (name, text) in files {
            fs::write(top.path().join(name), text).unwrap();
        }
        let found = find(&Module::read(&root, Dialect::Tofu).unwrap(), top.path())?;
        let is_terraform = found.engine == EngineName::Terraform;
        Some(format!(
            "{}{}",
            if is_terraform { "tf" } else { "tofu" },
            found.version.unwrap_or_default()
        ))
    }

    #[test]
    fn each_kind_of_file_speaks_and_the_surer_wins() {
        let lock = (
            "app/.terraform.lock.hcl",
            "provider \"registry.terraform.io/acme/x\" {}",
        );
        let unit = (
            "app/terragrunt.hcl",
            "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }",
        );
        let binary = ("root.hcl", "terraform_binary = \"/bin/terraform\"");
        let both = (".tool-versions", "terraform 1.9.8\nopentofu 1.11.5\n");
        assert_eq!(engine(&[]), None);
        assert_eq!(engine(&[lock]).unwrap(), "tf");
        assert_eq!(
            engine(&[(".terraform-version", "\u{feff}1.9.8\r\n")]).unwrap(),
            "tf1.9.8"
        );
        assert_eq!(engine(&[lock, both]).unwrap(), "tofu1.11.5");
        assert_eq!(engine(&[binary]), None);
        assert_eq!(engine(&[unit, binary]).unwrap(), "tf");
        assert_eq!(engine(&[unit, binary, both]).unwrap(), "tf1.9.8");
    }

    #[test]
    fn a_required_version_speaks_only_if_no_opentofu_meets_it() {
        for constraint in ["1.5.7", "= 1.3", "~> 1.5.0", "~> 0.14", ">= 1.0, < 1.6"] {
            let file = format!("terraform {{ required_version = \"{constraint}\" }}");
            assert_eq!(
                engine(&[("app/main.tf", &file)]).unwrap(),
                "tf",
                "{constraint}"
            );
        }
        for constraint in [">= 1.0", "~> 1.5", "< 2.0", "1.9.1", "!= 1.5.0", ""] {
            assert!(!is_before_opentofu(constraint), "{constraint}");
        }
    }
}
