// All of a run's plans and gates in a few words each, to choose from.
import { Batches, Card } from "../parts/layout";
import { Badge } from "../parts/text";
import { Counts } from "../plan/Counts";
import { Outcomes } from "./SubjectCard";
import { type Entry, mayApprove, namesOf, type RunIndex, titleOf } from "./subjects";

function Standing({ index, entry: { subject, question } }: { index: RunIndex; entry: Entry }) {
  if (question) {
    const isHeld = question.approvals.some(({ holds, obstacles }) => holds || obstacles);
    return (
      <>
        {question.approvals.some(mayApprove) ? (
          <Badge of="approval">waits for you</Badge>
        ) : (
          <Badge of="none">waits for others</Badge>
        )}
        {isHeld && <Badge of="held" />}
      </>
    );
  }
  const isRejected = index
    .approvalsOf(subject)
    .some(({ decisions }) => decisions.some(({ verdict }) => verdict === "reject"));
  return isRejected ? <Badge of="rejected" /> : <Outcomes of={subject.plans} />;
}

interface ListProps {
  index: RunIndex;
  entries: Entry[];
  current?: Entry;
  choose(key: string): void;
}

export function SubjectList({ index, entries, current, choose }: ListProps) {
  const item = (entry: Entry) => {
    const { plans, alike } = entry.subject;
    const findings = plans[0]?.findings.length + plans[0]?.hazards.length;
    const isRollback = plans.some((plan) =>
      index.stepsByStage.get(plan.stage)?.some(({ id, kind }) => id === plan.step && kind === "rollback"),
    );
    return (
      <li key={entry.key}>
        <button aria-current={entry === current} onClick={() => choose(entry.key)}>
          <span class="badges">
            <b>{titleOf(entry.subject)}</b>
            {isRollback && <span class="quiet">rollback</span>}
            {plans[0]?.downstream_of && <span class="quiet">downstream</span>}
            <Standing index={index} entry={entry} />
          </span>
          {alike && <span class="quiet">{namesOf(plans, 2)}</span>}
          {plans.length > 0 && alike !== "unchanged" && (
            <span class="badges">
              <Counts of={alike ? plans.slice(0, 1) : plans} />
              {findings > 0 && <Badge of="warn">{findings} to note</Badge>}
            </span>
          )}
        </button>
      </li>
    );
  };
  return (
    <Card title="Plans">
      <div class="subjects">
        <Batches items={entries}>{(shown) => <ul>{shown.map(item)}</ul>}</Batches>
      </div>
      <p class="keys quiet">
        <kbd>j</kbd> <kbd>k</kbd> next and previous, <kbd>n</kbd> next for you, <kbd>a</kbd> to Approve
      </p>
    </Card>
  );
}
