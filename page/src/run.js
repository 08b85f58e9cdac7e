// A run: its steps with their logs, its approvals and its plans.
import { call, settings } from "./api.js";
import { badge, card, fill, h, keep, moment, problem, visible, who } from "./dom.js";
import { counts, planCard } from "./plan.js";

const LOG_TAIL = 200_000;

/** @param {Run} run @param {string} stage @param {string} step */
const stepPath = (run, stage, step) => `/runs/${run.id}/stages/${stage}/steps/${step}`;

/** @param {Run} run @param {Plan} plan @returns {Promise<Summary>} */
async function summaryOf(run, plan) {
  /** @type {any[]} */
  const pages = [];
  for (let cursor = "0"; cursor; cursor = pages.at(-1).next) {
    pages.push(plan.summary ?? (await call(`${stepPath(run, plan.stage, plan.step)}/plan?cursor=${cursor}`)));
  }
  const lists = Object.keys(pages[0]).filter((name) => name !== "next");
  return /** @type {any} */ (Object.fromEntries(lists.map((name) => [name, pages.flatMap((page) => page[name])])));
}

/** Variables or inputs. @param {Record<string, unknown>} values */
const valueList = (values) =>
  h("dl", { class: "values" }, Object.entries(values).flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, JSON.stringify(value))]));

/** Each step's own error, and then the run's if that says more. @param {Run} run */
function errors({ steps, error }) {
  const failed = steps.flatMap((step) => (step.error ? [{ ...step.error, name: `${step.stage}/${step.id}` }] : []));
  const shown = failed.map(({ name, message, hint }) => problem({ message: `${name}: ${message}`, hint }));
  if (!error || failed.some(({ message }) => message === error.message)) return shown;
  const quoted = failed.filter(({ message }) => message);
  const message = quoted.reduce((text, one) => text.split(one.message).join(`see the error of ${one.name}`), error.message);
  return [...shown, problem({ ...error, message })];
}

/** A step of the timeline. Its log is read only while it is open. @param {Run} run @param {Step} step */
function stepItem(run, step) {
  const [head, log] = [h("summary"), h("pre", { class: "log", tabindex: "0", "aria-label": `Log of ${step.id}` })];
  let [cursor, reading, opened] = ["", Promise.resolve(), false];
  const read = async () => {
    for (let more = details.open && step.has_log && !settings.run; more; ) {
      const page = await call(`${stepPath(run, step.stage, step.id)}/log${cursor && `?cursor=${cursor}`}`);
      const following = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
      if (page.text) log.textContent = (log.textContent + visible(page.text)).slice(-LOG_TAIL);
      if (following) log.scrollTop = log.scrollHeight;
      [cursor, more] = [page.cursor ?? "", page.more];
    }
  };
  const refresh = () => (reading = reading.then(read, read));
  const details = h("details", { toggle: refresh }, head, log);
  const element = h("li", {}, details);
  /** @param {Step} now */
  const update = (now) => {
    step = now;
    element.className = step.status;
    if (step.has_log && !opened && ["running", "failed"].includes(step.status)) details.open = opened = true;
    const seconds = step.started_at && step.ended_at && (Date.parse(step.ended_at) - Date.parse(step.started_at)) / 1000;
    const facts = [step.status.replaceAll("_", " "), seconds && `${seconds.toFixed(1)} s`, step.note];
    keep(head, facts, () => [h("b", {}, h("span", { class: "quiet" }, `${step.stage} / `), step.id), h("span", { class: "quiet" }, facts.filter(Boolean).join(" · "))]);
    return refresh();
  };
  return { element, update };
}

/** The decision names the digest that this form was drawn for. @param {Run} run @param {Approval} approval */
function decisionForm(run, { stage, step, digest, asks_for, plans }) {
  const [comment, outcome] = [h("input", { name: "comment", maxlength: "1000" }), h("div", { role: "status" })];
  const inputs = asks_for.map((name) => h("input", { name }));
  /** @param {string} verdict @param {string} label */
  const button = (verdict, label) => {
    const click = async () => {
      const given = Object.fromEntries(inputs.filter((input) => input.value).map((input) => [input.name, input.value]));
      try {
        await call(`/runs/${run.id}/${verdict}`, { step: `${stage}/${step}`, digest, comment: comment.value || null, inputs: given });
        fill(outcome, h("p", {}, "Your decision is recorded."));
      } catch (failure) {
        fill(outcome, problem(failure));
      }
    };
    return h("button", { class: verdict, click }, label);
  };
  const covered = run.plans.filter((plan) => plan.stage === stage && plans.includes(plan.step));
  return [
    ...covered.map((plan) => h("p", { class: "badges" }, h("b", {}, plan.provisioner), counts(plan))),
    ...inputs.map((input) => h("label", {}, input.name, input)),
    h("label", {}, "Comment (optional)", comment),
    h("div", { class: "buttons" }, button("approve", "Approve"), button("reject", "Reject")),
    digest && h("p", { class: "quiet", title: digest }, "Only for ", h("span", { class: "mono" }, digest.slice(0, 19))),
    outcome,
  ];
}

