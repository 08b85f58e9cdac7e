// What can be started from the page. Each asks first.
import { refreshNow } from "./address.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { ask } from "./forms.js";

/** @param {string} path @param {object} body @param {string} key */
async function startAndShow(path, body, key) {
  location.hash = `#/runs/${(await call(path, { body, key })).id}`;
}

/** @param {string} name @param {string} description @param {string | null} usual @returns {Field} */
const textField = (name, description, usual) => ({ name, description, default: usual, kind: "string", allowed: [], pattern: null });

/** A failure before the dialog opens is shown as the view's own would be. @param {string} label @param {() => unknown} act */
export const actionButton = (label, act) =>
  h("button", { "data-key": label, click: () => Promise.resolve(act()).catch((detail) => dispatchEvent(new CustomEvent("trouble", { detail }))) }, label);

/** @param {string} pipeline @param {string} provisioner @param {boolean} preview */
export async function startPipeline(pipeline, provisioner, preview) {
  /** @type {StartForm} */
  const { variables, stages } = await call(`/pipelines/${pipeline}/form`);
  const own = stages.filter((stage) => stage.provisioners.includes(provisioner)).map((stage) => stage.id);
  const narrow = h("input", { type: "checkbox" });
  const more = own.length && own.length < stages.length ? [h("label", { class: "check" }, narrow, `Only the stages of ${provisioner}: ${own.join(", ")}`)] : [];
  const words = preview
    ? { title: `Preview ${pipeline}`, says: "It plans the pipeline, takes no lock and changes nothing.", confirm: "Start the preview" }
    : { title: `Run ${pipeline}`, says: "It plans the pipeline, and applies each plan once its gates are met. One with no gate is applied at once.", confirm: "Start the run" };
  ask({ ...words, fields: variables, more }, (values, key) =>
    startAndShow("/runs", { pipeline, variables: values, options: { preview, stages: narrow.checked ? own : [] } }, key));
}

/** @param {string} id */
export function checkDrift(id) {
  const says = "It plans the live revision, and changes nothing.";
  ask({ title: `Check ${id} for drift`, says, confirm: "Start the check" }, (_, key) => startAndShow(`/provisioners/${id}/drift/check`, {}, key));
}

/** @param {string} id @param {"revert" | "accept"} remedy */
export function remedyDrift(id, remedy) {
  const words =
    remedy === "revert"
      ? { title: `Revert the drift of ${id}`, says: "It applies the live revision again, once the provisioner’s gates are met." }
      : { title: `Accept the drift of ${id}`, says: "It writes what is there to the state. The next run undoes that, unless the configuration changes too." };
  ask({ ...words, confirm: "Start the run" }, (_, key) => startAndShow(`/provisioners/${id}/drift/remedy`, { remedy }, key));
}

/** @param {string} id @param {Revision[]} revisions */
export function rollBack(id, revisions) {
  const whole = revisions.filter(({ complete, destroyed }) => complete && !destroyed);
  const options = whole.map(({ number, commit, live }) => h("option", { value: String(number) }, `Revision ${number}${commit ? `, commit ${commit.slice(0, 8)}` : ""}${live ? " (live)" : ""}`));
  const to = h("select", {}, h("option", { value: "" }, "What was live before the last change"), options);
  const says = "It plans an earlier revision, and applies that once the provisioner’s gates are met. With no gate and no hazard, it is applied at once.";
  ask({ title: `Roll back ${id}`, says, confirm: "Start the rollback", more: [h("label", {}, "Go back to", to)] }, (_, key) =>
    startAndShow(`/provisioners/${id}/rollback`, { to: Number(to.value) || null }, key));
}

/** @param {string} id */
export function hold(id) {
  const fields = [textField("Comment", "Whoever is refused a change is shown it.", null)];
  ask({ title: `Hold ${id}`, says: "No run may change it until it is released, but for its owners’ rollbacks and remedies of drift. Previews and drift checks go on.", confirm: "Put on hold", fields }, async (values) => {
    await call(`/provisioners/${id}/hold`, { method: "PUT", body: { comment: values.Comment ?? "" } });
    refreshNow();
  });
}

/** @param {string} id */
export function release(id) {
  const says = "It ends a person’s hold. With none, it ends a pull request’s, and lets go live what was rolled back or has been tried.";
  ask({ title: `Release ${id}`, says, confirm: "Release it" }, async () => {
    await call(`/provisioners/${id}/hold`, { method: "DELETE" });
    refreshNow();
  });
}

/** @param {string} id */
export function cancelRun(id) {
  const says = "The step in progress is interrupted and saves its state. Nothing is rolled back.";
  ask({ title: `Cancel run ${id.slice(0, 12)}`, says, confirm: "Cancel the run", fields: [textField("Comment", "", "")] }, async (values) => {
    await call(`/runs/${id}/cancel`, { body: { comment: values.Comment ?? null } });
    refreshNow();
  });
}

/** @param {string} id */
export function retryRun(id) {
  const says = "A new run does the same with a new plan, from the pipeline as it is now.";
  ask({ title: "Retry this run", says, confirm: "Start the run" }, (_, key) => startAndShow(`/runs/${id}/retry`, {}, key));
}
