// Writes the files that the executable embeds, so that building plangate needs no Node. With --check, it only compares them.
import { readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

/** What the page imports from each library. `*` is all of it. */
const LIBRARIES = {
  preact: "*",
  "preact/hooks": "*",
  "preact/jsx-runtime": "*",
  "@dagrejs/dagre": "Graph, layout",
  diff: "diffArrays, diffChars",
};
const PACKAGES = ["preact", "@dagrejs/dagre", "@dagrejs/graphlib", "diff"];

function bundle(options) {
  const common = { bundle: true, minify: true, write: false, target: "es2023", legalComments: "none" };
  return buildSync({ ...common, ...options }).outputFiles[0].text;
}

function libraries() {
  const imports = Object.entries(LIBRARIES).map(([name, parts], index) =>
    parts === "*"
      ? `import * as library${index} from "${name}";`
      : `import { ${parts} } from "${name}"; const library${index} = { ${parts} };`,
  );
  const entries = Object.keys(LIBRARIES).map((name, index) => `"${name}": library${index}`);
  const contents = `${imports.join("\n")}\nexport const modules = { ${entries.join(", ")} };`;
  return bundle({ stdin: { contents, resolveDir: "." }, format: "iife", globalName: "vendor" });
}

function licence(name) {
  const { version } = JSON.parse(readFileSync(`node_modules/${name}/package.json`, "utf8"));
  return `${name} ${version}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8").trim()}\n`;
}

const files = {
  "vendor/libraries.js": libraries(),
  "vendor/LICENSES.txt": PACKAGES.map(licence).join("\n\n"),
  "built/app.js": bundle({
    entryPoints: ["app/main.tsx"],
    format: "cjs",
    external: Object.keys(LIBRARIES),
    banner: { js: "((require) => {" },
    footer: { js: "})((name) => vendor.modules[name]);" },
  }),
};

for (const [path, text] of Object.entries(files)) {
  // The page holds its script inline, and either of these would change where that ends.
  if (/<\/script|<!--/i.test(text)) throw new Error(`${path} cannot stand inside a script element`);
  if (!process.argv.includes("--check")) writeFileSync(path, text);
  else if (readFileSync(path, "utf8") !== text)
    throw new Error(`page/${path} is out of date: run \`npm run build\` in page`);
}
