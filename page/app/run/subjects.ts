// A run's plans and approvals as the things that a person reads, and decides, one at a time.
import type { ApprovalView, Decide, GroupView, PlanView, RunView, StepView } from "../api/schema";
import { plural, someOf } from "../parts/words";
import { dangerOf } from "../plan/Counts";

export interface Subject {
  plans: PlanView[];
  /** Set if its plans make the same change, or none, so that one stands for all. */
  alike?: "group" | "unchanged";
  /** As it was when the subject was made. Its digest stands for these very plans. */
  group?: GroupView;
  /** Whether its approvals are one question. */
  isAskedTogether?: boolean;
  /** The name of an approval that has no plan. */
  gate?: string;
}

/** What one decision is for. */
export interface Question {
  approvals: ApprovalView[];
  request: Pick<Decide, "step" | "digest" | "group">;
}

/** `STAGE/STEP`. */
export const nameOf = (one: { stage: string; step: string } | StepView) =>
  `${one.stage}/${"step" in one ? one.step : one.id}`;

const identityOf = (plan: { stage: string; step: string; digest: string }) => `${nameOf(plan)} ${plan.digest}`;

/** A run, with what finds its parts at once. A run may have thousands. */
export class RunIndex {
  readonly run: RunView;
  readonly plans: Map<string, PlanView>;
  readonly stepsByStage: Map<string, StepView[]>;
  readonly results: Map<string, string | null | undefined>;
  readonly #approvalsByStage: Map<string, ApprovalView[]>;

  constructor(run: RunView) {
    this.run = run;
    this.stepsByStage = Map.groupBy(run.steps, (step) => step.stage);
    this.#approvalsByStage = Map.groupBy(run.approvals, (approval) => approval.stage);
    this.results = new Map(run.outline?.stages.map(({ id, result }) => [id, result]));
    // Until it is judged, a plan lacks its findings.
    const running = new Set(run.steps.filter((step) => step.status === "running").map(nameOf));
    this.plans = new Map(run.plans.filter((plan) => !running.has(nameOf(plan))).map((plan) => [nameOf(plan), plan]));
  }

  plansOf({ stage, plans }: ApprovalView): PlanView[] {
    return plans.flatMap((step) => this.plans.get(nameOf({ stage, step })) ?? []);
  }

  /** Waiting or not. */
  approvalsOf({ plans, gate }: Subject): ApprovalView[] {
    if (gate) return this.run.approvals.filter((approval) => nameOf(approval) === gate);
    const of = (plan: PlanView) =>
      this.#approvalsByStage.get(plan.stage)?.filter((one) => one.plans.includes(plan.step)) ?? [];
    return [...new Set(plans.flatMap(of))];
  }

  /** The plan as it stands now, unless it has been made again. */
  current(plan: PlanView): PlanView | undefined {
    const now = this.plans.get(nameOf(plan));
    return now?.digest === plan.digest ? now : undefined;
  }

  /** Whether anyone may yet be asked about it. */
  isOpen(plan: PlanView): boolean {
    const now = this.current(plan);
    return (
      now?.outcome === "not_yet_applied" ||
      (Boolean(now) && this.approvalsOf({ plans: [plan] }).some((one) => one.waiting))
    );
  }

  /** What waits for a decision, and would let no change through but those of the subject's own plans. */
  questionOf(subject: Subject): Question | undefined {
    if (!subject.plans.every((plan) => this.current(plan))) return undefined;
    const own = new Set(subject.plans.map(nameOf));
    const isCovered = (approval: ApprovalView) =>
      approval.plans.length === this.plansOf(approval).length &&
      this.plansOf(approval).every((plan) => own.has(nameOf(plan)) || !plan.has_changes);
    const waiting = this.approvalsOf(subject).filter((approval) => approval.waiting && isCovered(approval));
    if (subject.isAskedTogether) {
      const approvals = waiting.filter((approval) => !approval.asks_for.length);
      return approvals.length ? { approvals, request: { group: subject.group!.digest } } : undefined;
    }
    if (waiting.length !== 1) return undefined;
    return { approvals: waiting, request: { step: nameOf(waiting[0]), digest: waiting[0].digest } };
  }
}

export const mayApprove = (approval: ApprovalView) => approval.waiting && !approval.refusals?.approve;

/** A subject, with what it asks now. */
export interface Entry {
  subject: Subject;
  question?: Question;
  /** The name of the plan to show for it, or of its gate. */
  key: string;
}

