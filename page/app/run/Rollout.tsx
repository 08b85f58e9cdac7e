// A rollout as a grid: a row for each phase's environments, and in it a cell for each batch, with what that must pass.
import type { PlanView, RolloutMemberView, RolloutPhaseView, StepView } from "../api/schema";
import { Card } from "../parts/layout";
import { Badge, Prose, secondsSince, toneOf } from "../parts/text";
import { duration, plural, tally } from "../parts/words";
import { dangerOf } from "../plan/Counts";
import type { Show } from "./show";
import { nameOf, type RunIndex } from "./subjects";

/** A phase with more provisioners has a small square for each. */
const MOST_NAMED = 24;
/** Of the batches that have yet to begin. */
const MOST_AHEAD = 1;
/** So that a square says without its colour how it stands. */
const SIGNS: Record<string, string> = {
  applied: "✓",
  "no changes": "=",
  "awaiting approval": "?",
  "awaiting its batch": "…",
  planning: "›",
  applying: "»",
  undone: "↶",
  failed: "✕",
  "failed, rolled back": "✕",
  rejected: "✕",
};

interface Shared {
  index: RunIndex;
  show: Show;
}

const resultOf = (index: RunIndex, { stage }: RolloutMemberView) => index.results.get(stage) ?? "waiting";

const destroysYet = (index: RunIndex, plan: PlanView) => dangerOf(plan) > 0 && index.isOpen(plan);

function Tile({ member, label, index, show }: Shared & { member: RolloutMemberView; label?: string }) {
  const result = resultOf(index, member);
  const steps = index.stepsByStage.get(member.stage) ?? [];
  const plan = steps.map((step) => index.plans.get(nameOf(step))).find(Boolean);
  const withLog = steps.findLast((step) => step.has_log);
  const destroys = plan && destroysYet(index, plan);
  const words = `${member.provisioner}: ${result}${destroys ? ", and its plan destroys" : ""}`;
  const open = () => {
    if (plan) show.plan(nameOf(plan));
    if (withLog && (!plan || withLog.status === "failed")) show.log(nameOf(withLog));
  };
  return (
    <button
      class={`tile toned ${toneOf(result)} ${destroys ? "destroys" : ""}`}
      title={words}
      aria-label={words}
      disabled={!plan && !withLog}
      onClick={open}
    >
      {SIGNS[result] ?? "·"}
      {label && ` ${label}`}
    </button>
  );
}

function Bake({ step }: { step: StepView }) {
  const { seconds, alarms, checks } = step.watch!;
  const until = step.ended_at ? secondsSince(step.ended_at) : 0;
  const passed = step.started_at ? Math.min(seconds, Math.max(0, secondsSince(step.started_at) - until)) : 0;
  return (
    <>
      {step.status === "running" ? `${duration(passed)} of ${duration(seconds)}` : duration(seconds)}
      {step.started_at && (
        <progress class={`toned ${step.status}`} aria-label="Time baked" max={seconds} value={passed} />
      )}{" "}
      <span class="quiet">
        watching{" "}
        {[...alarms.map((pattern) => `alarms ${pattern}`), ...(checks ? ["check blocks"] : [])].join(", ") ||
          "the clock"}
      </span>
    </>
  );
}

/** A step that a batch must pass. */
function Test({ step, index, show }: Shared & { step: StepView }) {
  const name = nameOf(step);
  const isAsking = index.run.approvals.some((approval) => nameOf(approval) === name && approval.waiting);
  return (
    <div class="test">
      <Badge of={step.status}>{`${step.watch ? "bake" : step.id}: ${step.status.replace("_", " ")}`}</Badge>{" "}
      {step.watch && <Bake step={step} />}
      {step.has_log && (
        <button class="inline" aria-label={`Log of ${name}`} onClick={() => show.log(name)}>
          Log
        </button>
      )}
      {isAsking && (
        <button class="inline" onClick={() => show.plan(name)}>
          Review
        </button>
      )}
      {step.error ? (
        <div class="wrong">{step.error.message.split("\n")[0]}</div>
      ) : (
        step.note && (
          <div>
            <Prose text={step.note} />
          </div>
        )
      )}
    </div>
  );
}

function Phase({ phase, index, show }: Shared & { phase: RolloutPhaseView }) {
  const { provisioners: members, batches, environments } = phase;
  const goByEnvironment =
    new Set(members.map((member) => member.environment)).size === members.length && members.length > 1;
  const labelOf = (member: RolloutMemberView) =>
    members.length > MOST_NAMED ? undefined : (goByEnvironment && member.environment) || member.provisioner;
  // With one batch there are no places to wait for.
  const byBatch = Map.groupBy(members, (member) => (batches.length > 1 ? (member.batch ?? 0) : 1));
  const tiles = (batch: number) => (
    <div class="tiles">
      {byBatch.get(batch)?.map((member) => (
        <Tile key={member.stage} member={member} label={labelOf(member)} index={index} show={show} />
      ))}
    </div>
  );
  const begun = Math.max(0, ...byBatch.keys());
  const mayGoOn = !index.run.ended_at && byBatch.get(0)?.some((member) => resultOf(index, member) !== "no changes");
  const drawn = batches.slice(0, begun + (mayGoOn ? MOST_AHEAD : 0));
  return (
    <div class="phase">
      <div>
        <h3>Phase {phase.number}</h3>
        <b>{environments.join(", ")}</b>
        {members.length > 1 && (
          <p class="badges">
            {tally(members.map((member) => resultOf(index, member))).map(([result, count]) => (
              <Badge key={result} of={result}>{`${count} ${result}`}</Badge>
            ))}
          </p>
        )}
      </div>
      <div class={batches.length > 1 ? "batches" : "batches single"}>
        {drawn.map((size, at) => (
          <div key={at} class={`batch ${at < begun ? "" : "ahead"}`}>
            {batches.length > 1 && (
              <span class="quiet">{at < begun ? `Batch ${at + 1}` : `Batch ${at + 1}: ${plural(size, "place")}`}</span>
            )}
            {tiles(at + 1)}
            {index.stepsByStage.get(phase.then[at])?.map((step) => (
              <Test key={step.id} step={step} index={index} show={show} />
            ))}
          </div>
        ))}
        {mayGoOn && drawn.length < batches.length && (
          <div class="batch ahead quiet">and up to {batches.length - drawn.length} more</div>
        )}
        {byBatch.has(0) && (
          <div class="batch ahead">
            <span class="quiet">{mayGoOn ? "In no batch yet" : "In no batch"}</span>
            {tiles(0)}
          </div>
        )}
      </div>
    </div>
  );
}

export function Rollout({ index, show }: Shared) {
  const destroys = [...index.plans.values()].some((plan) => destroysYet(index, plan));
  return (
    <Card title={["Rollout", destroys && <span class="legend">A red ring: its plan deletes or replaces</span>]}>
      {index.run.rollout?.map((phase) => (
        <Phase key={phase.number} phase={phase} index={index} show={show} />
      ))}
    </Card>
  );
}
