// What the page reads of the API's answers. docs/openapi.json has all of it.

interface Settings { api?: string; issuer?: string; client?: string; run?: Run }
/** `refresh` gives the milliseconds until it is due again, or null. */
interface View { element: HTMLElement; refresh(): Promise<number | null> }

interface Failure { message: string; hint: string }
interface Run {
  id: string; pipeline: string; status: string; starter: string; created_at: string; ended_at: string | null; drift?: string;
  error: Failure | null; variables: Record<string, unknown>; intent: { command: string; options?: { preview: boolean } };
  steps: Step[]; plans: Plan[]; approvals: Approval[]; unrecorded: { address: string; import_block: string | null }[];
  downstream_unknown?: { provisioner: string; reason: string }[];
}
interface Step { stage: string; id: string; status: string; note: string | null; has_log: boolean; error: Failure | null; started_at: string | null; ended_at: string | null }
interface Approval {
  stage: string; step: string; message: string; waiting: boolean; digest: string | null; expires_at: string | null; plans: string[]; asks_for: string[];
  inputs: Record<string, unknown>;
  gates: { minimum: number; groups: string[]; allow_starter: boolean }[]; decisions: { verdict: string; by: string; comment: string | null }[];
}
interface Plan {
  stage: string; step: string; provisioner: string; digest: string; engine: string | null; commit: string | null; has_changes: boolean;
  changes: Record<string, number>; actions: number; hazards: string[]; findings: { level: string; source: string; message: string }[]; summary?: Summary;
  previewed: { pull_request: number; same: boolean | null } | null; undoes: { revision: number; run: string; commit: string | null }[];
  cost?: { currency: string; monthly: string; change: string | null }; downstream_of?: string; counts_only?: boolean;
}
interface ToolFinding { tool: string; rule: string; severity: string; message: string; file: string | null; line: number | null }
interface Difference { before: string | null; after: string | null; forces_replacement?: boolean; lines?: { mark: string; text: string }[]; note?: string }
interface Attribute extends Difference { path: string }
interface Operation { address: string; cause: string; attributes: Attribute[] }
interface Summary {
  resources: Resource[]; drift: Resource[]; outputs: (Difference & { name: string; attributes?: Attribute[] })[]; actions: Operation[]; reads: Operation[];
  failed_checks: { address: string; message: string }[]; targets: string[]; replace: string[]; findings?: ToolFinding[];
}
interface Resource {
  address: string; action: string; moved_from: string | null; imported: boolean; deposed: string | null; reason: string | null;
  forced_by: string[]; triggered_by?: string[]; identity?: string; attributes: Attribute[]; omitted_attributes: number; continued?: boolean;
}
interface Provisioner { id: string; held_by: { repository: string; number: number } | null; pipeline: string | null; revision: number | null; commit: string | null; drift: { status: string; at: string; run: string | null } | null }
interface HeldLock { provisioner: string; holder: { run: string }; queue: { run: string }[] }
interface Revision { number: number; at: string; run: string; commit: string | null; live: boolean; complete: boolean; destroyed: boolean; changed: boolean }
interface Output { sensitive: boolean; value: unknown; link: object | null }
