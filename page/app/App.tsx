// Signs in, and shows the screen that the address names.
import type { ComponentChildren } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { call } from "./api/client";
import { asTrouble, type Trouble } from "./api/trouble";
import type { CallerView } from "./api/schema";
import { settings } from "./api/settings";
import { claims, onSignOut, signOut, changeAccount } from "./api/session";
import { authenticate } from "./api/signin";
import { DriftScreen } from "./fleet/DriftScreen";
import { FindScreen } from "./fleet/FindScreen";
import { FleetScreen } from "./fleet/FleetScreen";
import { GraphScreen } from "./fleet/GraphScreen";
import { Problem } from "./parts/Problem";
import { Who } from "./parts/text";
import { HistoryScreen } from "./provisioner/HistoryScreen";
import { ProvisionerScreen } from "./provisioner/ProvisionerScreen";
import { RunScreen } from "./run/RunScreen";
import { RunsScreen } from "./run/RunsScreen";
import { useAddress } from "./state/address";
import { useKeys } from "./state/keys";
import { useLoad, useTrouble } from "./state/loading";

const SCREENS = { "": "Fleet", runs: "Runs", drift: "Drift", find: "Find", dependencies: "Dependencies" };

export function App() {
  const [state, setState] = useState<"signing in" | "signed in" | "signed out" | Trouble>("signing in");
  useLayoutEffect(() => {
    onSignOut(() => setState("signed out"));
    authenticate().then(
      (isSignedIn) => setState(isSignedIn ? "signed in" : "signed out"),
      (failure) => setState(asTrouble(failure)),
    );
  }, []);

  if (state === "signed in") return <SignedIn />;
  return (
    <Frame>
      {state === "signed out" && (
        <>
          <h1>You are signed out</h1>
          <p>
            <button class="primary" onClick={() => location.reload()}>
              Sign in
            </button>
          </p>
        </>
      )}
      {typeof state === "object" && (
        <>
          <h1>You are not signed in</h1>
          <Problem trouble={state} />
        </>
      )}
    </Frame>
  );
}

async function whoAmI(): Promise<{ me?: CallerView; refusal?: Trouble }> {
  try {
    return { me: await call("get", "/me", {}) };
  } catch (failure) {
    const refusal = asTrouble(failure);
    if (settings.issuer && refusal.code === "forbidden") return { refusal };
    throw failure;
  }
}

function SignedIn() {
  const { me, refusal } = useLoad("me", whoAmI).data ?? {};
  const { path } = useAddress();
  useKeys({ "/": () => document.querySelector<HTMLElement>("[type=search]")?.focus() });
  const account = (
    <>
      {me && (
        <span title={`Groups: ${me.groups.join(", ") || "none"}`}>
          <Who account={me.name} person={me.person} />
        </span>
      )}
      {settings.issuer && (
        <button class="chip" onClick={signOut}>
          Sign out
        </button>
      )}
    </>
  );
  return (
    <Frame path={me && path} account={account}>
      {refusal && <Outsider refusal={refusal} />}
      {me && <Screen key={path} path={path} me={me} />}
    </Frame>
  );
}

function Outsider({ refusal }: { refusal: Trouble }) {
  const { email, preferred_username, name, sub } = claims();
  return (
    <>
      <h1>This account has no access</h1>
      <p>
        You are signed in as <b>{String(email ?? preferred_username ?? name ?? sub)}</b>.
      </p>
      <Problem trouble={refusal} />
      <button class="primary" onClick={changeAccount}>
        Use another account
      </button>
    </>
  );
}

function Screen({ path, me }: { path: string; me: CallerView }) {
  const [error] = useErrorBoundary();
  // Half a screen must not stay, least of all with a decision on it.
  if (error)
    return (
      <Problem
        trouble={{
          message: `The page has failed: ${error}`,
          remedy: { label: "Reload", act: () => location.reload() },
        }}
      />
    );
  const [, kind, id, part] = /^(runs|provisioners)\/([\w-]+)(\/history)?$/.exec(path) ?? [];
  if (kind === "runs") return <RunScreen id={id.toLowerCase()} me={me} />;
  if (kind) return part ? <HistoryScreen id={id} /> : <ProvisionerScreen id={id} />;
  if (path === "runs") return <RunsScreen me={me} />;
  if (path === "drift") return <DriftScreen />;
  if (path === "find") return <FindScreen />;
  return path === "dependencies" ? <GraphScreen /> : <FleetScreen />;
}

/** `path` is the screen's, once there are screens to go to. */
function Frame({
  path,
  account,
  children,
}: {
  path?: string;
  account?: ComponentChildren;
  children: ComponentChildren;
}) {
  const trouble = useTrouble();
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    if (!document.querySelector("dialog")) main.current?.focus({ preventScroll: true });
  }, [path]);
  useLayoutEffect(() => void scrollTo(0, 0), [path]);
  return (
    <>
      <header>
        <nav aria-label="Screens">
          <a href="#/" class="brand">
            plangate
          </a>
          {path !== undefined &&
            Object.entries(SCREENS).map(([to, label]) => (
              <a href={`#/${to}`} aria-current={to === path ? "page" : undefined}>
                {label}
              </a>
            ))}
        </nav>
        <div class="account">{account}</div>
      </header>
      <div class="trouble">{trouble && <Problem trouble={trouble} />}</div>
      <main ref={main} tabindex={-1}>
        {children}
      </main>
    </>
  );
}
