// The bar at the foot of the screen, in which the plan on the screen is decided. It is fixed there, so nothing moves it.
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { call } from "../api/client";
import type { ApprovalView, CallerView, Verdict } from "../api/schema";
import { type Form, Outcome } from "../parts/form";
import { Badge, Prose } from "../parts/text";
import { plural } from "../parts/words";
import { Counts } from "../plan/Counts";
import { useKeys } from "../state/keys";
import { refreshNow } from "../state/loading";
import { Gates, Holds, myDecision } from "./Approvals";
import type { Shown } from "./show";
import {
  type Entry,
  mayApprove,
  nameOf,
  namesOf,
  plansBeyond,
  type Question,
  type RunIndex,
  titleOf,
} from "./subjects";

/** A click that comes sooner after a question has appeared was meant for something else. */
const BEFORE_ARMING = 700;
/** No input can have this name. */
const COMMENT = "(comment)";

/** It changes with anything that changes what a click would decide. */
function identityOf(question?: Question): string {
  return JSON.stringify([
    question?.request,
    question?.approvals.map((approval) => [nameOf(approval), mayApprove(approval), approval.inputs]),
  ]);
}

interface ButtonsProps {
  /** Null for a verdict that would be refused. */
  labels: Record<Verdict, string | null>;
  isSeen: boolean;
  bringIntoView(): void;
  decide(verdict: Verdict): void;
}

/** They are made anew for each question, so neither the focus nor a click that is under way passes to the next. */
function Buttons({ labels, isSeen, bringIntoView, decide }: ButtonsProps) {
  const [isArmed, setArmed] = useState(false);
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const timer = isSeen ? setTimeout(() => setArmed(true), BEFORE_ARMING) : undefined;
    return () => clearTimeout(timer);
  }, [isSeen]);
  const focus = (verdict: Verdict) => () => {
    if (!isSeen) bringIntoView();
    box.current?.querySelector<HTMLElement>(`.${verdict}`)?.focus();
  };
  useKeys({ a: focus("approve"), r: focus("reject") });

  const button = (verdict: Verdict) =>
    labels[verdict] && (
      <button
        class={verdict}
        aria-disabled={!isArmed}
        aria-keyshortcuts={verdict[0]}
        title={labels[verdict]}
        onClick={() => (isArmed ? decide(verdict) : bringIntoView())}
      >
        {labels[verdict]}
      </button>
    );
  return (
    <div ref={box} class="verdicts">
      {button("reject")}
      {button("approve")}
    </div>
  );
}

/** Why some or all of the approvals would not take the caller's. That they have already given it is no refusal. */
function Refusal({ of: approvals, me }: { of: ApprovalView[]; me: CallerView }) {
  const refused = approvals.filter((approval) => !mayApprove(approval) && !myDecision([approval], me));
  if (!refused.length) return null;
  const what = refused.length === approvals.length ? "this" : plural(refused.length, "plan") + " of these";
  return (
    <p class="warning">
      You cannot approve {what}: <Prose text={refused[0].refusals?.approve ?? ""} />.
    </p>
  );
}

interface BarProps {
  index: RunIndex;
  shown: Shown;
  question?: Question;
  /** Another entry that waits for the caller. */
  next?: Entry;
  me: CallerView;
  form: Form;
  /** Whether the plan has been on the screen. */
  isSeen: boolean;
  /** How many of its rows a search or a filter hides. */
  hidden: number;
  bringIntoView(): void;
  choose(key: string): void;
}

