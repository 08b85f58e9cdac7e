// What a reviewer should know of a plan besides its changes.
import type { ComponentChildren } from "preact";
import type { PlanView, Summary } from "../api/schema";
import { Badge, RunLink } from "../parts/text";
import { Difference } from "./Difference";

function note(tone: string, label: string, ...text: ComponentChildren[]) {
  return (
    <li>
      <Badge of={tone}>{label}</Badge> {text}
    </li>
  );
}

const sourceOf = (name: string) => <span class="quiet mono"> {name}</span>;

export function Cautions({ plan, summary }: { plan: PlanView; summary: Summary }) {
  const { findings, hazards, previewed, undoes, cost, downstream_of, counts_only, unknown_inputs } = plan;
  const {
    targets = [],
    excludes = [],
    put_off = [],
    versions = [],
    replace = [],
    failed_checks = [],
    differences = [],
  } = summary;
  const change = cost?.change ? ` (${cost.change.startsWith("-") ? "" : "+"}${cost.change})` : "";
  const whose = counts_only ? "; it is another team's, so only counts are shown" : "";
  const preview = previewed?.same
    ? "The same as was previewed"
    : previewed?.same === false
      ? "Differs from what was previewed"
      : "Was not previewed";
  const notes = [
    downstream_of &&
      note("none", "downstream", `of ${downstream_of}: its live revision, with the outputs that are planned${whose}`),
    unknown_inputs && note("warn", "not known yet", `${unknown_inputs.join(", ")}. This plan can never be applied.`),
    ...put_off.map(({ address, reason }) => note("put_off", "put off", `${address}: ${reason}`)),
    cost && note("none", "cost", `${cost.monthly} ${cost.currency} a month${change}`),
    ...undoes.map(({ revision, run, commit }) =>
      note(
        "warn",
        "undoes",
        `revision ${revision}${commit ? `, commit ${commit.slice(0, 8)}` : ""}, of run `,
        <RunLink id={run} />,
      ),
    ),
    ...findings.map(({ level, source, message }) => note(level, level, message, sourceOf(source))),
    targets.length > 0 && note("warn", "targets", `limited to ${targets.join(", ")}`),
    excludes.length > 0 && note("warn", "exclude", `leaves out ${excludes.join(", ")}`),
    ...versions.map(({ name, before, after }) => note("update", "version", `of ${name}: ${before} → ${after}`)),
    replace.length > 0 && note("warn", "replace", `told to replace ${replace.join(", ")}`),
    ...failed_checks.map(({ address, message }) => note("failed", "failed", message, sourceOf(address))),
    ...differences.map((difference) => (
      <li>
        <Difference of={difference} />
      </li>
    )),
    ...hazards.map((hazard) => note("warn", "unsafe", hazard)),
    previewed &&
      note(previewed.same ? "clean" : "warn", "preview", `${preview} in pull request ${previewed.pull_request}`),
  ].filter(Boolean);
  return notes.length ? <ul class="notes">{notes}</ul> : null;
}
