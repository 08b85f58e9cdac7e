# A Harness pipeline, as plangate runs it: a namespace for one review, which is checked and then taken away.
pipeline:
  name: Review environment
  identifier: review_environment
  orgIdentifier: default
  projectIdentifier: storefront
  variables:
    - name: review
      type: String
      value: <+input>.default(review-1).regex([a-z0-9-]+)
    - name: tier
      type: String
      value: <+input>.allowedValues(dev,staging).default(dev)
  delegateSelectors: [cluster]
  stages:
    - stage:
        name: Review
        identifier: review
        type: Deployment
        failureStrategies:
          - onFailure: {errors: [AllErrors], action: {type: StageRollback}}
        spec:
          deploymentType: Kubernetes
          environment:
            environmentRef: reviews
            infrastructureDefinitions: [{identifier: review_namespace}]
            provisioner:
              steps:
                - step:
                    type: TerraformPlan
                    identifier: plan
                    timeout: 10m
                    spec:
                      provisionerIdentifier: ns_<+pipeline.variables.review>
                      configuration:
                        command: Apply
                        configFiles:
                          store:
                            type: Github
                            spec: {connectorRef: github, repoName: infra, gitFetchType: Branch, branch: main, folderPath: terraform}
                        varFiles:
                          - varFile:
                              type: Inline
                              identifier: review
                              spec:
                                content: |
                                  namespace_name   = "<+pipeline.variables.review>"
                                  environment_type = "<+pipeline.variables.tier>"
                - step:
                    type: HarnessApproval
                    identifier: create
                    timeout: 1d
                    spec:
                      approvalMessage: Create <+pipeline.variables.review> from <+steps.plan.git.revisions.TF_CONFIG_FILES>?
                      approvers: {userGroups: [account._account_all_users], minimumCount: 1}
                - step:
                    type: TerraformApply
                    identifier: apply
                    spec:
                      provisionerIdentifier: ns_<+pipeline.variables.review>
                      configuration: {type: InheritFromPlan}
              rollbackSteps:
                - step:
                    type: TerraformRollback
                    identifier: undo
                    spec:
                      provisionerIdentifier: ns_<+pipeline.variables.review>
          execution:
            steps:
              - step:
                  type: ShellScript
                  identifier: inspect
                  spec:
                    shell: Bash
                    source:
                      type: Inline
                      spec:
                        script: |
                          PODS=$(kubectl get resourcequota <+provisioner.quota_name> --namespace <+infra.namespace> --output 'jsonpath={.spec.hard.pods}')
                    outputVariables: [{name: pods, type: String, value: PODS}]
              - step:
                  type: HarnessApproval
                  identifier: finish
                  timeout: 2d 12h
                  spec:
                    approvalMessage: <+infra.namespace> has room for <+steps.inspect.output.outputVariables.pods> pods. Take it away?
                    approvers: {userGroups: [account._account_all_users], minimumCount: 1}
              - step:
                  type: TerraformDestroy
                  identifier: remove
                  spec:
                    provisionerIdentifier: ns_<+pipeline.variables.review>
                    configuration: {type: InheritFromApply}