function hasRemarks({
  findings,
  hazards,
  changes,
  drifted,
  has_failed_checks,
  downstream_of,
  unknown_inputs,
}: PlanView): boolean {
  return Boolean(
    findings.length ||
    hazards.length ||
    changes.versions ||
    drifted ||
    has_failed_checks ||
    downstream_of ||
    unknown_inputs,
  );
}

function subjectsOf(index: RunIndex): Subject[] {
  const { groups = [], approvals, outline } = index.run;
  const membersOf = (group: GroupView) => group.plans.flatMap((member) => index.plans.get(nameOf(member)) ?? []);
  const together = groups
    .filter((group) => outline?.asked_together.includes(group.digest))
    .map((group): Subject => {
      // Those of an earlier phase make the same change, and are not asked about.
      const plans = membersOf(group).filter((plan) => index.isOpen(plan));
      return { plans, alike: "group", group, isAskedTogether: true };
    });

  const asked = new Set(together.flatMap((subject) => index.questionOf(subject)?.approvals ?? []));
  const alone = approvals.flatMap((approval): Subject[] => {
    if (!approval.plans.length) return [{ plans: [], gate: nameOf(approval) }];
    const plans = index.plansOf(approval);
    return approval.waiting && !asked.has(approval) && plans.length ? [{ plans }] : [];
  });

  const left = new Set(index.plans.values());
  for (const { plans } of [...together, ...alone]) plans.forEach((plan) => left.delete(plan));
  const take = (plans: PlanView[], rest: Omit<Subject, "plans">): Subject[] => {
    const free = plans.filter((plan) => left.has(plan));
    if (free.length < 2) return [];
    free.forEach((plan) => left.delete(plan));
    return [{ plans: free, ...rest }];
  };
  const ofGroups = groups.flatMap((group) => take(membersOf(group), { alike: "group", group }));
  const idle = [...left].filter((plan) => !plan.has_changes && !hasRemarks(plan));
  const unchanged = take(idle, { alike: "unchanged" });
  return [...alone, ...together, ...[...left].map((plan) => ({ plans: [plan] })), ...ofGroups, ...unchanged];
}

/** What is lower comes first: what waits, then what went wrong; outliers before groups; destruction before the rest. */
function rankOf({ subject: { plans, alike, gate }, question }: Entry): number[] {
  return [
    Number(!question),
    Number(!question?.approvals.some(mayApprove)),
    Number(!plans.some((plan) => plan.outcome === "partly_applied")),
    Number(Boolean(gate)),
    Number(plans.some((plan) => plan.downstream_of)),
    Number(!plans.some((plan) => plan.has_changes)),
    alike ? plans.length : 0,
    -Math.max(0, ...plans.map(dangerOf)),
  ];
}

export function entriesOf(index: RunIndex): Entry[] {
  const entries = subjectsOf(index).map((subject) => {
    const question = index.questionOf(subject);
    const first = (question && index.plansOf(question.approvals[0])[0]) ?? subject.plans[0];
    const entry = { subject, question, key: subject.gate ?? nameOf(first) };
    return { entry, rank: rankOf(entry) };
  });
  entries.sort((one, other) => one.rank.map((place, at) => place - other.rank[at]).find(Boolean) ?? 0);
  return entries.map(({ entry }) => entry);
}

/** The entry that has this plan or gate. */
export function entryWith(entries: Entry[], key: string | undefined): Entry | undefined {
  if (!key) return undefined;
  return entries.find(({ subject }) => subject.gate === key || subject.plans.some((plan) => nameOf(plan) === key));
}

/** The plans of `subject` that may yet be decided, and that `other` lacks or has in another making. */
export function plansBeyond(index: RunIndex, subject: Subject, other: Subject): PlanView[] {
  const known = new Set(other.plans.map(identityOf));
  return subject.plans.filter((plan) => !known.has(identityOf(plan)) && index.isOpen(plan));
}

/** Whether the screen may show `fresh` in the place of `shown` unasked. It may if they have the same plans to decide. */
export function mayFollow(index: RunIndex, shown: Subject, fresh: Subject): boolean {
  return !plansBeyond(index, fresh, shown).length && !plansBeyond(index, shown, fresh).length;
}

const provisionersOf = (plans: PlanView[]) => [...new Set(plans.map((plan) => plan.provisioner))].sort();

export function titleOf({ plans, alike, gate }: Subject): string {
  if (gate) return `Approval ${gate}`;
  if (alike) return `${plural(plans.length, "plan")} ${alike === "group" ? "alike" : "with no changes"}`;
  return someOf(provisionersOf(plans));
}

export const namesOf = (plans: PlanView[], most?: number) => someOf(provisionersOf(plans), most);
