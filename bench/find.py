"""How long `find` takes in a large fleet."""

import json
import random
import time
from typing import Any

from .stack import Stack

PROVISIONERS = 1000
RESOURCES = """
variable "name" {}
resource "terraform_data" "many" { count = 199 }
resource "random_pet" "one" {}
output "id" { value = random_pet.one.id }
"""
# Of each id and each ARN, as a provisioner's record of what it has live keeps them.
MARK_BYTES = 3


def copy_records(stack: Stack, name: str) -> None:
    """Gives the applied provisioner's records to the rest of the fleet, each with 200 ids and 200 ARNs of its own."""
    table = stack.client("dynamodb")
    where = {"TableName": table.list_tables()["TableNames"][0]}
    chance = random.Random(1)
    for partition in ("provisioner", "contents"):
        item = table.get_item(**where, Key={"pk": {"S": partition}, "sk": {"S": name}})["Item"]
        for number in range(1, PROVISIONERS):
            other = f"copy-{number}"
            document = json.loads(item["body"]["S"])
            if partition == "contents":
                document["value"] |= {"provisioner": other, "id_marks": chance.randbytes(400 * MARK_BYTES).hex()}
            else:
                document["value"]["id"] = other
            table.put_item(**where, Item=item | {"sk": {"S": other}, "body": {"S": json.dumps(document)}})


def find(stack: Stack) -> dict[str, Any]:
    """In seconds, the median of five, with how many provisioners are found."""
    name = stack.register(RESOURCES)
    stack.plangate("run", name)
    copy_records(stack, name)

    def timed(*criteria: str) -> dict[str, float]:
        seconds = []
        for _ in range(5):
            began = time.monotonic()
            found = stack.plangate("find", *criteria)
            seconds.append(time.monotonic() - began)
        return {"seconds": round(sorted(seconds)[2], 2), "found": len(found)}

    with stack.switched_on("network"):
        return {
            "id": timed("--id", stack.plangate("outputs", name, "id")),
            "provider": timed("--provider", "random"),
            "module": timed("--module", "none"),
        }
