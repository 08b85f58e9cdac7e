"""The stand-in for HCP Terraform, with what `migrate` reads besides: variables, their sets, and run triggers.

Lists come in pages, the API takes 30 requests a second, and `/changes` lists the requests that were not a GET.
"""

import time
from collections import deque

import hcp
from hcp import RECORDS, Record, Refusal, find, newest_first, one, organization, route

RECENT, CHANGES = deque(maxlen=30), []


def page(request, documents):
    number, size = int(request.query.get("page[number]", 1)), min(int(request.query.get("page[size]", 20)), 100)
    following = number + 1 if number * size < len(documents) else None
    pages = {"current-page": number, "next-page": following, "total-count": len(documents)}
    return 200, {"data": documents[(number - 1) * size : number * size], "meta": {"pagination": pages}}


def variables_of(owner):
    def shown(variable):
        return variable.document() | {"attributes": variable | ({"value": None} if variable["sensitive"] else {})}

    return [shown(variable) for variable in newest_first("vars", "configurable", owner)]


def add_variable(owner, attributes):
    return one(Record("vars", "var", {"hcl": False, "sensitive": False} | attributes, {"configurable": owner}), 201)


@route("GET", "/changes")
def changes(request):
    return 200, CHANGES


@route("GET", "/api/v2/organizations/*/workspaces")
def list_workspaces(request, name):
    return page(request, [w.document() for w in newest_first("workspaces", "organization", organization(name))])


# It goes before the plain stand-in's own list, which has one page.
hcp.ROUTES.insert(0, hcp.ROUTES.pop())


@route("POST", "/api/v2/workspaces/*/vars")
def create_variable(request, key):
    return add_variable(find("workspaces", key), request.attributes)


@route("GET", "/api/v2/workspaces/*/vars")
def list_variables(request, key):
    return 200, {"data": variables_of(find("workspaces", key))}


@route("POST", "/api/v2/organizations/*/varsets")
def create_set(request, name):
    attributes = {"global": False, "priority": False} | request.attributes
    varset = Record("varsets", "varset", attributes, {"organization": organization(name)})
    related = request.data.get("relationships", {})
    varset.scopes = {kind: related.get(kind, {"data": []}) for kind in ("workspaces", "projects")}
    for variable in related.get("vars", {}).get("data", []):
        add_variable(varset, variable["attributes"])
    return one(varset, 201)


@route("GET", "/api/v2/organizations/*/varsets")
def list_sets(request, name):
    sets = newest_first("varsets", "organization", organization(name))
    return page(request, [varset.document() | {"relationships": varset.scopes} for varset in sets])


@route("GET", "/api/v2/varsets/*/relationships/vars")
def list_variables_of_set(request, key):
    return page(request, variables_of(find("varsets", key)))


@route("POST", "/api/v2/workspaces/*/run-triggers")
def create_run_trigger(request, key):
    source = find("workspaces", request.data["relationships"]["sourceable"]["data"]["id"])
    links = {"workspace": find("workspaces", key), "sourceable": source}
    return one(Record("run-triggers", "rt", {"sourceable-name": source["name"]}, links), 201)


@route("GET", "/api/v2/workspaces/*/run-triggers")
def list_run_triggers(request, key):
    end = {"inbound": "workspace", "outbound": "sourceable"}.get(request.query.get("filter[run-trigger][type]"))
    if not end:
        raise Refusal(400, "the filter is required")
    return page(request, [trigger.document() for trigger in newest_first("run-triggers", end, RECORDS[key])])


@route("GET", "/api/v2/configuration-versions/*/download")
def download_configuration(request, key):
    return 307, find("configuration-versions", key).archive.url


def dispatch(request, path, plain=hcp.Handler.dispatch):
    if path.startswith("/api/"):
        if len(RECENT) == RECENT.maxlen and time.monotonic() - RECENT[0] < 1:
            raise Refusal(429, "Too many requests")
        RECENT.append(time.monotonic())
    if request.command != "GET":
        CHANGES.append(f"{request.command} {path}")
    return plain(request, path)


if __name__ == "__main__":
    hcp.Handler.dispatch = dispatch
    hcp.main()
