// The top of a run: why it exists, what it has done so far, and what it asks of the reader.
import { call } from "../api/client";
import type { LiveView, PlanView, RunView } from "../api/schema";
import { Action, Ask, showRun } from "../parts/Dialog";
import { textField } from "../parts/form";
import { Batches, Facts } from "../parts/layout";
import { Problem } from "../parts/Problem";
import { Badge, Commit, Moment, Prose, ProvisionerLink, RunLink, Who } from "../parts/text";
import { inWords, plural, someOf, tally } from "../parts/words";
import { ResultBadge } from "./RunTable";
import type { Show } from "./show";
import { type Entry, mayApprove, nameOf, namesOf, type RunIndex } from "./subjects";

function Actions({ run: { id, ended_at, intent } }: { run: RunView }) {
  // That is asked for again in its pull request, whose reviews may have changed.
  if (ended_at && intent.command === "run" && intent.cause?.kind === "before_merge") return null;
  return ended_at ? (
    <Action label="Retry">
      <Ask
        title={`Retry run ${id.slice(0, 12)}`}
        says="A new run does the same with a new plan, from the pipeline as it is now."
        confirm="Start the run"
        send={(_, key) => call("post", "/runs/{run}/retry", { run: id, key }).then(showRun)}
      />
    </Action>
  ) : (
    <Action label="Cancel">
      <Ask
        title={`Cancel run ${id.slice(0, 12)}`}
        says="The step in progress is interrupted and saves its state. Nothing is rolled back."
        confirm="Cancel the run"
        fields={[textField("Comment", "", "")]}
        send={async (given) =>
          void (await call("post", "/runs/{run}/cancel", { run: id, body: { comment: given.Comment } }))
        }
      />
    </Action>
  );
}

function Why({ run }: { run: RunView }) {
  const what = run.reason ? `${inWords(run.kind)} for ${run.reason}` : run.title;
  const only = run.intent.command === "run" ? run.intent.options.only : undefined;
  return (
    <>
      <Prose text={what.charAt(0).toUpperCase() + what.slice(1)} />
      {only && ` of ${someOf(only)} alone`}
      {run.retry_of && [", a retry of ", <RunLink id={run.retry_of} />]}, {run.reason ? "started" : "asked for"} by{" "}
      <Who account={run.starter} person={run.person} /> on <Moment at={run.created_at} />.
    </>
  );
}

function SoFar({ index }: { index: RunIndex }) {
  const { run, results } = index;
  const members = run.rollout?.flatMap((phase) => phase.provisioners.map((member) => member.stage));
  const stages = members ?? [...results.keys()];
  if (stages.length > 1) {
    return (
      <span class="badges">
        {tally(stages.map((stage) => results.get(stage) ?? "waiting")).map(([result, count]) => (
          <Badge key={result} of={result}>{`${count.toLocaleString()} ${result}`}</Badge>
        ))}
      </span>
    );
  }
  const having = (outcome: string) => namesOf(run.plans.filter((plan) => plan.has_changes && plan.outcome === outcome));
  const done = [
    having("partly_applied") && `An apply to ${having("partly_applied")} failed part of the way.`,
    having("applied") && `It has applied a plan to ${having("applied")}.`,
    having("being_applied") && `It is applying a plan to ${having("being_applied")}.`,
  ];
  const passed = run.steps.filter((step) => step.status === "succeeded").map((step) => step.id);
  const nothing = passed.length ? `Done: ${someOf(passed, 5)}. No changes were applied.` : "No changes were applied.";
  return <>{done.filter(Boolean).join(" ") || nothing}</>;
}

const DANGERS = { unknown: "do something unknown to", delete: "delete", replace: "replace" };

function Asks({ index, entries, show }: { index: RunIndex; entries: Entry[]; show: Show }) {
  const mine = entries.filter(({ question }) => question?.approvals.some(mayApprove));
  const { approvals, planning = 0 } = index.run;
  const more = planning > 0 && <span class="quiet">{plural(planning, "stage")} still planning.</span>;
  if (!mine.length)
    return (
      <>
        {approvals.some((approval) => approval.waiting) ? "Nothing. It waits for others." : "Nothing now."} {more}
      </>
    );
  const plans = approvals.filter(mayApprove).flatMap((approval) => index.plansOf(approval));
  const dangers = Object.entries(DANGERS).flatMap(([action, verb]) => {
    const countOf = (plan: PlanView) => plan.changes[action as keyof typeof DANGERS] ?? 0;
    const having = plans.filter(countOf);
    if (!having.length) return [];
    const objects = having.reduce((sum, plan) => sum + countOf(plan), 0);
    return (
      <button key={action} class="chip toned delete" onClick={() => show.plan(nameOf(having[0]))}>
        {having.length > 2 ? plural(having.length, "plan") : namesOf(having)} would {verb} {plural(objects, "object")}
      </button>
    );
  });
  return (
    <span class="badges">
      <b>
        {plural(mine.length, "decision")}
        {plans.length > mine.length && `, on ${plural(plans.length, "plan")}`}.
      </b>
      {dangers}
      {plans.length > 0 && !dangers.length && <span>Nothing is deleted or replaced.</span>}
      {more}
    </span>
  );
}

