// What approvals need, and who has decided.
import type { ApprovalView, CallerView, Decision, Gate } from "../api/schema";
import { Values } from "../parts/layout";
import { Badge, Moment, Prose, ProvisionerLink, Who, withCommas } from "../parts/text";
import { someOf } from "../parts/words";
import { nameOf } from "./subjects";

/** The first of each that `keyOf` tells apart, with all that are like it. */
const distinct = <One,>(all: One[], keyOf: (one: One) => unknown) => [
  ...Map.groupBy(all, (one) => JSON.stringify(keyOf(one))).values(),
];

export const myDecision = (approvals: ApprovalView[], me: CallerView) =>
  approvals.flatMap((approval) => approval.decisions).findLast((decision) => decision.person === me.person);

function GateProgress({ gate, count, isWaiting }: { gate: Gate; count: number; isWaiting: boolean }) {
  const { minimum = 1, groups = [], allow_starter } = gate;
  const missing = Math.max(0, minimum - count);
  const needs = !isWaiting || !missing ? `Needed ${minimum}` : count ? `Needs ${missing} more` : `Needs ${minimum}`;
  return (
    <>
      <Badge of={missing ? "approval" : "approved"}>{`${Math.min(count, minimum)} of ${minimum}`}</Badge> {needs} from{" "}
      {groups.join(" or ") || "anyone who may approve"}
      {!allow_starter && ", and not the starter"}
    </>
  );
}

/** Approvals whose gates stand alike have one line for each gate. */
export function Gates({ of: approvals }: { of: ApprovalView[] }) {
  const kinds = distinct(approvals, ({ gates, counted, waiting }) => [
    gates,
    counted.map((people) => people.length),
    waiting,
  ]);
  return (
    <>
      {kinds.flatMap((alike) =>
        alike[0].gates.map((gate, index) => (
          <p>
            <GateProgress gate={gate} count={alike[0].counted[index].length} isWaiting={alike[0].waiting} />
            {kinds.length > 1 && <span class="quiet"> ({someOf(alike.flatMap((one) => one.provisioners))})</span>}
          </p>
        )),
      )}
    </>
  );
}

/** What would keep the applies from going ahead. */
export function Holds({ of: approvals }: { of: ApprovalView[] }) {
  const lines = [
    ...approvals.flatMap(({ holds = [] }) => holds.map((hold) => `${hold}. Its apply waits for the release.`)),
    ...approvals.flatMap(({ obstacles = [] }) =>
      obstacles.map((obstacle) => `${obstacle}. Its apply fails while that lasts.`),
    ),
  ];
  if (!lines.length) return null;
  return (
    <p class="warning">
      <Badge of="held" /> <Prose text={lines[0]} />{" "}
      {lines.length > 1 && <span title={lines.join("\n")}>So do {lines.length - 1} more.</span>}
    </p>
  );
}

function DecisionLine({ decision, me }: { decision: Decision; me: CallerView }) {
  const { verdict, by, person, at, comment } = decision;
  return (
    <>
      <Badge of={verdict === "approve" ? "approved" : "rejected"} /> <Who account={by} person={person} />
      {person === me.person && " (you)"}, <Moment at={at} />
      {comment && <q>{comment}</q>}
    </>
  );
}

/** Several approvals that are one question, or that were. */
function Approval({ approvals, me }: { approvals: ApprovalView[]; me: CallerView }) {
  const [first] = approvals;
  const waiting = approvals.find((approval) => approval.waiting);
  const given = approvals.flatMap((approval) => approval.decisions.map((decision) => ({ approval, decision })));
  return (
    <div class="approval-facts">
      <p class="message">
        {first.message}
        {approvals.length > 1 && <span class="quiet"> (and the same of {approvals.length - 1} more)</span>}
      </p>
      {!first.plans.length && first.provisioners.length > 0 && (
        <p>{withCommas(first.provisioners.map((id) => <ProvisionerLink id={id} />))}</p>
      )}
      <Gates of={approvals} />
      {waiting?.since && waiting.expires_at && (
        <p class="quiet">
          Asked on <Moment at={waiting.since} />. Open until <Moment at={waiting.expires_at} />.
        </p>
      )}
      {waiting?.decided_before && (
        <p class="warning">
          The plan has been made again and differs, so the decisions of {waiting.decided_before.join(", ")} no longer
          count.
        </p>
      )}
      {Object.keys(first.inputs).length > 0 && (
        <>
          <p class="quiet">With these inputs</p>
          <Values of={first.inputs} />
        </>
      )}
      {distinct(given, ({ decision }) => [decision.by, decision.verdict, decision.at]).map((alike) => (
        <p class="decided">
          {alike.length < approvals.length && (
            <span class="quiet">{someOf(alike.flatMap(({ approval }) => approval.provisioners))}: </span>
          )}
          <DecisionLine decision={alike[0].decision} me={me} />
        </p>
      ))}
    </div>
  );
}

export function Approvals({ of: approvals, me }: { of: ApprovalView[]; me: CallerView }) {
  const messageForAny = ({ message, provisioners }: ApprovalView) =>
    provisioners.reduce((text, id) => text.replaceAll(id, ""), message);
  const waitingFirst = approvals.toSorted((one, other) => Number(other.waiting) - Number(one.waiting));
  return (
    <>
      {distinct(waitingFirst, (approval) => [
        approval.step,
        approval.waiting,
        messageForAny(approval),
        approval.inputs,
      ]).map((alike) => (
        <Approval key={nameOf(alike[0])} approvals={alike} me={me} />
      ))}
    </>
  );
}
