// The API's hints name commands and flags. Here they name what the page has for the same thing.

const ON_THE_PAGE: [RegExp, string][] = [
  [/^pass --(?:var|input) .*/g, "correct the fields that are marked"],
  [/, with --comment/g, ""],
  [/add --preview/g, "choose “Preview”"],
  [/`plangate retry (\w{12})\w*`/g, "“Retry” on run $1"],
  [/`plangate retry`/g, "“Retry”"],
  [/`plangate show (\w{12})\w*`/g, "the page of run $1"],
  [/`plangate (?:show|wait)`/g, "the run’s page"],
  [/`plangate logs [^`]*`/g, "the step’s log"],
  [/`plangate rollback ([\w-]+)`/g, "“Roll back” on the page of $1"],
  [/`plangate release ([\w-]+)`/g, "“Release” on the page of $1"],
  [/`plangate (?:revisions|state list) ([\w-]+)`/g, "the page of $1"],
  [/`plangate locks`/g, "the provisioner’s page"],
  [/`plangate runs`/g, "“Runs”"],
  [/`plangate run`/g, "“Start a run”"],
  // These three are written in a pull request. The page has nothing for the rest.
  [/`plangate (?!apply|plan|unlock`)[^`]*`/g, "$& (in a terminal)"],
];

export function hintForPage(hint: string): string {
  const text = ON_THE_PAGE.reduce((said, [command, place]) => said.replace(command, place), hint);
  return text.charAt(0).toUpperCase() + text.slice(1);
}
