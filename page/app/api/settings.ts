// What whoever serves the page has written into it.

interface Settings {
  api: string;
  /** With none, `plangate ui` serves the page. */
  issuer?: string;
  client?: string;
  scopes?: string;
}

export const settings: Settings = JSON.parse(document.getElementById("settings")?.textContent ?? "{}");
