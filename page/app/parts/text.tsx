// The small parts that stand in a line of text.
import type { ComponentChildren } from "preact";
import { duration, inWords, nameOf } from "./words";

/** The style sheet has a colour for each status, action and result. */
export const toneOf = (status: string) => status.replace(/\W+/g, "_");

export function Badge({ of, children }: { of: string; children?: ComponentChildren }) {
  return <span class={`badge ${toneOf(of)}`}>{children ?? inWords(of)}</span>;
}

export const fullTime = (time: string) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const Moment = ({ at }: { at: string }) => <time datetime={at}>{fullTime(at)}</time>;

export const secondsSince = (time: string) => Math.max(0, (Date.now() - Date.parse(time)) / 1000);

export function Age({ since }: { since: string }) {
  const seconds = secondsSince(since);
  return (
    <time datetime={since} title={fullTime(since)}>
      {seconds < 120 ? "a moment" : duration(seconds)}
    </time>
  );
}

export function Who({ account, person }: { account: string; person?: string }) {
  return <span title={account}>{nameOf(account, person)}</span>;
}

export function RunLink({ id }: { id: string }) {
  return (
    <a href={`#/runs/${id}`} class="mono id">
      {id.slice(0, 12)}
    </a>
  );
}

export const ProvisionerLink = ({ id }: { id: string }) => <a href={`#/provisioners/${id}`}>{id}</a>;

export function Commit({ id }: { id: string }) {
  return (
    <span class="mono id" title={id}>
      {id.slice(0, 8)}
    </span>
  );
}

export const withCommas = (items: ComponentChildren[]) =>
  items.flatMap((item, index) => (index ? [", ", item] : [item]));

const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/;
const ACCOUNT = /(?<=^|\bby |\bthat |\bwhich |\ballow |\bas )(?:arn:[\w-]+:(?:iam|sts)::\d+:|oidc:)[^\s,:;]+/;
const RUN = /(?<=\brun )[0-9a-z]{26}\b/;
const IN_PROSE = new RegExp(`(${TIME.source}|${ACCOUNT.source}|${RUN.source})`);

/** A sentence of the API's, with its times, accounts and runs as the page shows them. */
export function Prose({ text }: { text: string }) {
  const part = (piece: string, index: number) => {
    if (index % 2 === 0) return piece;
    if (/^(arn|oidc):/.test(piece)) return <Who account={piece} />;
    return TIME.test(piece) ? <Moment at={piece} /> : <RunLink id={piece} />;
  };
  return <>{text.split(IN_PROSE).map(part)}</>;
}
