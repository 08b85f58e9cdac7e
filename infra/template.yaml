AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: plangate, a serverless pipeline for OpenTofu and Terraform

Parameters:
  Admins:
    Type: String
    Description: Comma-separated ARNs of the users and roles that administer plangate. `*` matches any text.
    AllowedPattern: "^arn:.+"
  JwtIssuer:
    Type: String
    Description: The OIDC issuer whose tokens the API takes, such as a CI system's. Empty for none.
    Default: ""
  JwtAudience:
    Type: String
    Description: The audience that those tokens must name.
    Default: plangate
  ReviewIssuer:
    Type: String
    Description: The OIDC issuer that signs people in to the review page. Empty for no page.
    Default: ""
  ReviewClientId:
    Type: String
    Description: The id of a public client there, whose redirect URI is the ReviewUrl output.
    Default: plangate-review
  ReviewScopes:
    Type: String
    Description: The scopes that the page asks that issuer for, with spaces between them.
    Default: openid email profile
    AllowedPattern: "(.+ )?openid( .+)?"
  IssuerKeys:
    Type: String
    Description: The KMS keys with which the stack issues tokens to jobs, for `federation`. The first signs, and all are published. `none` for no issuer.
    Default: none
    AllowedValues: [none, a, b, "a,b", "b,a"]
  IssuerUrl:
    Type: String
    Description: A URL of your own that leads to the issuer's distribution, with no slash at its end. Empty for the distribution's own.
    Default: ""
    AllowedPattern: "|(https://|http://127\\.0\\.0\\.1:).*[^/]"
  IssuerTokenSeconds:
    Type: Number
    Description: How long a job's token lives. It is renewed halfway, so keep it to six heartbeats or more.
    Default: 600
    MinValue: 12
    MaxValue: 3600
  RunnerTimeout:
    Type: Number
    Description: The seconds that one job may take, up to Lambda's limit.
    Default: 900
    MinValue: 30
  RunnerMemory:
    Type: Number
    Description: A runner's memory in MB, which also sets its share of CPU.
    Default: 3008
    MinValue: 1024
    MaxValue: 10240
  RunnerDisk:
    Type: Number
    Description: A runner's disk in MB.
    Default: 10240
    MinValue: 1024
    MaxValue: 10240
  RunnerSlots:
    Type: Number
    Description: How many jobs may run at once. With DriftSlots, keep it to half the account's Lambda concurrency.
    Default: 4
    MinValue: 1
    MaxValue: 500
  DriftSlots:
    Type: Number
    Description: How many scheduled drift checks and remedies may run at once, besides the runner slots.
    Default: 1
    MinValue: 1
    MaxValue: 100
  BuildSlots:
    Type: Number
    Description: How many jobs may run in CodeBuild at once. Keep it within the account's quota of concurrent builds.
    Default: 5
    MinValue: 1
    MaxValue: 500
  BuildSize:
    Type: String
    Description: The compute type of a job in CodeBuild.
    Default: BUILD_GENERAL1_MEDIUM
    AllowedValues: [BUILD_GENERAL1_SMALL, BUILD_GENERAL1_MEDIUM, BUILD_GENERAL1_LARGE, BUILD_GENERAL1_2XLARGE]
  VpcId:
    Type: String
    Description: The VPC that runners are in. Empty for none.
    Default: ""
  SubnetIds:
    Type: String
    Description: Its comma-separated private subnets for runners. They must reach S3 and Lambda, by NAT or by endpoints.
    Default: ""
  SecurityGroupIds:
    Type: String
    Description: The runners' comma-separated security groups in it.
    Default: ""
  HeartbeatSeconds:
    Type: Number
    Description: How often a runner renews its lease, and so how soon it hears that it must stop.
    Default: 10
    MinValue: 1
  LeaseSeconds:
    Type: Number
    Description: How long a runner may be silent before it counts as lost. Keep it to four heartbeats or more.
    Default: 90
    MinValue: 4
  TickSchedule:
    Type: String
    Description: How often the sweeper runs.
    Default: rate(1 minute)
  ProviderDownloads:
    Type: String
    Description: Whether runners may download providers that the toolchain lacks from their registries.
    Default: "true"
    AllowedValues: ["true", "false"]
  PlanRetentionDays:
    Type: Number
    Description: How long a sealed plan is kept. An approval waits 30 days at most.
    Default: 45
    MinValue: 31
  LogRetentionDays:
    Type: Number
    Description: How long the functions' own logs are kept.
    Default: 90
    AllowedValues: [7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  DeployTargets:
    Type: CommaDelimitedList
    Description: The ARNs of the functions and state machines that deploy steps may call. Empty for none. plangate's own are always denied.
    Default: ""
  EventBusName:
    Type: String
    Description: The EventBridge bus that gets plangate's events.
    Default: default
  OutputParameters:
    Type: String
    Description: Comma-separated provisioners whose outputs go to Parameter Store. `*` matches any text. Empty for none.
    Default: "*"
  TenantIsolation:
    Type: String
    Description: Whether the region has Lambda's tenant isolation. Without it, every job runs in CodeBuild or on a pool.
    Default: "true"
    AllowedValues: ["true", "false"]
  WebhookRate:
    Type: Number
    Description: How many webhooks are taken at once, and each second. 0 for as many as RunnerSlots.
    Default: 0
    MinValue: 0
  PublicConcurrency:
    Type: Number
    Description: The Lambda concurrency to reserve for each function that anyone can call, which caps it. 0 for none, as a new account needs.
    Default: 0
    MinValue: 0
  ExistingKeyArn:
    Type: String
    Description: For a new stack that `plangate restore` is to fill, the KeyArn of the stack that made the data. Never change it afterwards.
    Default: ""
    AllowedPattern: "|arn:[^:]+:kms:.+:key/.+"
  CreateDashboard:
    Type: String
    Description: Whether to make a CloudWatch dashboard, which costs $3 a month.
    Default: "false"
    AllowedValues: ["true", "false"]

Rules:
  WholeVpc:
    RuleCondition: !Not [!Equals [!Ref VpcId, ""]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
        AssertDescription: VpcId needs SubnetIds and SecurityGroupIds.

Conditions:
  TakesTokens: !Not [!Equals [!Ref JwtIssuer, ""]]
  ServesPage: !Not [!Equals [!Ref ReviewIssuer, ""]]
  MakesKey: !Equals [!Ref ExistingKeyArn, ""]
  IsIssuer: !Not [!Equals [!Ref IssuerKeys, none]]
  HasIssuerKeyA: !And [!Condition IsIssuer, !Not [!Equals [!Ref IssuerKeys, b]]]
  HasIssuerKeyB: !And [!Condition IsIssuer, !Not [!Equals [!Ref IssuerKeys, a]]]
  HasIssuerUrl: !Not [!Equals [!Ref IssuerUrl, ""]]
  HasTenants: !Equals [!Ref TenantIsolation, "true"]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]
  # An update keeps a parameter's value, so a stack may still have what was once the default. No admin chose that.
  HasDeployTargets: !And
    - !Not [!Equals [!Join [",", !Ref DeployTargets], ""]]
    - !Not [!Equals [!Join [",", !Ref DeployTargets], "arn:*:lambda:*:*:function:*,arn:*:states:*:*:stateMachine:*"]]
  HasWebhookRate: !Not [!Equals [!Ref WebhookRate, 0]]
  CapsPublicFunctions: !Not [!Equals [!Ref PublicConcurrency, 0]]
  InVpc: !And [!Not [!Equals [!Ref VpcId, ""]], !Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]

# Every function is the same executable, and serves the handler that it is named for.
# Functions and state machines name each other, so those ARNs are built from the stack's name.
Globals:
  Function:
    CodeUri: ..
    Runtime: provided.al2023
    Architectures: [x86_64]
    MemorySize: 512
    Timeout: 29
    Tags: {"plangate:stack": !Ref AWS::StackName}
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        PLANGATE_STACK: !Ref AWS::StackName
        PLANGATE_PARTITION: !Ref AWS::Partition
        PLANGATE_ACCOUNT: !Ref AWS::AccountId
        PLANGATE_TABLE: !Ref Table
        PLANGATE_BUCKET: !Ref Bucket
        PLANGATE_KEY: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
        PLANGATE_EVENT_BUS: !Ref EventBusName
        PLANGATE_ADMINS: !Ref Admins
        PLANGATE_HEARTBEAT: !Ref HeartbeatSeconds
        PLANGATE_LEASE: !Ref LeaseSeconds
        PLANGATE_RUNNER_TIMEOUT: !Ref RunnerTimeout
        PLANGATE_SLOTS: !Ref RunnerSlots
        PLANGATE_CHECK_SLOTS: !Ref DriftSlots
        PLANGATE_BUILD_SLOTS: !Ref BuildSlots
        PLANGATE_PROVIDER_DOWNLOADS: !Ref ProviderDownloads
        PLANGATE_TENANT_ISOLATION: !Ref TenantIsolation
        PLANGATE_OUTPUT_PARAMETERS: !Ref OutputParameters
        PLANGATE_TICK_SCHEDULE: !Ref TickSchedule

Resources:
  # ---- Data. The key, the bucket and the table outlive the stack. ----

  Key:
    Type: AWS::KMS::Key
    Condition: MakesKey
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub "plangate ${AWS::StackName}: plans, state and sensitive outputs"
      EnableKeyRotation: true
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VersioningConfiguration: {Status: Enabled}
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - Id: plans
            Status: Enabled
            Prefix: plans/
            ExpirationInDays: !Ref PlanRetentionDays
            NoncurrentVersionExpiration: {NoncurrentDays: 1}
          - Id: pushed-states
            Status: Enabled
            Prefix: pushed/
            ExpirationInDays: !Ref PlanRetentionDays
            NoncurrentVersionExpiration: {NoncurrentDays: 1}
          - Id: providers
            Status: Enabled
            Prefix: cache/
            ExpirationInDays: !Ref PlanRetentionDays
            NoncurrentVersionExpiration: {NoncurrentDays: 1}
          - Id: broken-uploads
            Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: by_pipeline, AttributeType: S}
        - {AttributeName: by_status, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: by_pipeline
          KeySchema: [{AttributeName: by_pipeline, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: by_status
          KeySchema: [{AttributeName: by_status, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: !Sub "/plangate/${AWS::StackName}"
      RetentionInDays: !Ref LogRetentionDays

  # A group of their own, so that users' code cannot write among the control functions' lines.
  RunnerLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: !Sub "/plangate/${AWS::StackName}/runners"
      RetentionInDays: !Ref LogRetentionDays

  # ---- The OIDC issuer. CloudFront serves its two documents from a private bucket, and the tick writes them. ----

  IssuerKeyA:
    Type: AWS::KMS::Key
    Condition: HasIssuerKeyA
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: !Sub "plangate ${AWS::StackName}: signs the tokens of jobs"
      KeySpec: RSA_2048
      KeyUsage: SIGN_VERIFY
      KeyPolicy:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}, Action: "kms:*", Resource: "*"}]

  IssuerKeyB:
    Type: AWS::KMS::Key
    Condition: HasIssuerKeyB
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: !Sub "plangate ${AWS::StackName}: signs the tokens of jobs"
      KeySpec: RSA_2048
      KeyUsage: SIGN_VERIFY
      KeyPolicy:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}, Action: "kms:*", Resource: "*"}]

  # CloudFormation cannot delete a bucket that holds anything.
  IssuerBucket:
    Type: AWS::S3::Bucket
    Condition: IsIssuer
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  IssuerBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: IsIssuer
    Properties:
      Bucket: !Ref IssuerBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: cloudfront.amazonaws.com}
            Action: s3:GetObject
            Resource: !Sub "${IssuerBucket.Arn}/.well-known/*"
            Condition: {StringEquals: {"aws:SourceArn": !Sub "arn:${AWS::Partition}:cloudfront::${AWS::AccountId}:distribution/${IssuerDistribution}"}}

  IssuerAccess:
    Type: AWS::CloudFront::OriginAccessControl
    Condition: IsIssuer
    Properties:
      OriginAccessControlConfig:
        Name: !Sub "${AWS::StackName}-${AWS::Region}"
        OriginAccessControlOriginType: s3
        SigningBehavior: always
        SigningProtocol: sigv4

  IssuerDistribution:
    Type: AWS::CloudFront::Distribution
    Condition: IsIssuer
    Properties:
      DistributionConfig:
        Comment: !Sub "plangate ${AWS::StackName}: the OIDC issuer"
        Enabled: true
        Origins:
          - Id: bucket
            DomainName: !GetAtt IssuerBucket.RegionalDomainName
            OriginAccessControlId: !GetAtt IssuerAccess.Id
            S3OriginConfig: {OriginAccessIdentity: ""}
        DefaultCacheBehavior:
          TargetOriginId: bucket
          ViewerProtocolPolicy: https-only
          # AWS's CachingDisabled, so that a new key is served before it signs.
          CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad

  # ---- The API ----

  Api:
    Type: AWS::ApiGatewayV2::Api
    Properties: {Name: !Ref AWS::StackName, ProtocolType: HTTP}

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"

  ApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: ANY /{proxy+}
      AuthorizationType: AWS_IAM
      Target: !Sub "integrations/${ApiIntegration}"

  ApiTokenAuthorizer:
    Type: AWS::ApiGatewayV2::Authorizer
    Condition: TakesTokens
    Properties:
      ApiId: !Ref Api
      Name: tokens
      AuthorizerType: JWT
      IdentitySource: [$request.header.Authorization]
      JwtConfiguration: {Issuer: !Ref JwtIssuer, Audience: [!Ref JwtAudience]}

  ApiTokenRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: TakesTokens
    Properties:
      ApiId: !Ref Api
      RouteKey: ANY /jwt/{proxy+}
      AuthorizationType: JWT
      AuthorizerId: !Ref ApiTokenAuthorizer
      Target: !Sub "integrations/${ApiIntegration}"

  PeopleAuthorizer:
    Type: AWS::ApiGatewayV2::Authorizer
    Condition: ServesPage
    Properties:
      ApiId: !Ref Api
      Name: people
      AuthorizerType: JWT
      IdentitySource: [$request.header.Authorization]
      JwtConfiguration: {Issuer: !Ref ReviewIssuer, Audience: [!Ref ReviewClientId]}

  PeopleRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: ServesPage
    Properties:
      ApiId: !Ref Api
      RouteKey: ANY /people/{proxy+}
      AuthorizationType: JWT
      AuthorizerId: !Ref PeopleAuthorizer
      Target: !Sub "integrations/${ApiIntegration}"

  PageIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt PageFunction.Arn
      PayloadFormatVersion: "2.0"

  # The page holds no data. It signs the person in, and then calls the route above. With no ReviewIssuer it answers 404.
  # The route has no condition: CloudFormation would leave its settings in the stage, which then refuses every update.
  PageRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: GET /review
      AuthorizationType: NONE
      Target: !Sub "integrations/${PageIntegration}"

  PagePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref PageFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*"

  HookIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt HookFunction.Arn
      PayloadFormatVersion: "2.0"

  # The function checks each webhook's signature.
  HookRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /hooks/{connector}
      AuthorizationType: NONE
      Target: !Sub "integrations/${HookIntegration}"

  HookPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref HookFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*"

  ApiStage:
    Type: AWS::ApiGatewayV2::Stage
    # A route must exist before its settings do.
    DependsOn: [HookRoute, PageRoute]
    Properties:
      ApiId: !Ref Api
      StageName: $default
      AutoDeploy: true
      # Anyone can call these two, and must not be able to use up the concurrency that the broker needs.
      RouteSettings:
        "POST /hooks/{connector}":
          ThrottlingBurstLimit: !If [HasWebhookRate, !Ref WebhookRate, !Ref RunnerSlots]
          ThrottlingRateLimit: !If [HasWebhookRate, !Ref WebhookRate, !Ref RunnerSlots]
        # A whole channel may open a notice's link at once, and a sign-in loads the page twice.
        "GET /review": {ThrottlingBurstLimit: 60, ThrottlingRateLimit: 10}

  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ApiFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*"

  ApiUrlParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub "/${AWS::StackName}/api-url"
      Description: How `plangate --stack` finds the API
      Type: String
      Value: !GetAtt Api.ApiEndpoint

  UserPolicy:
    Type: AWS::IAM::ManagedPolicy
    # It is attached outside the stack, and IAM does not delete an attached policy.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Attach it to the people and roles that use this plangate
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource: !Sub "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*"
          - Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/api-url"

  # ---- The run machine ----

  RunMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub "${AWS::StackName}-run"
      DefinitionUri: ../statemachines/run.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        Functions: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}"
      Role: !GetAtt RunMachineRole.Arn
      Tags: {"plangate:stack": !Ref AWS::StackName}

  RunMachineRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: states.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-next"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-lock"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-plan"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-approval"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-apply"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-publish"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-finish"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-script"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-deploy"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-rollback"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-state"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-policy"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-watch"

  # Whoever may start this machine can reject any run, and approve those whose gate asks for no particular person.
  DecideMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub "${AWS::StackName}-decide"
      DefinitionUri: ../statemachines/decide.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        Functions: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}"
      Role: !GetAtt DecideMachineRole.Arn
      Tags: {"plangate:stack": !Ref AWS::StackName}

  DecideMachineRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: states.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-decide"

  # ---- Control functions. They are trusted, and never run users' code. ----

  StagePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What it takes to move a stage, its run and its queues, and to wake the run machine
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt Logs.Arn
          - Effect: Allow
            Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
            Resource: !GetAtt Table.Arn
            Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["run", "stage#*", "lock", "slots#*", "audit", "agenda"]}}
          # No role can delete from the audit trail.
          - Effect: Allow
            Action: dynamodb:DeleteItem
            Resource: !GetAtt Table.Arn
            Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["run", "stage#*", "lock", "slots#*", "agenda"]}}
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !GetAtt Table.Arn
            Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["stage#*", "slots#*"]}}
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub "${Bucket.Arn}/runs/*/spec.json"
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject"]
            Resource: !Sub "${Bucket.Arn}/records/*"
          - Effect: Allow
            Action: ["kms:Decrypt", "kms:GenerateDataKey"]
            Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
            Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-dispatcher"
          # These actions take no resource: the token is the permission.
          - Effect: Allow
            Action: ["states:SendTaskSuccess", "states:SendTaskFailure"]
            Resource: "*"

  OutputsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What it takes to put outputs in the place of expressions
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:GetItem
            Resource: !GetAtt Table.Arn
            Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "settings"]}}
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub "${Bucket.Arn}/outputs/*"
          - Effect: Allow
            Action: kms:Decrypt
            Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
            Condition: {StringEquals: {"kms:EncryptionContext:purpose": outputs}}

  PublishPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What it takes to publish outputs
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
            Resource: !GetAtt Table.Arn
            Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "revision#*", "contents", "agenda"]}}
          - Effect: Allow
            Action: s3:PutObject
            Resource: [!Sub "${Bucket.Arn}/outputs/*", !Sub "${Bucket.Arn}/revisions/*/objects-*"]
          - Effect: Allow
            Action: kms:GenerateDataKey
            Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
            Condition: {StringEquals: {"kms:EncryptionContext:purpose": outputs}}
          - Effect: Allow
            Action: ["ssm:GetParametersByPath", "ssm:PutParameter", "ssm:DeleteParameters"]
            Resource: !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/outputs/*"
          - Effect: Allow
            Action: ["kms:Encrypt", "kms:Decrypt"]
            Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
            Condition: {StringEquals: {"kms:ViaService": !Sub "ssm.${AWS::Region}.amazonaws.com"}}
          - Effect: Allow
            Action: events:PutEvents
            Resource: !Sub "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}"

  ProjectPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What it takes to read the project file
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:GetItem
            Resource: !GetAtt Table.Arn
            Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["settings"]}}
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub "${Bucket.Arn}/project/*"

  ToolsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What it takes to fetch engines and tools, and keep them in the bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject"]
            Resource: [!Sub "${Bucket.Arn}/toolchain/downloads/*", !Sub "${Bucket.Arn}/toolchain/releases/*"]
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
            Condition: {StringLike: {"s3:prefix": ["toolchain/*"]}}
          # The tokens of connectors.
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/secrets/*"

  BuildPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What it takes to launch a runner in CodeBuild
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub "${Bucket.Arn}/runners/*"
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
            Condition: {StringLike: {"s3:prefix": ["runners/*"]}}
          - Effect: Allow
            Action: ["codebuild:StartBuild", "codebuild:BatchGetBuilds"]
            Resource: !GetAtt BuildProject.Arn

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-api"
      Description: Serves the HTTP API
      Handler: api
      Role: !GetAtt ApiRole.Arn
      Environment:
        Variables:
          PLANGATE_ISSUER: !If [IsIssuer, !If [HasIssuerUrl, !Ref IssuerUrl, !Sub "https://${IssuerDistribution.DomainName}"], ""]
          PLANGATE_VPC: !Ref VpcId
      MemorySize: 1024

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref ProjectPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:DeleteItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["pipeline"]}}
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["pipeline", "version#*", "repository", "provisioner", "settings", "run", "receipt#*", "audit", "agenda"]}}
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["run", "runs#*", "lock", "provisioner", "contents", "followed", "revision#*", "version#*", "audit", "agenda"]}}
              # To say why a run is stuck.
              - Effect: Allow
                Action: states:GetExecutionHistory
                Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-run:*"
              # For `doctor` and `selftest`.
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["tick"]}}
              - {Effect: Allow, Action: "kms:DescribeKey", Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]}
              - {Effect: Allow, Action: "lambda:GetAccountSettings", Resource: "*"}
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-broker"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-selftest"
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub "${Table.Arn}/index/*"
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub "${Bucket.Arn}/runs/*"
                  - !Sub "${Bucket.Arn}/pipelines/*"
                  - !Sub "${Bucket.Arn}/outputs/*"
                  - !Sub "${Bucket.Arn}/plans/*/export_json"
                  - !Sub "${Bucket.Arn}/plans/*/export_text"
                  - !Sub "${Bucket.Arn}/plans/*/pulled_*"
                  - !Sub "${Bucket.Arn}/revisions/*/objects-*"
                  # For OPA, which compiles the policies that `configure` sends.
                  - !Sub "${Bucket.Arn}/toolchain/*"
              - Effect: Allow
                Action: ["s3:GetObject", "s3:GetObjectVersion"]
                Resource: !Sub "${Bucket.Arn}/state/*"
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub "${Bucket.Arn}/runs/*/spec.json"
                  - !Sub "${Bucket.Arn}/pipelines/*"
                  - !Sub "${Bucket.Arn}/sources/*"
                  - !Sub "${Bucket.Arn}/toolchain/*"
                  - !Sub "${Bucket.Arn}/pushed/*"
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
                Condition: {StringLike: {"s3:prefix": ["runs/*", "sources/*", "toolchain/*", "pushed/*"]}}
              - Effect: Allow
                Action: s3:ListBucketVersions
                Resource: !GetAtt Bucket.Arn
                Condition: {StringLike: {"s3:prefix": ["state/*"]}}
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": outputs}}
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run"
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/project/*"
              - Effect: Allow
                Action: ["secretsmanager:CreateSecret", "secretsmanager:PutSecretValue"]
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/secrets/*"

  NextFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-next"
      Description: Tells the run machine what a stage does next
      Handler: next
      Role: !GetAtt NextRole.Arn

  NextRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy]

  LockFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-lock"
      Description: Waits for locks and frees them
      Handler: lock
      Role: !GetAtt LockRole.Arn

  LockRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy]

  PlanFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-plan"
      Description: Writes plan jobs and launches their runners
      Handler: plan
      Role: !GetAtt PlanRole.Arn
      Timeout: 300

  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy, !Ref ProjectPolicy, !Ref ToolsPolicy, !Ref BuildPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/runs/*/order-*"
              - Effect: Allow
                Action: kms:GenerateDataKey
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}
              # Surgery reaches a state by its last revision, and a move's second plan takes what the first left.
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["revision#*"]}}
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub "${Bucket.Arn}/revisions/*"
                  - !Sub "${Bucket.Arn}/plans/*/moved"
                  - !Sub "${Bucket.Arn}/plans/*/planned_outputs"
                  - !Sub "${Bucket.Arn}/plans/*/own_state"
              # A plan that has waited is made again from what its first job was told.
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/runs/*/order-*"
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}
              # It makes the empty state, and can overwrite none.
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/state/*"
                Condition: {"Null": {"s3:if-none-match": "false"}}
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-plan-runner"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-preview-runner"
                  # It creates a missing workspace.
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-apply-runner"

  PolicyFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-policy"
      Description: Runs checks and policies on plans
      Handler: policy
      Role: !GetAtt PolicyRole.Arn
      MemorySize: 3008
      Timeout: 180

  PolicyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy, !Ref ProjectPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # To see whose state a plan is made against.
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["backend"]}}
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub "${Bucket.Arn}/runs/*/summary"
                  - !Sub "${Bucket.Arn}/runs/*/order-*"
                  - !Sub "${Bucket.Arn}/plans/*/plan_json"
                  - !Sub "${Bucket.Arn}/plans/*/export_json"
                  - !Sub "${Bucket.Arn}/toolchain/*"
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}

  DecideFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-decide"
      Description: Takes decisions from the console
      Handler: decide
      Role: !GetAtt DecideRole.Arn

  DecideRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy]

  ApprovalFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-approval"
      Description: Opens approvals
      Handler: approval
      Role: !GetAtt ApprovalRole.Arn

  ApprovalRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy]

  ApplyFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-apply"
      Description: Writes apply jobs and launches their runners
      Handler: apply
      Role: !GetAtt ApplyRole.Arn
      Timeout: 300

  ApplyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref ProjectPolicy, !Ref BuildPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "backend", "agenda"]}}
              - Effect: Allow
                Action: kms:GenerateDataKey
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-apply-runner"

  ScriptFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-script"
      Description: Writes script jobs and launches their runners
      Handler: script
      Role: !GetAtt ScriptRole.Arn
      Timeout: 300

  ScriptRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy, !Ref ProjectPolicy, !Ref ToolsPolicy, !Ref BuildPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/runs/*/order-*"
              - Effect: Allow
                Action: kms:GenerateDataKey
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-script-runner"

  DeployFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-deploy"
      Description: Calls the targets of deploy steps
      Handler: deploy
      Role: !GetAtt DeployRole.Arn
      Timeout: 900

  DeployRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - !If
                - HasDeployTargets
                - Effect: Allow
                  Action: ["lambda:GetFunctionConfiguration", "lambda:InvokeFunction", "states:DescribeStateMachine", "states:StartExecution"]
                  Resource: !Ref DeployTargets
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: ["states:DescribeExecution", "states:StopExecution"]
                Resource: "arn:*:states:*:*:execution:*:plangate-*"
              # To give a target the version of a parameter that holds its own run's value.
              - Effect: Allow
                Action: ssm:GetParameterHistory
                Resource: !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/outputs/*"
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:ViaService": !Sub "ssm.${AWS::Region}.amazonaws.com"}}
              # To mask them in a target's error.
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/secrets/*"
              # A pipeline must not reach the parts of any plangate.
              - Effect: Deny
                Action: ["lambda:InvokeFunction", "states:StartExecution"]
                Resource: "*"
                Condition: {"Null": {"aws:ResourceTag/plangate:stack": "false"}}
              - Effect: Deny
                Action: states:StartExecution
                Resource:
                  - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run"
                  - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-decide"

  RollbackFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-rollback"
      Description: Chooses revisions and launches runners to plan them
      Handler: rollback
      Role: !GetAtt RollbackRole.Arn
      MemorySize: 1024
      Timeout: 300

  RollbackRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy, !Ref ProjectPolicy, !Ref ToolsPolicy, !Ref BuildPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/runs/*/order-*"
              - Effect: Allow
                Action: kms:GenerateDataKey
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["revision#*"]}}
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub "${Bucket.Arn}/revisions/*"
                  - !Sub "${Bucket.Arn}/plans/*/planned_outputs"
                  - !Sub "${Bucket.Arn}/plans/*/own_state"
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-plan-runner"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-preview-runner"
                  # It creates a missing workspace.
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-apply-runner"

  StateFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-state"
      Description: Replaces managed state with a file or an earlier version, and renames and forgets identifiers
      Handler: state
      Role: !GetAtt StateRole.Arn
      MemorySize: 2048
      Timeout: 300

  StateRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy, !Ref ProjectPolicy, !Ref PublishPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/pushed/*"
              - Effect: Allow
                Action: ["s3:GetObject", "s3:GetObjectVersion", "s3:PutObject"]
                Resource: !Sub "${Bucket.Arn}/state/*"
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/runs/*/summary"
              # A rename takes the revisions along.
              - Effect: Allow
                Action: ["dynamodb:Query", "dynamodb:DeleteItem"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["revision#*"]}}
              # Without it, a version that does not exist looks forbidden.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn

  PublishFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-publish"
      Description: Records revisions and publishes outputs
      Handler: publish
      Role: !GetAtt PublishRole.Arn
      MemorySize: 1024
      Timeout: 300

  PublishRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy, !Ref PublishPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub "${Bucket.Arn}/runs/*"
                  - !Sub "${Bucket.Arn}/plans/*/source"
                  - !Sub "${Bucket.Arn}/revisions/*"
              - Effect: Allow
                Action: s3:PutObject
                Resource: [!Sub "${Bucket.Arn}/revisions/*", !Sub "${Bucket.Arn}/runs/*/unrecorded-*", !Sub "${Bucket.Arn}/runs/*/fates-*"]
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
                Condition: {StringLike: {"s3:prefix": ["runs/*", "state/*/snapshots/*"]}}
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "backend", "agenda"]}}
              # Of a series of revisions with no changes, only the last two are kept. The condition must take in every
              # key of the transaction that drops one.
              - Effect: Allow
                Action: dynamodb:DeleteItem
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "revision#*", "contents", "agenda"]}}
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}

  FinishFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-finish"
      Description: Ends runs
      Handler: finish
      Role: !GetAtt FinishRole.Arn

  FinishRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "run", "agenda"]}}

  BrokerFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-broker"
      Description: Gives each job to the one runner that claims it
      Handler: broker
      Role: !GetAtt BrokerRole.Arn
      Environment:
        Variables:
          PLANGATE_JOB_ROLE: !GetAtt JobRole.Arn
          PLANGATE_JOB_BOUNDARIES: !Sub "${JobBoundary},${JobIamBoundary}"
          PLANGATE_BUILD_ROLE: !Ref BuildRole
          PLANGATE_ISSUER: !If [IsIssuer, !If [HasIssuerUrl, !Ref IssuerUrl, !Sub "https://${IssuerDistribution.DomainName}"], ""]
          PLANGATE_ISSUER_BUCKET: !If [IsIssuer, !Ref IssuerBucket, ""]
          PLANGATE_ISSUER_KEYS: !Ref IssuerKeys
          PLANGATE_ISSUER_KEY_A: !If [HasIssuerKeyA, !GetAtt IssuerKeyA.Arn, ""]
          PLANGATE_ISSUER_KEY_B: !If [HasIssuerKeyB, !GetAtt IssuerKeyB.Arn, ""]
          PLANGATE_ISSUER_TOKEN_SECONDS: !Ref IssuerTokenSeconds

  # Plan roles trust the broker's role, and alarms are read with those.
  WatchFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-watch"
      Description: Reads the alarms and the checks of a watch step
      Handler: watch
      Role: !GetAtt BrokerRole.Arn
      Timeout: 300

  BrokerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref ProjectPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/secrets/*"
              # The job role, and the roles that pipelines name. Each must also trust this one.
              - Effect: Allow
                Action: ["sts:AssumeRole", "sts:TagSession"]
                Resource: "*"
              # A watch reads its provisioners' last checks.
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner"]}}
              # To see that a build's claim comes from that build.
              - Effect: Allow
                Action: codebuild:BatchGetBuilds
                Resource: !GetAtt BuildProject.Arn
        - !If
          - IsIssuer
          - PolicyName: issuer
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: kms:Sign
                  Resource: [!If [HasIssuerKeyA, !GetAtt IssuerKeyA.Arn, !Ref AWS::NoValue], !If [HasIssuerKeyB, !GetAtt IssuerKeyB.Arn, !Ref AWS::NoValue]]
                - Effect: Allow
                  Action: ["s3:GetObject", "s3:ListBucket"]
                  Resource: [!GetAtt IssuerBucket.Arn, !Sub "${IssuerBucket.Arn}/*"]
          - !Ref AWS::NoValue

  TickFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-tick"
      Description: Sweeps up after whatever died
      Handler: tick
      Role: !GetAtt TickRole.Arn
      Environment:
        Variables:
          PLANGATE_ISSUER: !If [IsIssuer, !If [HasIssuerUrl, !Ref IssuerUrl, !Sub "https://${IssuerDistribution.DomainName}"], ""]
          PLANGATE_ISSUER_BUCKET: !If [IsIssuer, !Ref IssuerBucket, ""]
          PLANGATE_ISSUER_KEYS: !Ref IssuerKeys
          PLANGATE_ISSUER_KEY_A: !If [HasIssuerKeyA, !GetAtt IssuerKeyA.Arn, ""]
          PLANGATE_ISSUER_KEY_B: !If [HasIssuerKeyB, !GetAtt IssuerKeyB.Arn, ""]
      Timeout: 55
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        Schedule: {Type: Schedule, Properties: {Schedule: !Ref TickSchedule}}

  TickRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy, !Ref ProjectPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["agenda"]}}
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub "${Table.Arn}/index/*"
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["tick", "ticket", "agenda"]}}
              - Effect: Allow
                Action: ["states:ListExecutions", "states:StartExecution"]
                Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run"
              - Effect: Allow
                Action: states:DescribeExecution
                Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-run:*"
              # The executions that deploy steps start.
              - Effect: Allow
                Action: states:DescribeExecution
                Resource: "arn:*:states:*:*:execution:*:plangate-*"
              # The tokens of connectors, and what to mask in a deploy target's error.
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/secrets/*"
        - !If
          - IsIssuer
          - PolicyName: issuer
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: kms:GetPublicKey
                  Resource: [!If [HasIssuerKeyA, !GetAtt IssuerKeyA.Arn, !Ref AWS::NoValue], !If [HasIssuerKeyB, !GetAtt IssuerKeyB.Arn, !Ref AWS::NoValue]]
                - Effect: Allow
                  Action: ["s3:GetObject", "s3:ListBucket", "s3:PutObject"]
                  Resource: [!GetAtt IssuerBucket.Arn, !Sub "${IssuerBucket.Arn}/*"]
          - !Ref AWS::NoValue

  DispatcherFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-dispatcher"
      Description: Dispatches the outbox, which holds outputs, events, notices and the runs that triggers call for
      Handler: dispatcher
      Role: !GetAtt DispatcherRole.Arn
      Environment:
        Variables: {PLANGATE_REVIEW_URL: !If [ServesPage, !Sub "${Api.ApiEndpoint}/review", ""]}
      MemorySize: 1024
      Timeout: 300
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  DispatcherRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StagePolicy, !Ref OutputsPolicy, !Ref ProjectPolicy, !Ref ToolsPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Lambda would take a chain of such calls for a loop, and cut it.
              - Effect: Deny
                Action: lambda:InvokeFunction
                Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-dispatcher"
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["agenda", "agenda#groups", "agenda#drift"]}}
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "run", "runs#*", "receipt#*", "audit", "agenda", "thread", "repository", "followed", "pipeline", "version#*"]}}
              # It finds who reads a preview's outputs, and what each repository's webhook last said.
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "run", "webhook", "webhook#*"]}}
              # It has a runner read a repository, with a link to git, and registers the pipelines that are there.
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-plan-runner"
                  - !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-preview-runner"
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-backfill"
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/toolchain/*"
              - Effect: Allow
                Action: ["dynamodb:DeleteItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["pipeline", "followed"]}}
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["version#*"]}}
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/pipelines/*"
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub "${Table.Arn}/index/by_status"
              - Effect: Allow
                Action: s3:GetObject
                Resource: [!Sub "${Bucket.Arn}/pipelines/*", !Sub "${Bucket.Arn}/runs/*/summary", !Sub "${Bucket.Arn}/runs/*/unrecorded-*"]
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/runs/*/spec.json"
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run"
              - Effect: Allow
                Action: ["ssm:GetParametersByPath", "ssm:PutParameter", "ssm:DeleteParameters"]
                Resource: !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/outputs/*"
              - Effect: Allow
                Action: ["kms:Encrypt", "kms:Decrypt"]
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:ViaService": !Sub "ssm.${AWS::Region}.amazonaws.com"}}
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}"
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/secrets/*"

  BackfillFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-backfill"
      Description: Records what is live for the provisioners that an earlier release has applied
      Handler: backfill
      Role: !GetAtt BackfillRole.Arn
      MemorySize: 2048
      Timeout: 240
      EphemeralStorage: {Size: !Ref RunnerDisk}

  BackfillRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["provisioner", "revision#*", "contents"]}}
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["contents"]}}
              - Effect: Allow
                Action: s3:GetObject
                Resource: [!Sub "${Bucket.Arn}/state/*", !Sub "${Bucket.Arn}/revisions/*"]
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/revisions/*/objects-*"
              - Effect: Allow
                Action: ["kms:Decrypt", "kms:GenerateDataKey"]
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:EncryptionContext:purpose": job}}

  HookFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-hook"
      Description: Takes signed webhooks from git hosts
      Handler: hook
      Role: !GetAtt HookRole.Arn
      # GitHub and GitLab wait no longer.
      Timeout: 10
      ReservedConcurrentExecutions: !If [CapsPublicFunctions, !Ref PublicConcurrency, !Ref AWS::NoValue]

  HookRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref ProjectPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["delivery#*", "webhook", "webhook#*", "agenda"]}}
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-dispatcher"
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/secrets/*"

  PageFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-page"
      Description: Serves the review page
      Handler: page
      Role: !GetAtt PageRole.Arn
      Timeout: 3
      ReservedConcurrentExecutions: !If [CapsPublicFunctions, !Ref PublicConcurrency, !Ref AWS::NoValue]
      Environment:
        Variables:
          PLANGATE_REVIEW_ISSUER: !Ref ReviewIssuer
          PLANGATE_REVIEW_CLIENT: !Ref ReviewClientId
          PLANGATE_REVIEW_SCOPES: !Ref ReviewScopes

  PageRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn

  SelftestFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-selftest"
      Description: Hears the events of self-tests, reads their parameters, and erases them
      Handler: selftest
      Role: !GetAtt SelftestRole.Arn

  SelftestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["selftest"]}}
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:DeleteItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["selftest", "provisioner", "contents", "revision#plangate-selftest-*"]}}
              - Effect: Allow
                Action: s3:ListBucketVersions
                Resource: !GetAtt Bucket.Arn
                Condition: {StringLike: {"s3:prefix": ["state/plangate-selftest-*", "revisions/plangate-selftest-*"]}}
              - Effect: Allow
                Action: s3:DeleteObjectVersion
                Resource: [!Sub "${Bucket.Arn}/state/plangate-selftest-*", !Sub "${Bucket.Arn}/revisions/plangate-selftest-*"]
              - Effect: Allow
                Action: ["ssm:GetParameters", "ssm:DeleteParameters"]
                Resource: !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/outputs/plangate-selftest-*"

  SelftestRule:
    Type: AWS::Events::Rule
    Properties:
      EventBusName: !Ref EventBusName
      EventPattern:
        source: [plangate]
        detail-type: [Outputs Published]
        detail: {stack: [!Ref AWS::StackName], provisioner: [{prefix: plangate-selftest-}]}
      Targets: [{Id: selftest, Arn: !GetAtt SelftestFunction.Arn}]

  SelftestPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref SelftestFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt SelftestRule.Arn

  # ---- Runners. Users' code runs here, so their roles can only call the broker. ----

  RunnerPolicy:
    Type: AWS::IAM::ManagedPolicy
    # It is attached outside the stack, and IAM does not delete an attached policy.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: All that a runner may do on its own
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt RunnerLogs.Arn
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-broker"

  NetworkPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: InVpc
    Properties:
      Description: What Lambda needs to put a runner in a VPC, and the runner's own code does not get
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:AssignPrivateIpAddresses
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          - Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition: {"Null": {"lambda:SourceFunctionArn": "false"}}

  PlanRunnerFunction:
    Type: AWS::Serverless::Function
    Condition: HasTenants
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-plan-runner"
      Description: Runs plans
      Handler: runner
      Role: !GetAtt PlanRunnerRole.Arn
      Timeout: !Ref RunnerTimeout
      MemorySize: !Ref RunnerMemory
      EphemeralStorage: {Size: !Ref RunnerDisk}
      TenancyConfig: {TenantIsolationMode: PER_TENANT}
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogGroup: !Ref RunnerLogs}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 900}

  PlanRunnerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref RunnerPolicy, !If [InVpc, !Ref NetworkPolicy, !Ref AWS::NoValue]]

  ApplyRunnerFunction:
    Type: AWS::Serverless::Function
    Condition: HasTenants
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-apply-runner"
      Description: Runs applies
      Handler: runner
      Role: !GetAtt ApplyRunnerRole.Arn
      Timeout: !Ref RunnerTimeout
      MemorySize: !Ref RunnerMemory
      EphemeralStorage: {Size: !Ref RunnerDisk}
      TenancyConfig: {TenantIsolationMode: PER_TENANT}
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogGroup: !Ref RunnerLogs}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 900}

  ApplyRunnerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref RunnerPolicy, !If [InVpc, !Ref NetworkPolicy, !Ref AWS::NoValue]]

  ScriptRunnerFunction:
    Type: AWS::Serverless::Function
    Condition: HasTenants
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-script-runner"
      Description: Runs scripts
      Handler: runner
      Role: !GetAtt ScriptRunnerRole.Arn
      Timeout: !Ref RunnerTimeout
      MemorySize: !Ref RunnerMemory
      EphemeralStorage: {Size: !Ref RunnerDisk}
      TenancyConfig: {TenantIsolationMode: PER_TENANT}
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogGroup: !Ref RunnerLogs}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 900}

  ScriptRunnerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref RunnerPolicy, !If [InVpc, !Ref NetworkPolicy, !Ref AWS::NoValue]]

  PreviewRunnerFunction:
    Type: AWS::Serverless::Function
    Condition: HasTenants
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: plangate}}
    Properties:
      FunctionName: !Sub "${AWS::StackName}-preview-runner"
      Description: Runs previews, whose code may be anyone's
      Handler: runner
      Role: !GetAtt PreviewRunnerRole.Arn
      Timeout: !Ref RunnerTimeout
      MemorySize: !Ref RunnerMemory
      EphemeralStorage: {Size: !Ref RunnerDisk}
      TenancyConfig: {TenantIsolationMode: PER_TENANT}
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogGroup: !Ref RunnerLogs}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 900}

  PreviewRunnerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref RunnerPolicy, !If [InVpc, !Ref NetworkPolicy, !Ref AWS::NoValue]]

  # Each build is given the folder of one release's executable as its source.
  BuildProject:
    Type: AWS::CodeBuild::Project
    Properties:
      Name: !Sub "${AWS::StackName}-runner"
      Description: Runs the jobs that outlast a Lambda
      ServiceRole: !GetAtt BuildRole.Arn
      Artifacts: {Type: NO_ARTIFACTS}
      QueuedTimeoutInMinutes: 480
      Environment:
        Type: LINUX_CONTAINER
        ComputeType: !Ref BuildSize
        Image: aws/codebuild/amazonlinux-x86_64-standard:5.0
        ImagePullCredentialsType: CODEBUILD
      LogsConfig: {CloudWatchLogs: {Status: ENABLED, GroupName: !Ref RunnerLogs}}
      VpcConfig: !If [InVpc, {VpcId: !Ref VpcId, Subnets: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Source:
        Type: S3
        Location: !Sub "${Bucket}/runners/"
        BuildSpec: !Sub |
          version: 0.2
          phases:
            build:
              commands:
                - chmod +x plangate
                - ./plangate --stack ${AWS::StackName} job

  BuildRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: codebuild.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref RunnerPolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["s3:GetObject", "s3:GetObjectVersion"]
                Resource: !Sub "${Bucket.Arn}/runners/*"
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
                Condition: {StringLike: {"s3:prefix": ["runners/*"]}}
              - Effect: Allow
                Action: kms:Decrypt
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
              - !If
                - InVpc
                - Effect: Allow
                  Action:
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:DescribeDhcpOptions
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSecurityGroups
                    - ec2:DescribeSubnets
                    - ec2:DescribeVpcs
                  Resource: "*"
                - !Ref AWS::NoValue
              - !If
                - InVpc
                - Effect: Allow
                  Action: ec2:CreateNetworkInterfacePermission
                  Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*"
                  Condition: {StringEquals: {"ec2:AuthorizedService": codebuild.amazonaws.com}}
                - !Ref AWS::NoValue

  # The broker narrows this role to one job with the tags of its session. A resource whose tag is not set matches nothing.
  JobRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {AWS: !GetAtt BrokerRole.Arn}, Action: ["sts:AssumeRole", "sts:TagSession"]}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/toolchain/*"
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject"]
                Resource: !Sub "${Bucket.Arn}/runs/${!aws:PrincipalTag/plangate-step}/*"
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/${!aws:PrincipalTag/plangate-order}"
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/${!aws:PrincipalTag/plangate-input}"
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/sources/${!aws:PrincipalTag/plangate-source}*"
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/sources/${!aws:PrincipalTag/plangate-source2}*"
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub "${Bucket.Arn}/plans/${!aws:PrincipalTag/plangate-exports}/*/*/export_*"
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub "${Bucket.Arn}/state/${!aws:PrincipalTag/plangate-provisioner}/*"
                  - !Sub "${Bucket.Arn}/cache/${!aws:PrincipalTag/plangate-provisioner}/*"
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
                Condition: {StringLike: {"s3:prefix": "state/${aws:PrincipalTag/plangate-provisioner}/*"}}
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
                Condition: {StringLike: {"s3:prefix": "runs/${aws:PrincipalTag/plangate-step}/*"}}
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject"]
                Resource: !Sub "${Bucket.Arn}/plans/${!aws:PrincipalTag/plangate-step}/*"
                Condition: {StringEquals: {"aws:PrincipalTag/plangate-writes": [plan, preview]}}
              # A preview's code may be anyone's, so it leaves nothing here for a later job.
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/cache/${!aws:PrincipalTag/plangate-provisioner}/*"
                Condition: {StringEquals: {"aws:PrincipalTag/plangate-writes": [plan]}}
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${Bucket.Arn}/state/${!aws:PrincipalTag/plangate-provisioner}/*"
                Condition: {StringEquals: {"aws:PrincipalTag/plangate-writes": [state]}}
              - Effect: Allow
                Action: ["kms:Decrypt", "kms:GenerateDataKey"]
                Resource: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
                Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}

  # The broker passes this with each role of this account that a pipeline names. Its denials beat whatever the role allows.
  JobBoundary:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Keeps the roles of jobs from plangate's own resources
      Path: !Sub "/plangate/${AWS::StackName}/"
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # As a session policy, this grants nothing that the role does not have.
          - {Effect: Allow, Action: "*", Resource: "*"}
          - Effect: Deny
            Action: "*"
            Resource:
              - !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]
              - !GetAtt Bucket.Arn
              - !Sub "${Bucket.Arn}/*"
              - !GetAtt Table.Arn
              - !Sub "${Table.Arn}/*"
              - !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/secrets/*"
              - !Sub "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*"
              - !Sub "arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:project/${BuildProject}"
              - !Sub "arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:build/${BuildProject}:*"
              - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run"
              - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-run:*"
              - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-decide"
              - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-decide:*"
              - !Sub "arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Logs}"
              - !Sub "arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Logs}:*"
              - !Sub "arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${RunnerLogs}"
              - !Sub "arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${RunnerLogs}:*"
              - !Sub "arn:${AWS::Partition}:apigateway:${AWS::Region}::/apis/${Api}*"
              - !If [HasIssuerKeyA, !GetAtt IssuerKeyA.Arn, !Ref AWS::NoValue]
              - !If [HasIssuerKeyB, !GetAtt IssuerKeyB.Arn, !Ref AWS::NoValue]
              - !If [IsIssuer, !Sub "${IssuerBucket.Arn}*", !Ref AWS::NoValue]
              - !If [IsIssuer, !Sub "arn:${AWS::Partition}:cloudfront::${AWS::AccountId}:distribution/${IssuerDistribution}", !Ref AWS::NoValue]
          # The functions.
          - Effect: Deny
            Action: lambda:*
            Resource: "*"
            Condition: {StringEquals: {"aws:ResourceTag/plangate:stack": !Ref AWS::StackName}}
          # Configurations may look these up, read plain outputs and subscribe to the topic.
          - Effect: Deny
            NotAction:
              - cloudformation:Describe*
              - cloudformation:GetTemplate
              - cloudwatch:Describe*
              - events:Describe*
              - sns:Get*
              - sns:List*
              - sns:Subscribe
              - sns:Unsubscribe
              - ssm:GetParameter*
              - ssm:ListTagsForResource
            Resource:
              - !Ref AWS::StackId
              - !Ref Topic
              - !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/api-url"
              - !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/outputs/*"
              - !Sub "arn:${AWS::Partition}:cloudwatch::${AWS::AccountId}:dashboard/${AWS::StackName}-${AWS::Region}"
              - !GetAtt TickFunctionSchedule.Arn
              - !GetAtt NoticeRule.Arn
              - !GetAtt SelftestRule.Arn
              - !GetAtt OutboxAlarm.Arn
              - !GetAtt DriftCheckAlarm.Arn
              - !GetAtt MessageAlarm.Arn
              - !GetAtt RollbackAlarm.Arn
              - !GetAtt SweeperAlarm.Arn

  # The rest of it, since a managed policy holds 6,144 characters.
  JobIamBoundary:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Keeps the roles of jobs from plangate's own roles and policies
      Path: !Sub "/plangate/${AWS::StackName}/"
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            NotAction: ["iam:Get*", "iam:List*"]
            Resource:
              - !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/plangate/${AWS::StackName}/*"
              - !GetAtt RunMachineRole.Arn
              - !GetAtt DecideMachineRole.Arn
              - !GetAtt ApiRole.Arn
              - !GetAtt NextRole.Arn
              - !GetAtt LockRole.Arn
              - !GetAtt PlanRole.Arn
              - !GetAtt PolicyRole.Arn
              - !GetAtt DecideRole.Arn
              - !GetAtt ApprovalRole.Arn
              - !GetAtt ApplyRole.Arn
              - !GetAtt ScriptRole.Arn
              - !GetAtt DeployRole.Arn
              - !GetAtt RollbackRole.Arn
              - !GetAtt StateRole.Arn
              - !GetAtt PublishRole.Arn
              - !GetAtt FinishRole.Arn
              - !GetAtt BrokerRole.Arn
              - !GetAtt TickRole.Arn
              - !GetAtt DispatcherRole.Arn
              - !GetAtt BackfillRole.Arn
              - !GetAtt HookRole.Arn
              - !GetAtt PageRole.Arn
              - !GetAtt SelftestRole.Arn
              - !GetAtt PlanRunnerRole.Arn
              - !GetAtt ApplyRunnerRole.Arn
              - !GetAtt ScriptRunnerRole.Arn
              - !GetAtt PreviewRunnerRole.Arn
              - !GetAtt BuildRole.Arn
              - !GetAtt JobRole.Arn
              - !Ref UserPolicy
              - !Ref StagePolicy
              - !Ref OutputsPolicy
              - !Ref PublishPolicy
              - !Ref ProjectPolicy
              - !Ref ToolsPolicy
              - !Ref BuildPolicy
              - !Ref RunnerPolicy
              - !If [InVpc, !Ref NetworkPolicy, !Ref AWS::NoValue]

  # ---- What people hear and see ----

  Topic:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: !Ref AWS::StackName}

  TopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref Topic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # EventBridge supports no condition here.
          - {Sid: Notices, Effect: Allow, Principal: {Service: events.amazonaws.com}, Action: "sns:Publish", Resource: !Ref Topic}
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic
            Condition: {StringEquals: {"aws:SourceAccount": !Ref AWS::AccountId}}

  NoticeRule:
    Type: AWS::Events::Rule
    Properties:
      EventBusName: !Ref EventBusName
      EventPattern:
        source: [plangate]
        detail-type: [Approval Requested, Run Failed, Drift Changed, Pipeline Problem, Provisioner Expiring]
        detail: {stack: [!Ref AWS::StackName]}
      Targets: [{Id: topic, Arn: !Ref Topic}]

  OutboxAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Drift checks, triggers and notices are 15 minutes behind, or the tick has stopped.
      Namespace: plangate
      MetricName: OutboxDelay
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: breaching
      AlarmActions: [!Ref Topic]

  DriftCheckAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A drift check has waited two hours to start.
      Namespace: plangate
      MetricName: DriftCheckDelay
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 7200
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  MessageAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A notice, a comment or a triggered run was given up. The log group says which.
      Namespace: plangate
      MetricName: MessagesAbandoned
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  RollbackAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A rollback has failed.
      Namespace: plangate
      MetricName: RollbacksFailed
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  SweeperAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweeper keeps failing, so a run may not end.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref TickFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub "${AWS::StackName}-${AWS::Region}"
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Runs", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["AWS/States", "ExecutionsStarted", "StateMachineArn", "${RunMachine}"],
            ["AWS/States", "ExecutionsSucceeded", "StateMachineArn", "${RunMachine}"],
            ["plangate", "RunsFailed", "Stack", "${AWS::StackName}"],
            ["plangate", "RollbacksFailed", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Drift checks", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["plangate", "DriftClean", "Stack", "${AWS::StackName}"],
            ["plangate", "DriftFound", "Stack", "${AWS::StackName}"],
            ["plangate", "DriftErrors", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Delays in seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["plangate", "OutboxDelay", "Stack", "${AWS::StackName}"],
            ["plangate", "DriftCheckDelay", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Faults", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["AWS/ApiGateway", "5xx", "ApiId", "${Api}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${TickFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${BrokerFunction}"],
            ["plangate", "MessagesAbandoned", "Stack", "${AWS::StackName}"]]}}
        ]}

Outputs:
  ApiUrl: {Description: The value for PLANGATE_URL, Value: !GetAtt Api.ApiEndpoint}
  ReviewUrl: {Condition: ServesPage, Description: The review page, Value: !Sub "${Api.ApiEndpoint}/review"}
  Issuer:
    Condition: IsIssuer
    Description: What Google Cloud, Azure and Vault must trust
    Value: !If [HasIssuerUrl, !Ref IssuerUrl, !Sub "https://${IssuerDistribution.DomainName}"]
  UserPolicyArn: {Description: The IAM policy for plangate's users, Value: !Ref UserPolicy}
  RunnerPolicyArn: {Description: The IAM policy for the hosts of pools, Value: !Ref RunnerPolicy}
  BucketName: {Value: !Ref Bucket}
  TableName: {Value: !Ref Table}
  KeyArn: {Value: !If [MakesKey, !GetAtt Key.Arn, !Ref ExistingKeyArn]}
  RunMachineArn: {Value: !Ref RunMachine}
  DecideMachineArn: {Value: !Ref DecideMachine}
  BrokerRoleArn: {Description: What the roles of pipelines must trust, Value: !GetAtt BrokerRole.Arn}
  TopicArn: {Description: "Subscribe to it for approvals, failures, drift and alarms", Value: !Ref Topic}
