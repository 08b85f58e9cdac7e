// The plan, group or gate on the screen, with its approvals and its decision.
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { ApprovalView, CallerView, PlanView } from "../api/schema";
import { Fields, type FormField, useForm } from "../parts/form";
import { Batches, Loading, Table } from "../parts/layout";
import { Badge, ProvisionerLink } from "../parts/text";
import { byName, inWords, tally } from "../parts/words";
import { Cautions } from "../plan/Cautions";
import { Changes, narrowed, rowCount } from "../plan/Changes";
import { Counts } from "../plan/Counts";
import { useLoad } from "../state/loading";
import { Approvals } from "./Approvals";
import { DecisionBar } from "./DecisionBar";
import type { Shown } from "./show";
import { type Entry, mayApprove, nameOf, namesOf, type RunIndex, type Subject, titleOf } from "./subjects";
import { type RunTexts, versionOf } from "./texts";

/** The decision's bar at its tallest, and a few of the plan's rows above it. */
const BEHIND_THE_BAR = "0px 0px -240px 0px";

/** Whether each plan was applied. */
export function Outcomes({ of: plans }: { of: PlanView[] }) {
  const counts = tally(plans.flatMap((plan) => (plan.has_changes && plan.outcome) || []));
  return (
    <>
      {counts.map(([outcome, count]) => (
        <Badge key={outcome} of={outcome}>
          {counts.length > 1 ? `${count} ${inWords(outcome)}` : inWords(outcome)}
        </Badge>
      ))}
    </>
  );
}

function Members({
  subject,
  plans,
  shownKey,
  choose,
}: {
  subject: Subject;
  plans: PlanView[];
  shownKey: string;
  choose(key: string): void;
}) {
  const facts = new Map(subject.group?.plans.map((member) => [nameOf(member), member.facts]));
  const names = Object.keys(facts.get(shownKey) ?? {}).filter((name) => name !== "provisioner");
  const row = (plan: PlanView) => ({
    key: nameOf(plan),
    cells: [
      <button class="inline" aria-current={nameOf(plan) === shownKey} onClick={() => choose(nameOf(plan))}>
        {plan.provisioner}
      </button>,
      ...names.map((name) => <span class="mono">{facts.get(nameOf(plan))?.[name]}</span>),
      <Outcomes of={[plan]} />,
    ],
  });
  const sorted = plans.toSorted((one, other) => byName(one.provisioner, other.provisioner));
  return (
    <>
      <h3>
        {subject.alike === "group"
          ? `These ${plans.length} make this change, each with its own name and ids`
          : "These have no changes"}
      </h3>
      <Batches items={sorted} size={25}>
        {(shown) => <Table headings={["Plan", ...names, "Outcome"]} rows={shown.map(row)} />}
      </Batches>
    </>
  );
}

/** A later approver sees the inputs that the first gave, and cannot change them. */
function fieldsOf(approval: ApprovalView | undefined): FormField[] {
  if (!approval || !mayApprove(approval)) return [];
  return approval.fields.filter((field) => !Object.hasOwn(approval.inputs, field.name));
}

