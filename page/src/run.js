// A run: its steps with their logs, its approvals and its plans.
import { actionButton, cancelRun, retryRun } from "./actions.js";
import { refreshNow } from "./address.js";
import { call } from "./api.js";
import { approvalCard, valueList } from "./approval.js";
import { fill, h, keep } from "./dom.js";
import { logCard } from "./log.js";
import { badge, card, commitOf, inWords, moment, problem, provisionerLink, quiet, runLink, who } from "./parts.js";
import { planCard } from "./plan.js";
import { resultBadge } from "./runs.js";

const WHOLE_ID = 26;

/** @param {Step} step */
const nameOf = (step) => `${step.stage}/${step.id}`;

/** @param {Run} run @param {string} stage @param {string} step */
const stepPath = (run, stage, step) => `/runs/${run.id}/stages/${stage}/steps/${step}`;

/** The id of the one run that `start` is the start of. @param {string} start */
async function wholeId(start) {
  if (start.length === WHOLE_ID) return start;
  const { items } = await call(`/runs?prefix=${start}&limit=50`);
  if (items.length > 1) throw { message: `The ids of several runs start with ${start}.`, hint: "Give more of it, or look under “Runs”." };
  return items[0]?.id ?? start;
}

/** @param {Run} run @param {Plan} plan @returns {Promise<Summary>} */
async function summaryOf(run, plan) {
  /** @type {any[]} */
  const pages = [];
  for (let cursor = "0"; cursor; cursor = pages.at(-1).next) pages.push(await call(`${stepPath(run, plan.stage, plan.step)}/plan?cursor=${cursor}`));
  const lists = new Set(pages.flatMap(Object.keys).filter((name) => name !== "next"));
  return /** @type {any} */ (Object.fromEntries([...lists].map((name) => [name, pages.flatMap((page) => page[name] ?? [])])));
}

/** Each step's own error, and then the run's if that says more. @param {Run} run */
function errors({ steps, error }) {
  const failed = steps.flatMap((step) => (step.error ? [{ ...step.error, name: nameOf(step) }] : []));
  const shown = failed.map(({ name, message, hint }) => problem({ message: `${name}: ${message}`, hint }));
  if (!error || failed.some(({ message }) => message === error.message)) return shown;
  const quoted = failed.filter(({ message }) => message);
  const message = quoted.reduce((text, one) => text.split(one.message).join(`see the error of ${one.name}`), error.message);
  return [...shown, problem({ ...error, message })];
}

/** What it waits behind, what is live after its rollback, and what it has left out. @param {Run} run */
function standing({ stuck = [], queued = [], live = [], downstream_unknown = [], scripts_not_run = [] }) {
  const lines = [
    ...stuck.map(({ stage, cause }) => [badge("stuck", "stuck"), ` ${stage ? `In stage ${stage}, ${cause}` : cause}. plangate keeps trying, and Cancel ends the run.`]),
    ...queued.map(({ stage, provisioner, holder, ahead }) =>
      [`Stage ${stage} waits for the lock of `, provisionerLink(provisioner), ", which run ", runLink(holder), ahead > 1 ? ` holds. ${ahead} runs come first.` : " holds."]),
    ...live.map(({ provisioner, revision, commit, run, is_half_applied }) => [
      "Live now in ", provisionerLink(provisioner), revision ? `: revision ${revision}` : ": no revision",
      commit && ", commit ", commitOf(commit), run && ", of run ", run && runLink(run), is_half_applied && ", and part of an apply that failed",
    ]),
    ...downstream_unknown.map(({ provisioner, reason }) => [badge("warn", "downstream"), ` The effect on ${provisioner} cannot be told: ${reason}`]),
    ...(scripts_not_run.length ? [[`A preview runs no script steps, so it has not run ${scripts_not_run.join(", ")}`]] : []),
  ];
  return lines.length > 0 && h("div", { class: "callout", "data-key": "standing" }, lines.map((line) => h("p", {}, line)));
}

/** @param {Run} run */
function runHeader(run) {
  const action = run.ended_at ? actionButton("Retry", () => retryRun(run.id)) : actionButton("Cancel", () => cancelRun(run.id));
  const blocks = run.unrecorded.map((one) => one.import_block ?? one.address).join("\n");
  return [
    h("div", { class: "title", "data-key": "title" }, h("h1", {}, run.pipeline, resultBadge(run)), run.may_start && h("div", { class: "actions" }, action)),
    h("p", { class: "quiet" }, `${run.title} · `, h("span", { class: "mono" }, run.id.slice(0, 12)), " · started by ", who(run.starter), " · ", moment(run.created_at), run.retry_of && [" · a retry of ", runLink(run.retry_of)]),
    standing(run),
    errors(run),
    blocks && problem({ message: blocks, hint: "The state lacks these planned creates, which may exist." }),
  ];
}

