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
  ApplyPolicyArns:
    Type: CommaDelimitedList
    Description: What an apply may do.

Resources:
  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub "${AWS::StackName}-plan"
      ManagedPolicyArns: !Ref PlanPolicyArns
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
