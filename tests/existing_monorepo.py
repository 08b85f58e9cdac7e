"""Makes the emulator an AWS account that has never had plangate, for a reader of docs/getting-started.md.

Usage: existing_monorepo.py HOME ENGINE, with the local stack's exports. HOME gets AWS credentials for two people, and
the repository `infra`. The bare engine has applied all of that into an S3 backend, but for one change to production.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import boto3

HOME, ENGINE = Path(sys.argv[1]), sys.argv[2]
EXAMPLE = Path(__file__).parent.parent / "examples/monorepo"
BUCKET = "acme-state"
EVERYTHING = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
BACKEND = """terraform {{
  backend "s3" {{
    bucket = "{bucket}"
    key    = "{root}.tfstate"
    region = "us-east-1"
  }}
}}
"""
READ_NETWORK = f"""  backend   = "s3"
  workspace = var.env
  config = {{
    bucket = "{BUCKET}"
    key    = "network.tfstate"
    region = "us-east-1"
  }}
"""


def remove_plangate():
    formation = boto3.client("cloudformation")
    formation.delete_stack(StackName="plangate")
    formation.get_waiter("stack_delete_complete").wait(StackName="plangate", WaiterConfig={"Delay": 1})


def profile(name, user):
    iam = boto3.client("iam")
    iam.create_user(UserName=user)
    iam.put_user_policy(UserName=user, PolicyName="everything", PolicyDocument=json.dumps(EVERYTHING))
    key = iam.create_access_key(UserName=user)["AccessKey"]
    return f"[{name}]\naws_access_key_id = {key['AccessKeyId']}\naws_secret_access_key = {key['SecretAccessKey']}\n"


def apply_with_the_bare_engine(root):
    (root / "backend.tf").write_text(BACKEND.format(bucket=BUCKET, root=root.name))
    main = root / "main.tf"
    main.write_text(re.sub(r'(?s)  backend = "local".*?\n  }\n', READ_NETWORK, main.read_text()))
    commands = [["init"]]
    for name in ("dev", "prod"):
        commands += [["workspace", "new", name], ["apply", "-auto-approve", f"-var-file=env/{name}.tfvars"]]
    for arguments in commands:
        subprocess.run([ENGINE, *arguments], cwd=root, check=True, stdout=subprocess.DEVNULL)


remove_plangate()
(HOME / ".aws").mkdir()
(HOME / ".aws/credentials").write_text(profile("default", "ada") + profile("reviewer", "reviewer"))
boto3.client("s3").create_bucket(Bucket=BUCKET)
shutil.copytree(EXAMPLE, HOME / "infra")
for name in ("network", "app", "dns"):
    apply_with_the_bare_engine(HOME / "infra/stacks" / name)
(HOME / "infra/stacks/dns/env/prod.tfvars").write_text('env = "www"\n')
