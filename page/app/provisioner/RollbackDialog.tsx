// Asks which revision to go back to, and shows how that differs from what is live.
import { call, list } from "../api/client";
import type { HistoryEntry, RevisionView, VariablesView } from "../api/schema";
import { asTrouble } from "../api/trouble";
import { Dialog, showRun, useDialogForm } from "../parts/Dialog";
import { Batches, Facts, Loading } from "../parts/layout";
import { Commit, fullTime, Moment, RunLink, Who } from "../parts/text";
import { someOf } from "../parts/words";
import { Attributes } from "../plan/Attributes";
import { Counts } from "../plan/Counts";
import { useLoad } from "../state/loading";

const MOST_UNDONE = 24;

/** Null if they cannot be told, as for a revision that another team's run made. */
async function variablesOf(id: string, revision?: RevisionView): Promise<VariablesView | null> {
  try {
    return revision
      ? await call("get", "/provisioners/{id}/revisions/{number}/variables", { id, number: revision.number })
      : null;
  } catch (failure) {
    const { code } = asTrouble(failure);
    if (code === "forbidden" || code === "not_found") return null;
    throw failure;
  }
}

function VariableChanges({ live, then }: { live: VariablesView; then: VariablesView }) {
  const hidden = [...new Set([...live.hidden, ...then.hidden])];
  const names = [...new Set([...Object.keys(live.values), ...Object.keys(then.values)])].filter(
    (name) => !hidden.includes(name),
  );
  const changes = names
    .map((path) => ({
      path,
      before: JSON.stringify(live.values[path]),
      after: JSON.stringify(then.values[path]),
      forces_replacement: false,
    }))
    .filter(({ before, after }) => before !== after);
  return (
    <>
      {changes.length ? <Attributes of={changes} /> : "The same."}
      {hidden.length > 0 && <span class="quiet"> Not compared, as they are hidden: {hidden.join(", ")}.</span>}
    </>
  );
}

function Undone({ entry }: { entry: HistoryEntry }) {
  return (
    <li>
      Revision {entry.number}
      {!entry.complete && ", which failed"}: <Counts of={[entry]} />{" "}
      <span class="quiet mono">{someOf(entry.resources.map((resource) => resource.address))}</span>
    </li>
  );
}

const compare = (id: string, live?: RevisionView, target?: RevisionView) =>
  Promise.all([
    variablesOf(id, live),
    variablesOf(id, target),
    list("/provisioners/{id}/history", { id }, MOST_UNDONE),
  ]);

interface DifferencesProps {
  live?: RevisionView;
  target: RevisionView;
  comparison: Awaited<ReturnType<typeof compare>>;
}

function Differences({ live, target, comparison: [now, then, history] }: DifferencesProps) {
  const undone = history.items.filter((entry) => entry.number > target.number);
  const commit = target.commit && live?.commit && target.commit !== live.commit;
  return (
    <Facts
      of={{
        Applied: [
          <Moment at={target.at} />,
          ", in run ",
          <RunLink id={target.run} />,
          target.by && [", by ", <Who account={target.by} />],
        ],
        Commit: commit
          ? [<Commit id={live.commit!} />, " → ", <Commit id={target.commit!} />]
          : target.commit && [<Commit id={target.commit} />, ", as now"],
        Variables: now && then && <VariableChanges live={now} then={then} />,
        Undoes: (
          <Batches items={undone} size={5}>
            {(shown) => (
              <ul class="plain">
                {shown.map((entry) => (
                  <Undone key={entry.number} entry={entry} />
                ))}
                {!undone.length && <li>No apply has changed anything since.</li>}
                {history.next && undone.length === history.items.length && <li>And more before those.</li>}
              </ul>
            )}
          </Batches>
        ),
      }}
    />
  );
}

interface RollbackProps {
  id: string;
  revisions: RevisionView[];
  /** What was live before the last change. */
  usual?: number | null;
}

export function RollbackDialog({ id, revisions, usual }: RollbackProps) {
  const form = useDialogForm();
  const whole = revisions.filter(({ complete, destroyed }) => complete && !destroyed);
  const wanted = Number(form.texts.to ?? usual);
  const target = whole.find(({ number }) => number === wanted) ?? whole.find(({ live }) => !live) ?? whole[0];
  const live = revisions.find((revision) => revision.live);
  const loaded = useLoad(`${live?.number} ${target?.number}`, () => compare(id, live, target));
  const comparison = loaded.isStale ? undefined : loaded.data;
  const labelOf = ({ number, at, commit, live }: RevisionView) =>
    `Revision ${number}, ${fullTime(at)}${commit ? `, commit ${commit.slice(0, 8)}` : ""}${live ? " (live)" : ""}`;
  return (
    <Dialog
      title={`Roll back ${id}`}
      says="It plans an earlier revision, and applies that once the provisioner’s gates are met. With no gate and no hazard, it is applied at once."
      confirm={comparison && target && `Roll back to revision ${target.number}`}
      form={form}
      send={(_, key) =>
        call("post", "/provisioners/{id}/rollback", { id, key, body: { to: target.number } }).then(showRun)
      }
    >
      <label>
        Go back to
        <select name="to" value={target?.number} onChange={(event) => form.change("to", event.currentTarget.value)}>
          {whole.map((revision) => (
            <option key={revision.number} value={revision.number}>
              {labelOf(revision)}
            </option>
          ))}
        </select>
      </label>
      {comparison && target ? <Differences live={live} target={target} comparison={comparison} /> : <Loading />}
    </Dialog>
  );
}
