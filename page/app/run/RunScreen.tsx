// A run: its overview and rollout, then one of its plans at a time, beside a list of all and its steps.
import { useMemo, useRef } from "preact/hooks";
import { call, list } from "../api/client";
import type { CallerView, RunView } from "../api/schema";
import { Typed } from "../parts/Filters";
import { Card, Loading, Values } from "../parts/layout";
import { useAddress, useTitle } from "../state/address";
import { useKeys } from "../state/keys";
import { useLoad } from "../state/loading";
import { LogCard } from "./Log";
import { Overview } from "./Overview";
import { Rollout } from "./Rollout";
import { SearchResults } from "./Search";
import { type Show, useShownLog, useShownSubject } from "./show";
import { Steps } from "./Steps";
import { SubjectCard } from "./SubjectCard";
import { SubjectList } from "./SubjectList";
import { entriesOf, mayApprove, nameOf, RunIndex } from "./subjects";
import { RunTexts } from "./texts";

const WHOLE_ID = 26;

/** The id of the one run that `start` is the start of. */
async function wholeId(start: string): Promise<string> {
  if (start.length === WHOLE_ID) return start;
  const { items } = await list("/runs", { query: { prefix: start } }, 2);
  if (items.length > 1)
    throw { message: `The ids of several runs start with ${start}.`, hint: "Give more of it, or look under “Runs”." };
  return items[0]?.id ?? start;
}

/** Each read of a run reads all its stages, so a large one is read less often. */
const pauseFor = (run: RunView) => (run.ended_at ? null : Math.min(10_000, 1500 + 5 * run.steps.length));

export function RunScreen({ id, me }: { id: string; me: CallerView }) {
  const known = useRef(id);
  const read = async () => {
    known.current = await wholeId(known.current);
    return call("get", "/runs/{run}", { run: known.current, query: { owed: true, outline: true } });
  };
  const run = useLoad(id, read, pauseFor).data;
  return run ? <Run run={run} me={me} /> : <Loading />;
}

function Run({ run, me }: { run: RunView; me: CallerView }) {
  useTitle(`${run.pipeline}: ${run.result}`);
  const search = useAddress().query.search ?? "";
  const texts = useMemo(() => new RunTexts(run.id), [run.id]);
  const index = useMemo(() => new RunIndex(run), [run]);
  const entries = useMemo(() => entriesOf(index), [index]);
  const { shown, choices, choose } = useShownSubject(index, entries);
  const isAsking = entries.some((entry) => entry.question);
  const log = useShownLog(index, isAsking);
  const show: Show = { plan: choose, log: log.choose };

  const at = entries.findIndex((entry) => entry === shown?.fresh);
  const inTurn = [...entries.slice(at + 1), ...entries.slice(0, at + 1)];
  const go = (entry?: { key: string }) => () => entry && choose(entry.key);
  useKeys({
    j: go(entries[at + 1]),
    k: go(entries[at - 1]),
    n: go(inTurn.find(({ question }) => question?.approvals.some(mayApprove))),
  });

  return (
    <div class="run">
      <Overview index={index} entries={entries} show={show} />
      {run.rollout && <Rollout index={index} show={show} />}
      <div class="columns">
        <div class="side">
          <div class="finder" role="search">
            <Typed name="search" label="Search the run" placeholder="Search plans and logs" />
            {search && <SearchResults index={index} texts={texts} search={search} show={show} />}
          </div>
          {entries.length > 1 && <SubjectList index={index} entries={entries} current={shown?.fresh} choose={choose} />}
          <div class="details">
            {Object.keys(run.variables).length > 0 && (
              <Card title="Variables">
                <Values of={run.variables} />
              </Card>
            )}
            <Steps index={index} search={search} show={show} />
          </div>
        </div>
        <div class="reading">
          {log.step && (
            <LogCard
              key={nameOf(log.step)}
              step={log.step}
              texts={texts}
              search={search}
              reveals={log.reveals}
              onUse={log.keep}
              close={() => log.choose(null)}
            />
          )}
          {shown && (
            <SubjectCard
              key={shown.subject.gate ?? nameOf(shown.subject.plans[0])}
              {...{ index, shown, entries, choices, texts, search, me, choose }}
            />
          )}
        </div>
      </div>
    </div>
  );
}
