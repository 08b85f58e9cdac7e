// An approval: what it needs, who has decided, and the form to decide.
import { refreshNow } from "./address.js";
import { call } from "./api.js";
import { fill, h, keep } from "./dom.js";
import { fieldSet, keepDraft, sendOnce } from "./forms.js";
import { age, badge, moment, provisionerLink, who, withCommas } from "./parts.js";
import { counts } from "./plan.js";

/** Variables or inputs. @param {Record<string, unknown>} values */
export const valueList = (values) =>
  h("dl", { class: "values" }, Object.entries(values).flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, JSON.stringify(value))]));

/** @param {Run} run @param {Approval} approval */
export const plansOf = (run, { stage, plans }) => run.plans.filter((plan) => plan.stage === stage && plans.includes(plan.step));

/** @param {Gate} gate @param {string[]} counted @param {boolean} waiting */
function gateProgress({ minimum, groups, allow_starter }, counted, waiting) {
  const missing = Math.max(0, minimum - counted.length);
  const from = `${groups.length ? ` from ${groups.join(" or ")}` : " from anyone who may approve"}${allow_starter ? "" : ", and not the starter"}`;
  const needs = waiting && missing && counted.length ? ` Needs ${missing} more${from}` : ` ${waiting && missing ? "Needs" : "Needed"} ${minimum}${from}`;
  return h("p", {}, badge(missing ? "approval" : "approved", `${Math.min(counted.length, minimum)} of ${minimum}`), needs);
}

/** The decision names the digest that this form was drawn for. @param {Run} run @param {Approval} approval */
function decisionForm(run, { stage, step, digest, fields, inputs, refusals }) {
  const why = refusals?.approve && h("p", { class: "refusal" }, `You cannot approve this: ${refusals.approve}.`);
  if (refusals?.approve && refusals.reject) return h("div", {}, why);
  const given = Object.entries(inputs).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  const set = fieldSet(refusals?.approve ? [] : fields, Object.fromEntries(given));
  const [comment, outcome] = [h("textarea", { name: "(comment)", maxlength: "1000", rows: "2" }), h("div", { role: "status" })];
  const draftKey = `draft ${run.id}/${stage}/${step}`;
  const click = sendOnce(outcome, set, async (event) => {
    const verdict = /** @type {HTMLButtonElement} */ (event.target).value;
    await call(`/runs/${run.id}/${verdict}`, { body: { step: `${stage}/${step}`, digest, comment: comment.value || null, inputs: verdict === "approve" ? set.values() : {} } });
    sessionStorage.removeItem(draftKey);
    fill(outcome, h("p", {}, "Your decision is recorded."));
    refreshNow();
  });
  const approve = !refusals?.approve && h("button", { class: "approve", value: "approve", click }, "Approve");
  const reject = !refusals?.reject && h("button", { class: "reject", value: "reject", click }, "Reject");
  const only = digest && h("p", { class: "quiet", title: digest }, "Only for ", h("span", { class: "mono" }, digest.slice(0, 19)));
  const form = h("div", {}, why, set.elements, h("label", {}, "Comment (optional)", comment), outcome, h("div", { class: "buttons" }, approve, reject), only);
  keepDraft(form, draftKey);
  return form;
}

export function approvalCard() {
  const [heading, facts, form] = [h("h2", { tabindex: "-1" }), h("div"), h("div")];
  const element = h("section", { class: "card" }, heading, h("div", { class: "pad" }, facts, form));
  let drawnFor = "";
  /** @param {Run} run @param {Approval} approval */
  const update = (run, approval) => {
    const { stage, message, gates, counted, decisions, waiting, since, expires_at, inputs, provisioners, refusals } = approval;
    const covered = plansOf(run, approval);
    element.classList.toggle("waiting", waiting);
    keep(heading, `Approval for stage ${stage}`);
    keep(
      facts,
      h("p", { class: "message" }, message),
      covered.map((plan) => h("p", { class: "badges" }, provisionerLink(plan.provisioner), counts(plan))),
      !covered.length && provisioners.length > 0 && h("p", {}, withCommas(provisioners.map(provisionerLink))),
      gates.map((gate, index) => gateProgress(gate, counted[index], waiting)),
      waiting && approval.holds?.map((hold) => h("p", { class: "refusal" }, `${hold}. Once approved, the apply waits for the release.`)),
      waiting && since && expires_at && h("p", { class: "quiet" }, "Waiting for ", age(since), ". Open until ", moment(expires_at), "."),
      Object.keys(inputs).length > 0 && [h("p", { class: "quiet" }, "With these inputs"), valueList(inputs)],
      decisions.map(({ verdict, by, comment }) =>
        h("p", { class: "decision" }, badge(verdict === "approve" ? "approved" : "rejected"), " ", who(by), comment && h("q", {}, comment))),
    );
    const state = JSON.stringify([waiting, approval.digest, refusals, inputs]);
    if (state === drawnFor) return;
    drawnFor = state;
    const focused = form.contains(document.activeElement) && (document.activeElement?.getAttribute("name") ?? "");
    fill(form, waiting && decisionForm(run, approval));
    // Never a button, which the next key could press.
    if (focused !== false) /** @type {HTMLElement} */ (form.querySelector(`[name="${focused}"]:enabled`) ?? heading).focus({ preventScroll: true });
  };
  return { element, update };
}
