# Starts a registered pipeline with the job's OIDC token, and no stored secret. It needs:
# - the stack's JwtIssuer set to https://token.actions.githubusercontent.com
# - a group [{claims: {repository: OWNER/NAME, ref: refs/heads/main}}] under the team's `start`
# - the repository variables PLANGATE_URL, and PLANGATE_PACKAGE, the URL of what `.ci/package` builds
name: plangate
on:
  push:
    branches: [main]
permissions:
  id-token: write
jobs:
  run:
    runs-on: ubuntu-latest
    env:
      PLANGATE_URL: ${{ vars.PLANGATE_URL }}
      PLANGATE_PACKAGE: ${{ vars.PLANGATE_PACKAGE }}
    steps:
      - name: Install
        run: curl -fsSL "$PLANGATE_PACKAGE" | tar --extract --gzip --strip-components=1
      - name: Start the run
        # The token lasts minutes, so the job does not follow the run. People approve it on the review page.
        run: |
          PLANGATE_TOKEN=$(curl -fsS --header "Authorization: Bearer $ACTIONS_ID_TOKEN_REQUEST_TOKEN" \
            "$ACTIONS_ID_TOKEN_REQUEST_URL&audience=plangate" | jq -r .value)
          export PLANGATE_TOKEN
          run=$(./plangate run web --ref "$GITHUB_SHA" --detach --idempotency-key "$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT")
          echo "Started run $run" >> "$GITHUB_STEP_SUMMARY"
