AWSTemplateFormatVersion: "2010-09-09"
Description: The plan and apply roles that plangate assumes in a target account. They have fixed names, so deploy with CAPABILITY_NAMED_IAM.

Parameters:
  BrokerRoleArn:
    Type: String
    Description: That output of the plangate stack.
    AllowedPattern: "^arn:[^:]+:iam::[0-9]{12}:role/.+"
  PlanPolicyArns:
    Type: CommaDelimitedList
    Description: What a plan may do. It must read all that the configuration manages, and write nothing. plangate keeps both roles from its own resources.
    Default: arn:aws:iam::aws:policy/ReadOnlyAccess
  PlanSecretArns:
    Type: CommaDelimitedList
    Description: The secrets whose values a plan may read, as it must to plan a version of one. `*` matches any text. Whoever can start a preview can read them too.
    Default: ""
  ApplyPolicyArns:
    Type: CommaDelimitedList
    Description: What an apply may do.

Conditions:
  PlansSecrets: !Not [!Equals [!Join ["", !Ref PlanSecretArns], ""]]

Resources:
  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub "${AWS::StackName}-plan"
      ManagedPolicyArns: !Ref PlanPolicyArns
      # What a plan needs, and ReadOnlyAccess lacks.
      Policies:
        - PolicyName: encrypted
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # For a state under a key of your own. It opens only objects that the role may read.
              - Effect: Allow
                Action: kms:Decrypt
                Resource: "*"
                Condition: {StringLike: {"kms:ViaService": "s3.*.amazonaws.com"}}
              - !If
                - PlansSecrets
                - {Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: !Ref PlanSecretArns}
                - !Ref AWS::NoValue
              - !If
                - PlansSecrets
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: "*"
                  Condition: {StringLike: {"kms:ViaService": "secretsmanager.*.amazonaws.com"}}
                - !Ref AWS::NoValue
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {AWS: !Ref BrokerRoleArn}, Action: "sts:AssumeRole"}]

  ApplyRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub "${AWS::StackName}-apply"
      ManagedPolicyArns: !Ref ApplyPolicyArns
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {AWS: !Ref BrokerRoleArn}, Action: "sts:AssumeRole"}]

Outputs:
  Roles:
    Description: The provisioner's `roles`
    Value: !Sub '{plan: "${PlanRole.Arn}", apply: "${ApplyRole.Arn}"}'
