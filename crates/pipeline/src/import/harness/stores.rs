//! Where a Terraform step's files are: its configuration, var files and backend settings.

use super::{
    converter::{At, Converter},
    expressions::Language,
    node::Node,
    tree::Tree,
};

const STORES: [&str; 7] = [
    "Git",
    "Github",
    "GitLab",
    "Bitbucket",
    "AzureRepo",
    "Artifactory",
    "S3",
];

/// A store's sources, one for each archive, with the paths in them.
struct Store {
    sources: Vec<Tree>,
    folder: Option<Tree>,
    paths: Option<Tree>,
}

impl<'a> Converter<'a> {
    /// With `whole`, an S3 folder is all of the source.
    fn store(&mut self, node: &Node<'a>, whole: bool, at: At) -> Option<Store> {
        self.only(node, "type spec metadata");
        let (kind, spec) = (self.choice(&node.get("type"), &STORES)?, node.get("spec"));
        let connector = self.needed(spec.get("connectorRef"), at);
        let (mut folder, paths) = (
            self.text(&spec.get("folderPath"), at),
            self.texts(&spec.get("paths"), at),
        );
        let sources = match kind {
            "Artifactory" => {
                self.only(&spec, "connectorRef repositoryName artifactPaths");
                let listed = self.required(spec.get("artifactPaths"));
                // Each path starts with the repository's name.
                self.list(&listed)
                    .iter()
                    .map(|path| Tree::map().with("url", self.text(path, at)))
                    .collect()
            }
            "S3" => {
                self.only(&spec, "connectorRef region bucketName folderPath paths");
                let bucket = self.needed(spec.get("bucketName"), at)?;
                let prefix = folder
                    .take_if(|_| whole)
                    .map(|folder| format!("{}/", folder.text().trim_matches('/')))
                    .filter(|prefix| prefix != "/");
                let url = Tree::leaf(format!(
                    "s3://{}/{}",
                    bucket.text(),
                    prefix.unwrap_or_default()
                ));
                vec![
                    Tree::map()
                        .with("s3", url)
                        .with("region", self.text(&spec.get("region"), at)),
                ]
            }
            _ => {
                self.only(
                    &spec,
                    "connectorRef gitFetchType branch commitId repoName folderPath paths",
                );
                let repository = self
                    .text(&spec.get("repoName"), at)
                    .map(|name| Tree::leaf(name.text().trim().trim_start_matches('/')));
                let (key, written) =
                    match self.choice(&spec.get("gitFetchType"), &["Branch", "Commit"])? {
                        "Branch" => ("branch", "branch"),
                        _ => ("commit_or_tag", "commitId"),
                    };
                vec![
                    Tree::map()
                        .with("git", repository.unwrap_or(Tree::leaf(".")))
                        .with(key, self.needed(spec.get(written), at)),
                ]
            }
        };
        let finish = |source: Tree| {
            source
                .with("connector", connector.clone())
                .from(&node.place)
        };
        Some(Store {
            sources: Vec::into_iter(sources).map(finish).collect(),
            folder,
            paths,
        })
    }

    pub fn source(&mut self, node: &Node<'a>, at: At) -> Option<Tree> {
        let Store {
            mut sources,
            folder,
            paths,
        } = self.store(node, true, at)?;
        if sources.len() > 1 || paths.is_some() {
            self.refuse(
                node,
                "a configuration is one folder or one archive",
                "give `folderPath`, or one of `artifactPaths`",
            );
        }
        Some(sources.pop()?.with("folder", folder))
    }

    /// Harness has a backend's one file in `folderPath`.
    fn remote_files(&mut self, spec: &Node<'a>, id: Option<String>, at: At) -> Vec<Tree> {
        self.only(spec, "store optional");
        let optional = self.switch(&spec.get("optional"));
        let Some(Store {
            sources,
            folder,
            paths,
        }) = self.store(&spec.get("store"), false, at)
        else {
            return Vec::new();
        };
        let paths = paths.or(folder.map(|file| Tree::list([file])));
        let file = |source: Tree| {
            let file = Tree::map()
                .with("id", id.clone().map(Tree::leaf))
                .with("source", source);
            file.with("paths", paths.clone())
                .with("optional", optional.clone())
                .from(&spec.place)
        };
        sources.into_iter().map(file).collect()
    }

    fn files(&mut self, node: &Node<'a>, id: Option<String>, at: At) -> Vec<Tree> {
        let spec = node.get("spec");
        match self.choice(&node.get("type"), &["Inline", "Remote"]) {
            Some("Inline") => {
                self.only(&spec, "content");
                Vec::from_iter(
                    self.code(&spec.get("content"), Language::Hcl, at)
                        .map(|text| Tree::map().with("content", text)),
                )
            }
            Some(_) => self.remote_files(&spec, id, at),
            None => Vec::new(),
        }
    }

    pub fn var_files(&mut self, node: &Node<'a>, at: At) -> Vec<Tree> {
        let mut files = Vec::new();
        for entry in self.list(node) {
            let file = entry.get("varFile");
            self.only(&entry, "varFile");
            self.only(&file, "identifier type spec");
            files.extend(self.files(&file, file.get("identifier").given().map(|id| id.raw()), at));
        }
        files
    }

    pub fn backend_file(&mut self, node: &Node<'a>, at: At) -> Vec<Tree> {
        self.only(node, "type spec");
        if node.value.is_object() && !node.is_empty() {
            self.files(node, Some("TF_BACKEND_CONFIG_FILE".to_owned()), at)
        } else {
            Vec::new()
        }
    }
}
