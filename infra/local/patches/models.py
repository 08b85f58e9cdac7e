"""Checks each request against its service's model, as botocore carries it: members, types, sizes, patterns, choices."""

import base64
import functools
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote

import botocore.session
import regex
from ministack import app
from ministack.core.responses import error_response_json, error_response_xml

from . import Function, around, findings

# Every service that plangate calls, by its name in a signature, with botocore's name for it.
SERVICES = {
    "codebuild": "codebuild",
    "dynamodb": "dynamodb",
    "events": "events",
    "kms": "kms",
    "lambda": "lambda",
    "s3": "s3",
    "secretsmanager": "secretsmanager",
    "ssm": "ssm",
    "states": "stepfunctions",
    "sts": "sts",
}
TYPES: dict[str, Any] = {"structure": dict, "map": dict, "list": list, "string": str, "blob": str, "boolean": bool}
WHOLE_NUMBERS = ("integer", "long")


@functools.cache
def model(service: str) -> Any:
    return botocore.session.get_session().get_service_model(SERVICES[service])


def has_type(kind: str, value: Any) -> bool:
    return isinstance(value, int if kind in WHOLE_NUMBERS else TYPES.get(kind, object))


def size_of(shape: Any, value: Any) -> Any:
    if shape.type_name == "blob":
        return len(base64.b64decode(value))
    return value if isinstance(value, int | float) else len(value)


def violations(shape: Any, value: Any, place: str) -> Iterator[str]:
    """They never quote a value, which may be a secret."""
    kind, rules = shape.type_name, shape.metadata
    if not has_type(kind, value):
        yield f"{place} is not of type {kind}"
        return
    if "min" in rules and size_of(shape, value) < rules["min"]:
        yield f"{place} is under its minimum of {rules['min']}"
    if "max" in rules and size_of(shape, value) > rules["max"]:
        yield f"{place} is over its maximum of {rules['max']}"
    if "enum" in rules and value not in rules["enum"]:
        yield f"{place} is not one of its choices"
    if kind == "string" and "pattern" in rules and not regex.fullmatch(rules["pattern"], value, regex.DOTALL):
        yield f"{place} does not match {rules['pattern']}"
    if kind == "structure" and not shape.is_document_type:
        given = {name: member for name, member in value.items() if member is not None}
        yield from (f"{place}.{name} is missing" for name in shape.required_members if name not in given)
        yield from (f"{place}.{name} is unknown" for name in given if name not in shape.members)
        for name in given.keys() & shape.members.keys():
            yield from violations(shape.members[name], given[name], f"{place}.{name}")
    elif kind == "list":
        for item in value:
            yield from violations(shape.member, item, f"{place}[]")
    elif kind == "map":
        for key, item in value.items():
            yield from violations(shape.key, key, f"a key of {place}")
            yield from violations(shape.value, item, f"a value of {place}")


def from_text(shape: Any, text: str) -> Any:
    if shape.type_name in WHOLE_NUMBERS and regex.fullmatch(r"-?\d+", text):
        return int(text)
    return {"true": True, "false": False}.get(text, text) if shape.type_name == "boolean" else text


def from_form(shape: Any, form: dict[str, str], name: str) -> Any:
    """The value that a form gives under `name`, such as `Tags` for `Tags.member.1.Key`. None if it gives none."""
    if shape.type_name == "list":
        items: list[Any] = []
        while (item := from_form(shape.member, form, f"{name}.member.{len(items) + 1}")) is not None:
            items.append(item)
        return items or None
    if shape.type_name == "structure":
        members = {key: from_form(inner, form, f"{name}.{key}".lstrip(".")) for key, inner in shape.members.items()}
        return {key: value for key, value in members.items() if value is not None} or None
    return from_text(shape, form[name]) if name in form else None


@functools.cache
def routes(service: str, method: str) -> list[tuple[Any, Any, dict[str, str]]]:
    """Each operation with the pattern of its path and the query that marks it."""
    found = []
    for operation in map(model(service).operation_model, model(service).operation_names):
        path, _, marks = operation.http["requestUri"].partition("?")
        pattern = regex.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", regex.sub(r"\{(\w+)\+\}", r"(?P<\1>.+)", path))
        if operation.http["method"] == method and operation.input_shape:
            marked = dict(parse_qsl(marks, keep_blank_values=True))
            found.append((operation, regex.compile(f"{pattern.rstrip('/')}/?"), marked))
    return found


def read_rest(service: str, method: str, path: str, headers: Any, query: Any) -> Iterator[str]:
    """Checks the path, the query and the headers. The bodies are objects and events, which have no model."""
    query = {name: value[0] if isinstance(value, list) else value for name, value in query.items()}
    candidates = []
    for operation, pattern, marks in routes(service, method):
        match = pattern.fullmatch(path)
        if not match or any(name not in query for name in marks):
            continue
        places = {"uri": {name: unquote(text) for name, text in match.groupdict().items()}, "querystring": query}
        given, wanted = {}, set()
        for name, member in operation.input_shape.members.items():
            location, wire_name = member.serialization.get("location"), member.serialization.get("name", name)
            text = headers.get(wire_name.lower()) if location == "header" else places.get(location, {}).get(wire_name)
            if text is not None and member.type_name not in ("list", "timestamp"):
                given[name] = from_text(member, text)
            if location and name in operation.input_shape.required_members:
                wanted.add(name)
        if wanted <= given.keys():
            candidates.append((len(marks) + len(wanted), operation, given))
    if candidates:
        _, operation, given = max(candidates, key=lambda candidate: candidate[0])
        for name, value in given.items():
            yield from violations(operation.input_shape.members[name], value, f"{operation.name}.{name}")


def check(service: str, method: str, path: str, headers: Any, body: bytes, query: Any) -> list[str]:
    if service in ("s3", "lambda"):
        return list(read_rest(service, method, path, headers, query))
    form = dict(parse_qsl(body.decode(), keep_blank_values=True)) if service == "sts" else {}
    name = form.get("Action") or headers.get("x-amz-target", "").rpartition(".")[2]
    if name not in model(service).operation_names:
        return [f"there is no operation {name}"]
    shape = model(service).operation_model(name).input_shape
    return list(violations(shape, (from_form(shape, form, "") or {}) if form else json.loads(body), name))


def apply() -> None:
    @around(app, "_dispatch_service_request")
    async def _(original: Function, method: str, path: str, headers: Any, body: bytes, query: Any, *rest: Any) -> Any:
        findings.request.set((path, body))
        scope = headers.get("authorization", "").split("/")
        service = scope[3] if len(scope) > 3 else ""
        if service not in SERVICES or not (found := check(service, method, path, headers, body, query)):
            return await original(method, path, headers, body, query, *rest)
        message = "; ".join(found)
        if findings.is_stacks(principal := findings.caller(headers)):
            findings.record(f"{principal} broke the model of {service}: {message}")
        if service in ("s3", "sts"):
            return error_response_xml("ValidationError", message, 400)
        return error_response_json("ValidationException", message, 400)