/** @param {Step} step @param {(step: Step) => void} openLog */
function stepItem(step, openLog) {
  const seconds = step.started_at && step.ended_at && (Date.parse(step.ended_at) - Date.parse(step.started_at)) / 1000;
  const facts = [inWords(step.status), seconds && `${seconds.toFixed(1)} s`, step.note].filter(Boolean).join(" · ");
  const log = step.has_log && h("button", { class: "chip", "aria-label": `Log of ${nameOf(step)}`, click: () => openLog(step) }, "Log");
  return h("li", { class: step.status, "data-key": nameOf(step) }, h("div", {}, h("b", {}, quiet(`${step.stage} / `), step.id), quiet(facts)), log);
}

/** Shows one log: the one that was asked for, or else that of the step which has failed or is running. */
function logPanel() {
  const element = h("div");
  let [open, isChosen] = [/** @type {ReturnType<typeof logCard> | null} */ (null), false];
  /** @param {Run} run @param {Step | null} step */
  const show = (run, step) => {
    if (open?.name === (step ? nameOf(step) : undefined)) return;
    open = step && logCard(stepPath(run, step.stage, step.id), nameOf(step), () => choose(run, null));
    fill(element, open?.element);
  };
  /** @param {Run} run @param {Step | null} step */
  const choose = (run, step) => {
    isChosen = true;
    show(run, step);
    (element.querySelector("input") ?? element.closest("main"))?.focus({ preventScroll: true });
    element.scrollIntoView({ block: "nearest" });
    refreshNow();
  };
  // Whoever has begun to use a log keeps it.
  for (const use of ["focusin", "wheel", "pointerdown"]) element.addEventListener(use, () => (isChosen = true), { passive: true });
  /** @param {Run} run */
  const update = (run) => {
    const withLogs = run.steps.filter((step) => step.has_log);
    const running = withLogs.filter((step) => step.status === "running");
    const step = withLogs.find(({ status }) => status === "failed") ?? running.find((one) => nameOf(one) === open?.name) ?? running[0];
    if (!isChosen && (step || run.status === "awaiting_approval")) show(run, step ?? null);
    return open?.refresh();
  };
  return { element, choose, update };
}

function planList() {
  const element = h("div");
  /** @type {Map<string, ReturnType<typeof planCard> & {drawnFor: string}>} */
  const cards = new Map();
  /** @param {Run} run */
  const update = async (run) => {
    for (const plan of run.plans) {
      const key = `${plan.stage}/${plan.step}`;
      // Until it is judged, a plan lacks its findings.
      if (run.steps.some((step) => nameOf(step) === key && step.status === "running")) continue;
      const [old, drawnFor] = [cards.get(key), `${plan.digest} ${plan.outcome === "partly_applied"}`];
      if (old?.drawnFor !== drawnFor) {
        const made = { ...planCard(plan, await summaryOf(run, plan)), drawnFor };
        if (old) old.element.replaceWith(made.element);
        else element[plan.downstream_of ? "append" : "prepend"](made.element);
        cards.set(key, made);
      }
      cards.get(key)?.update(plan);
    }
  };
  return { element, update };
}

/** @param {string} id @returns {View} */
export function runView(id) {
  const [header, variables, approvals, timeline] = [h("div"), h("div"), h("div", { class: "approvals" }), h("ol", { class: "timeline" })];
  const [logs, plans] = [logPanel(), planList()];
  const toDecision = () => /** @type {HTMLElement | null} */ (approvals.querySelector(".waiting h2"))?.focus();
  const reach = h("div", { class: "reach", hidden: true }, h("button", { class: "primary", click: toDecision }, "Go to the decision"));
  // It is needed only while the decision is off the screen.
  const watcher = new IntersectionObserver((entries) => reach.classList.toggle("needless", entries.at(-1)?.isIntersecting));
  watcher.observe(approvals);
  const columns = h("div", { class: "columns" }, plans.element, h("div", { class: "side" }, approvals, variables, card("Steps", timeline)));
  const element = h("div", { class: "run" }, header, logs.element, columns, reach);
  /** @type {Map<string, ReturnType<typeof approvalCard>>} */
  const approvalCards = new Map();
  const refresh = async () => {
    id = await wholeId(id.toLowerCase());
    /** @type {Run} */
    const run = await call(`/runs/${id}?owed=true`);
    if (!element.isConnected) return null;
    document.title = `${run.pipeline}: ${run.result}`;
    keep(header, ...runHeader(run));
    keep(variables, Object.keys(run.variables).length > 0 && card("Variables", valueList(run.variables)));
    keep(timeline, run.steps.map((step) => stepItem(step, (chosen) => logs.choose(run, chosen))));
    // Plans come first, so that nothing can be approved before it is on screen.
    await plans.update(run);
    for (const approval of run.approvals) {
      const key = `${approval.stage}/${approval.step}`;
      const shown = approvalCards.get(key) ?? approvalCard();
      if (!approvalCards.has(key)) approvals.prepend(shown.element);
      approvalCards.set(key, shown);
      shown.update(run, approval);
    }
    reach.hidden = !run.approvals.some(({ waiting, refusals }) => waiting && !refusals?.approve);
    await logs.update(run);
    return run.ended_at ? null : 1500;
  };
  return { element, refresh };
}