function Live({ of: { provisioner, revision, commit, run, is_half_applied, restores } }: { of: LiveView }) {
  return (
    <>
      {restores ? (
        <>
          Revision {restores.number} of <ProvisionerLink id={provisioner} /> is live again
          {commit && [", at commit ", <Commit id={commit} />]}, as run <RunLink id={restores.run} /> applied it on{" "}
          <Moment at={restores.at} />. It is now revision {revision}
        </>
      ) : (
        <>
          Live now in <ProvisionerLink id={provisioner} />: {revision ? `revision ${revision}` : "no revision"}
          {commit && [", commit ", <Commit id={commit} />]}
          {run && [", of run ", <RunLink id={run} />]}
        </>
      )}
      {is_half_applied && ", and part of an apply that failed"}.
    </>
  );
}

/** What it waits behind, what is live after its rollback, and what it has left out. */
function Standing({ run }: { run: RunView }) {
  const { stuck = [], queued = [], live = [], downstream_unknown = [], scripts_not_run } = run;
  const kept = live.filter((one) => one.run === run.id && !one.restores && !one.is_half_applied);
  const lines = [
    ...stuck.map(({ stage, cause }) => (
      <>
        <Badge of="stuck" /> {stage ? `In stage ${stage}, ${cause}` : cause}. plangate keeps trying, and Cancel ends the
        run.
      </>
    )),
    ...queued.map(({ stage, provisioner, holder, ahead }) => (
      <>
        Stage {stage} waits for the lock of <ProvisionerLink id={provisioner} />, which run <RunLink id={holder} />{" "}
        holds.
        {ahead > 1 && ` ${ahead} runs come first.`}
      </>
    )),
    ...(kept.length ? [`Still live as this run applied it: ${someOf(kept.map((one) => one.provisioner))}.`] : []),
    ...live.filter((one) => !kept.includes(one)).map((one) => <Live of={one} />),
    ...downstream_unknown.map(({ provisioner, reason }) => (
      <>
        <Badge of="warn">downstream</Badge> The effect on {provisioner} cannot be told: {reason}
      </>
    )),
    ...(scripts_not_run ? [`A preview runs no script steps, so it has not run ${scripts_not_run.join(", ")}`] : []),
  ];
  if (!lines.length) return null;
  return (
    <div class="callout">
      <Batches items={lines} size={4}>
        {(shown) => shown.map((line) => <p>{line}</p>)}
      </Batches>
    </div>
  );
}

/** Each error of its steps once, and then the run's if that says more. */
function Errors({ run: { steps, error, unrecorded }, show }: { run: RunView; show: Show }) {
  const failed = steps.filter((step) => step.error);
  const alike = [...Map.groupBy(failed, (step) => step.error!.message).values()];
  const quoted = alike.map(([step]) => step).filter((step) => step.error!.message);
  const rest =
    error &&
    quoted.reduce(
      (text, step) => text.replaceAll(step.error!.message, `see the error of ${nameOf(step)}`),
      error.message,
    );
  const blocks = unrecorded.map((one) => one.import_block ?? one.address).join("\n");
  return (
    <>
      <Batches items={alike} size={3}>
        {(shown) =>
          shown.map((all) => (
            <Problem trouble={{ ...all[0].error!, message: `${someOf(all.map(nameOf))}: ${all[0].error!.message}` }}>
              {all[0].has_log && (
                <button class="chip" onClick={() => show.log(nameOf(all[0]))}>
                  Show the log
                </button>
              )}
            </Problem>
          ))
        }
      </Batches>
      {rest && !failed.some((step) => step.error!.message === error.message) && (
        <Problem trouble={{ ...error, message: rest }} />
      )}
      {blocks && (
        <Problem trouble={{ message: blocks, hint: "The state lacks these planned creates, which may exist." }} />
      )}
    </>
  );
}

export function Overview({ index, entries, show }: { index: RunIndex; entries: Entry[]; show: Show }) {
  const { run } = index;
  return (
    <div class="overview">
      <div class="title">
        <h1>
          {run.pipeline} <ResultBadge run={run} /> <span class="quiet mono">{run.id.slice(0, 12)}</span>
        </h1>
        <div class="actions">{run.may_start && <Actions run={run} />}</div>
      </div>
      <Facts
        of={{
          Why: <Why run={run} />,
          [run.ended_at ? "Outcome" : "So far"]: <SoFar index={index} />,
          "Asks of you": !run.ended_at && <Asks index={index} entries={entries} show={show} />,
        }}
      />
      <Errors run={run} show={show} />
      <Standing run={run} />
    </div>
  );
}