export function DecisionBar({
  index,
  shown,
  question,
  next,
  me,
  form,
  isSeen,
  hidden,
  bringIntoView,
  choose,
}: BarProps) {
  const { subject, fresh, key } = shown;
  const { run } = index;
  const comment = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(form.reset, [identityOf(question)]);
  useKeys({ c: () => comment.current?.focus() });

  const isRemade = subject.plans.some((plan) => !index.current(plan));
  // Plans that nobody is asked about can come and go unremarked.
  const beyond = fresh?.question ? plansBeyond(index, fresh.subject, subject) : [];
  const waiting = question?.approvals ?? [];
  const open = waiting.filter(mayApprove);
  const rejectable = waiting.filter((approval) => !approval.refusals?.reject);
  const mine = open.length || run.ended_at ? undefined : myDecision(index.approvalsOf(subject), me);
  const isSent = form.state === "sent";
  if (!question && !isRemade && !beyond.length && !mine && !next) return null;

  const plansOf = (approvals: ApprovalView[]) => approvals.flatMap((approval) => index.plansOf(approval));
  const label = (verb: string, approvals: ApprovalView[]) => {
    if (!approvals.length || isSent) return null;
    return `${verb} ${approvals.length > 1 ? plural(approvals.length, "plan") : namesOf(plansOf(approvals)) || `stage ${approvals[0].stage}`}`;
  };
  const decide = (verdict: Verdict) =>
    form.submit(async (inputs) => {
      const body = {
        ...question!.request,
        comment: form.texts[COMMENT]?.trim() || null,
        inputs: verdict === "approve" ? inputs : {},
      };
      await call("post", `/runs/{run}/${verdict}`, { run: run.id, body });
      refreshNow();
    });
  const offer = (to: string, text: ComponentChildren) => (
    <button class="chip" onClick={() => choose(to)}>
      {text}
    </button>
  );
  const decided = plansOf(open.length ? open : waiting);
  const canDecide = open.length > 0 || rejectable.length > 0;
  return (
    <div class={`decision ${canDecide ? "" : "without-buttons"}`} role="region" aria-label="Decision">
      <div class="about">
        <p class="badges">
          <b>{decided.length ? namesOf(decided, 2) : titleOf(subject)}</b>
          {decided.length > 0 && <Counts of={subject.alike ? decided.slice(0, 1) : decided} />}
          {subject.alike && decided.length > 1 && <span class="quiet">in each</span>}
          {question && !isSeen && (
            <button class="chip" onClick={bringIntoView}>
              Go to the plan
            </button>
          )}
        </p>
        {isRemade && !fresh?.question && <p>It has waited, so it is planned again and compared before its apply.</p>}
        {isRemade && fresh?.question && (
          <p class="warning">It has been planned again, and differs. {offer(key, "Show the new plan")}</p>
        )}
        {!isRemade && beyond.length > 0 && (
          <p>
            {plural(beyond.length, "more plan")} {beyond.length > 1 ? "go" : "goes"} with this now.{" "}
            {offer(fresh!.key, `Show all ${fresh!.subject.plans.length}`)}
          </p>
        )}
        <Holds of={waiting} />
        <Refusal of={waiting} me={me} />
        {open.length > 0 && hidden > 0 && (
          <p class="warning">A search or a filter hides {plural(hidden, "row")} of this plan.</p>
        )}
        <div role="status">
          {mine && (
            <p>
              <Badge of={mine.verdict === "approve" ? "approved" : "rejected"}>
                Your {mine.verdict === "approve" ? "approval" : "rejection"} counted
              </Badge>
            </p>
          )}
          {isSent && !mine && <p>Your decision is recorded.</p>}
          {mine && <Gates of={waiting} />}
        </div>
        <Outcome form={form} />
        {next && next !== fresh && !open.length && <p>{offer(next.key, `Next for you: ${titleOf(next.subject)}`)}</p>}
      </div>
      {canDecide && (
        <textarea
          ref={comment}
          aria-label="Comment (optional)"
          placeholder="Comment (optional)"
          maxlength={1000}
          rows={1}
          value={form.texts[COMMENT] ?? ""}
          onInput={(event) => form.change(COMMENT, event.currentTarget.value)}
        />
      )}
      <Buttons
        key={identityOf(question)}
        labels={{ approve: label("Approve", open), reject: label("Reject", rejectable) }}
        isSeen={isSeen}
        bringIntoView={bringIntoView}
        decide={decide}
      />
    </div>
  );
}