/** Whether the element has been on the screen since `key` last changed. With no key there is nothing to see yet. */
function useSeen(key: string | undefined) {
  const element = useRef<HTMLDivElement>(null);
  const [seen, setSeen] = useState<string>();
  useEffect(() => {
    if (key === undefined) return;
    const observer = new IntersectionObserver((changes) => changes.some((one) => one.isIntersecting) && setSeen(key), {
      rootMargin: BEHIND_THE_BAR,
    });
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, [key]);
  return { element, isSeen: key !== undefined && seen === key };
}

interface SubjectProps {
  index: RunIndex;
  shown: Shown;
  entries: Entry[];
  /** How many times the reader has chosen what to see. */
  choices: number;
  texts: RunTexts;
  search: string;
  me: CallerView;
  choose(key: string): void;
}

export function SubjectCard({ index, shown, entries, choices, texts, search, me, choose }: SubjectProps) {
  const { subject, key } = shown;
  const plans = subject.plans.map((plan) => index.current(plan) ?? plan);
  const drawn = subject.alike ? plans.filter((plan) => nameOf(plan) === key) : plans;
  const version = JSON.stringify([key, drawn.map(versionOf)]);
  const loaded = useLoad(version, () => Promise.all(drawn.map((plan) => texts.summary(plan))));
  const readings = loaded.isStale ? undefined : loaded.data;

  const [filters, setFilters] = useState({ verbs: [] as string[], fates: [] as string[] });
  const narrowing = { search, ...filters };
  const sections = useMemo(
    () => readings?.map((reading, at) => narrowed(drawn[at], reading.sections, narrowing)) ?? [],
    [readings, search, filters],
  );
  const hidden = rowCount(readings?.flatMap((reading) => reading.sections) ?? []) - rowCount(sections.flat());

  const question = index.questionOf(subject);
  const asked = question?.approvals[0];
  const form = useForm(`decision ${index.run.id} ${asked && nameOf(asked)}`, fieldsOf(asked));
  const isOther = (entry: Entry) =>
    entry.question?.approvals.some((one) => mayApprove(one) && !question?.approvals.includes(one));
  const next = entries.find(isOther);

  const heading = useRef<HTMLHeadingElement>(null);
  const { element: changes, isSeen } = useSeen(readings && version);
  const bringIntoView = () => {
    heading.current?.scrollIntoView({ block: "start" });
    changes.current?.scrollIntoView({ block: "nearest" });
  };
  useLayoutEffect(() => {
    if (!choices) return;
    const { top } = heading.current!.getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) heading.current!.scrollIntoView({ block: "start" });
    heading.current!.focus({ preventScroll: true });
  }, [choices]);

  const isStale = Boolean(shown.fresh?.question) && drawn.some((plan) => !index.current(plan));
  const [only] = plans;
  return (
    <section class={`card plan ${question ? "waiting" : ""} ${isStale ? "stale" : ""}`}>
      <h2 ref={heading} tabindex={-1}>
        {plans.length === 1 && !only.counts_only ? <ProvisionerLink id={only.provisioner} /> : titleOf(subject)}
        {drawn.length > 0 && <Counts of={drawn} />}
        <span class="outcome badges">{isStale ? <Badge of="warn">replaced</Badge> : <Outcomes of={plans} />}</span>
      </h2>
      <div class="pad">
        {subject.alike && <p>{namesOf(plans, 12)}</p>}
        {!isStale && <Approvals of={index.approvalsOf(subject)} me={me} />}
        {form.fields.length > 0 && <Fields form={form} />}
      </div>
      {!readings && <Loading />}
      {readings?.map(({ summary, sections: all }, at) => (
        <div key={nameOf(drawn[at])}>
          <PlanFacts plan={drawn[at]} isNamed={plans.length > 1} />
          <Cautions plan={drawn[at]} summary={summary} />
          {at === 0 && <div ref={changes} class="first-rows" />}
          <Changes
            all={all}
            shown={sections[at]}
            narrowing={narrowing}
            narrow={(more) => setFilters({ ...filters, ...more })}
          />
        </div>
      ))}
      {!drawn.length && <div ref={changes} />}
      {subject.alike && <Members subject={subject} plans={plans} shownKey={key} choose={choose} />}
      <DecisionBar {...{ index, shown, question, next, me, form, isSeen, hidden, bringIntoView, choose }} />
    </section>
  );
}

function PlanFacts({ plan, isNamed }: { plan: PlanView; isNamed: boolean }) {
  const facts = [
    `stage ${plan.stage} / ${plan.step}`,
    plan.engine,
    plan.commit && `commit ${plan.commit.slice(0, 8)}`,
    plan.digest.slice(0, 19),
  ];
  return (
    <p class="facts" title={plan.digest}>
      {isNamed && (
        <b>
          The plan of <ProvisionerLink id={plan.provisioner} />{" "}
        </b>
      )}
      <span class="quiet mono">{facts.filter(Boolean).join(" · ")}</span>
    </p>
  );
}
