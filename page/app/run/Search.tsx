// Where in a run the words of its search are.
import { useState } from "preact/hooks";
import { forEach } from "../api/client";
import { Batches } from "../parts/layout";
import { matcher, plural } from "../parts/words";
import { rowMatcher } from "../plan/sections";
import { useLoad } from "../state/loading";
import type { Show } from "./show";
import { nameOf, type RunIndex } from "./subjects";
import { type RunTexts, versionOf } from "./texts";

/** Each takes a call or more, so more than this are read only when someone asks. */
const MOST_LOGS = 40;

interface Hit {
  key: string;
  label: string;
  count: number;
  show(): void;
}

export function SearchResults({
  index,
  texts,
  search,
  show,
}: {
  index: RunIndex;
  texts: RunTexts;
  search: string;
  show: Show;
}) {
  const plans = [...index.plans.values()];
  const withLogs = index.run.steps.filter((step) => step.has_log);
  const [wantsAllLogs, setWantsAllLogs] = useState(false);
  const logs = wantsAllLogs || withLogs.length <= MOST_LOGS ? withLogs : [];

  async function find(): Promise<Hit[]> {
    const matches = matcher(search);
    const inPlans = await forEach(plans, async (plan) => {
      const rows = (await texts.summary(plan)).sections.flatMap((section) => section.rows);
      const notes = [...plan.findings.map(({ source, message }) => `${source} ${message}`), ...plan.hazards];
      const count = rows.filter(rowMatcher(plan, search)).length + notes.filter(matches).length;
      const key = nameOf(plan);
      return {
        key,
        label: plan.provisioner,
        count: count || Number(matches(plan.provisioner)),
        show: () => show.plan(key),
      };
    });
    const inLogs = await forEach(logs, async (step) => {
      const name = nameOf(step);
      const count = (await texts.log(step)).lines.filter(matches).length;
      return { key: `log ${name}`, label: `log of ${name}`, count, show: () => show.log(name) };
    });
    return [...inPlans, ...inLogs].filter((hit) => hit.count);
  }

  const sources = [...plans.map(versionOf), ...logs.map((step) => `${nameOf(step)} ${step.ended_at}`)];
  const { data: hits = [], isStale } = useLoad(JSON.stringify([search, sources]), find);
  const where = `${plural(plans.length, "plan")} and ${plural(logs.length, "log")}`;
  return (
    <div class="badges hits">
      <span class="quiet" role="status">
        {isStale
          ? `Searching ${where}…`
          : hits.length
            ? `Found in ${hits.length.toLocaleString()} of ${where}`
            : `Not found in ${where}`}
      </span>
      <Batches items={hits} size={20}>
        {(shown) =>
          shown.map((hit) => (
            <button key={hit.key} class="chip" onClick={hit.show}>
              {hit.label} <span class="quiet">{hit.count.toLocaleString()}</span>
            </button>
          ))
        }
      </Batches>
      {logs.length < withLogs.length && (
        <button onClick={() => setWantsAllLogs(true)}>Search the {withLogs.length.toLocaleString()} logs too</button>
      )}
    </div>
  );
}
