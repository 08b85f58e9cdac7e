// The local stack's second IAM evaluator: a simulation on each line in, and a verdict on each line out.
// Usage: node iam.mjs PREFIX, where npm has installed @cloud-copilot/iam-simulate.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { runSimulation } = createRequire(`${process.argv[2]}/`)("@cloud-copilot/iam-simulate");

for await (const line of createInterface({ input: process.stdin })) {
  // It drops a condition key whose variable part follows a colon, so KMS's context goes by another name throughout.
  const renamed = line.replaceAll("kms:EncryptionContext:", "aws:PrincipalTag/kms-context-");
  const simulation = { serviceControlPolicies: [], resourceControlPolicies: [], ...JSON.parse(renamed) };
  const answer = await runSimulation(simulation, {}).catch((error) => ({ errors: String(error) }));
  console.log(answer.overallResult ?? JSON.stringify(answer.errors));
}