function approvalItem() {
  const [facts, form] = [h("div"), h("div")];
  const element = card("Approval", h("div", { class: "pad" }, facts, form));
  /** @param {Run} run @param {Approval} approval */
  const update = (run, approval) => {
    const { message, gates, decisions, waiting, expires_at, inputs } = approval;
    element.classList.toggle("waiting", waiting);
    keep(facts, approval, () => [
      h("p", { class: "message" }, message),
      gates.map(({ minimum, groups, allow_starter }) =>
        h("p", { class: "quiet" }, `Needs ${minimum}${groups.length ? ` from ${groups.join(" or ")}` : ""}${allow_starter ? "" : ", and not the starter"}`)),
      waiting && expires_at && h("p", { class: "quiet" }, "Open until ", moment(expires_at)),
      Object.keys(inputs).length > 0 && [h("p", { class: "quiet" }, "With these inputs"), valueList(inputs)],
      decisions.map(({ verdict, by, comment }) =>
        h("p", { class: "decision" }, badge(verdict === "approve" ? "approved" : "rejected"), " ", who(by), comment && h("q", {}, comment))),
    ]);
    keep(form, [waiting, approval.digest], () => (waiting && !settings.run ? decisionForm(run, approval) : []));
  };
  return { element, update };
}

/**
 * The item under `key`, which is made and added to `parent` if it is new.
 * @template {{element: HTMLElement}} Item
 * @param {Map<string, Item>} items @param {HTMLElement} parent @param {string} key @param {() => Item} make
 */
function itemOf(items, parent, key, make) {
  const item = items.get(key) ?? make();
  if (!items.has(key)) parent.append(item.element);
  items.set(key, item);
  return item;
}

/** @param {string} id @returns {View} */
export function runView(id) {
  const [header, plans, approvals, timeline] = [h("div"), h("div"), h("div"), h("ol", { class: "timeline" })];
  const variables = h("div");
  const element = h("div", {}, header, h("div", { class: "columns" }, plans, h("aside", {}, variables, approvals, card("Steps", timeline))));
  const [planItems, approvalItems, stepItems] = [new Set(), new Map(), new Map()];
  const refresh = async () => {
    /** @type {Run} */
    const run = settings.run ?? (await call(`/runs/${id}`));
    document.title = `${run.pipeline}: ${run.status.replaceAll("_", " ")}`;
    keep(variables, run.variables, () => [Object.keys(run.variables).length > 0 && card("Variables", valueList(run.variables))]);
    keep(header, [run.status, run.error, run.unrecorded, run.downstream_unknown, run.steps.map((step) => step.error)], () => [
      h("h1", {}, run.pipeline, badge(run.status), run.drift && badge(run.drift), run.intent.options?.preview && badge("queued", "preview")),
      h("p", { class: "quiet" }, `${run.intent.command.replace("_", " ")} `, h("span", { class: "mono" }, run.id.slice(0, 12)), " · started by ", who(run.starter), " · ", moment(run.created_at)),
      errors(run),
      (run.downstream_unknown ?? []).map(({ provisioner, reason }) => h("p", {}, badge("warn", "downstream"), ` The effect on ${provisioner} cannot be told: ${reason}`)),
      run.unrecorded.length > 0 && problem({ message: run.unrecorded.map((one) => one.import_block ?? one.address).join("\n"), hint: "The state lacks these planned creates, which may exist." }),
    ]);
    // Plans come first, so that nothing can be approved before it is on screen. Until it is judged, a plan lacks its findings.
    for (const plan of run.plans.filter(({ digest }) => !planItems.has(digest))) {
      if (run.steps.some((step) => step.stage === plan.stage && step.id === plan.step && step.status === "running")) continue;
      plans[plan.downstream_of ? "append" : "prepend"](planCard(plan, await summaryOf(run, plan)));
      planItems.add(plan.digest);
    }
    for (const approval of run.approvals) itemOf(approvalItems, approvals, `${approval.stage}/${approval.step}`, approvalItem).update(run, approval);
    const steps = run.steps.map((step) => itemOf(stepItems, timeline, `${step.stage}/${step.id}`, () => stepItem(run, step)));
    // Some steps are listed only once they begin, and belong among the others.
    if (steps.some((item, index) => timeline.children[index] !== item.element)) fill(timeline, steps.map((item) => item.element));
    await Promise.all(steps.map((item, index) => item.update(run.steps[index])));
    return run.ended_at || settings.run ? null : 1500;
  };
  return { element, refresh };
}
