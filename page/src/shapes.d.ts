// What the page reads of the API's answers. docs/openapi.json has all of it.

interface JSON { rawJSON(text: string): unknown }
interface Settings { api?: string; issuer?: string; client?: string; scopes?: string }
/** `refresh` gives the milliseconds until it is due again, or null. `readAddress` sets its filters from the address. */
interface View { element: HTMLElement; refresh(): Promise<number | null>; readAddress?(): void }

interface Page<Item> { items: Item[]; next: string | null }
/** `remedy` is the page's own: a button that mends it. */
interface Failure { code?: string; message: string; hint?: string; remedy?: { label: string; act(): void } }
interface RunLine {
  id: string; pipeline: string; status: string; title: string; result: string; starter: string; created_at: string; ended_at: string | null;
  drift?: string; retry_of: string | null; error: Failure | null;
}
interface Run extends RunLine {
  variables: Record<string, unknown>; steps: Step[]; plans: Plan[]; approvals: Approval[]; may_start: boolean;
  unrecorded: { address: string; import_block: string | null }[]; scripts_not_run?: string[];
  downstream_unknown?: { provisioner: string; reason: string }[];
  queued?: { stage: string; provisioner: string; holder: string; ahead: number }[];
  stuck?: { stage: string | null; cause: string }[];
  live?: { provisioner: string; revision: number | null; commit: string | null; run: string | null; is_half_applied: boolean }[];
}
interface Step { stage: string; id: string; status: string; note: string | null; has_log: boolean; error: Failure | null; started_at: string | null; ended_at: string | null }
interface Gate { minimum: number; groups: string[]; allow_starter: boolean }
interface Field { name: string; description: string | null; kind: string | null; default: string | null; allowed: string[]; pattern: string | null }
interface StartForm { variables: Field[]; stages: { id: string; provisioners: string[] }[] }
interface Approval {
  holds?: string[];
  stage: string; step: string; message: string; waiting: boolean; digest: string | null; since: string | null; expires_at: string | null;
  plans: string[]; provisioners: string[]; fields: Field[]; inputs: Record<string, unknown>; gates: Gate[]; counted: string[][];
  decisions: { verdict: string; by: string; comment: string | null }[]; refusals?: { approve: string | null; reject: string | null };
}
interface Plan {
  stage: string; step: string; provisioner: string; digest: string; engine: string | null; commit: string | null; has_changes: boolean; outcome: string;
  changes: Record<string, number>; actions: number; hazards: string[]; findings: { level: string; source: string; message: string }[];
  previewed: { pull_request: number; same: boolean | null } | null; undoes: { revision: number; run: string; commit: string | null }[];
  cost?: { currency: string; monthly: string; change: string | null }; downstream_of?: string; counts_only?: boolean; unknown_inputs?: string[];
}
interface ToolFinding { tool: string; rule: string; severity: string; message: string; file: string | null; line: number | null }
interface Difference { before: string | null; after: string | null; forces_replacement?: boolean; lines?: { mark: string; text: string }[]; note?: string }
interface Attribute extends Difference { path: string }
interface Operation { address: string; cause: string; attributes: Attribute[] }
interface OutputChange extends Difference { name: string; attributes?: Attribute[] }
interface Summary {
  resources: Resource[]; drift: Resource[]; outputs: OutputChange[]; actions: Operation[]; reads: Operation[];
  failed_checks: { address: string; message: string }[]; targets: string[]; excludes?: string[]; replace: string[]; findings?: ToolFinding[];
  differences?: DriftDifference[]; versions?: { name: string; before: string; after: string }[]; put_off?: { address: string; reason: string }[];
}
interface DriftDifference {
  address: string; paths: string[]; class: string; changed_by?: { calls: { principal: string; call: string; at: string; provisioners?: string[] }[] };
}
interface Resource {
  address: string; action: string; moved_from: string | null; imported: boolean; deposed: string | null; reason: string | null; fate?: string;
  forced_by: string[]; triggered_by?: string[]; may_be_replaced?: boolean; undoes_drift?: boolean; identity?: string; attributes: Attribute[]; omitted_attributes: number; continued?: boolean;
}
interface Provisioner {
  id: string; pipeline: string | null; team: string | null; revision: number | null; commit: string | null; depends_on: string[];
  health: { status: string; since: string | null; run: string | null; reason: string | null };
  drift: { status: string; at: string; run: string | null; drifted: { count: number; addresses: string[] } | null; error: Failure | null; differences: DriftDifference[]; more_differences: number; failed_checks?: string[] } | null;
  watch: { schedule: string | null } | null; hold: { by: string; at: string; comment: string } | null; held_by: { repository: string; number: number } | null;
  frozen?: { until: string; reason: string } | null; behind?: { reason: string } | null;
  held_against_pushes: boolean; left_behind: boolean; renamed_to: string | null; unsaved_state: string | null; expires_at?: string | null;
}
interface HealthGroup { health: string; items: Provisioner[]; more: boolean }
interface LockEntry { run: string; stage: string; since: string }
interface ProvisionerDetail extends Provisioner { lock: { holder: LockEntry; queue: LockEntry[] } | null; may_start: boolean; may_hold: boolean }
interface Revision { number: number; at: string; run: string; commit: string | null; live: boolean; complete: boolean; destroyed: boolean; changed: boolean }
interface Output { sensitive: boolean; value: unknown; link: { url: string } | null }
