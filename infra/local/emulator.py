"""Runs the pinned MiniStack, patched to behave as AWS does wherever plangate depends on it."""

import os

from ministack import app

from . import faults, measuring
from .patches import (
    accounts,
    alarms,
    builds,
    formation,
    functions,
    gateway,
    history,
    issuer,
    keys,
    machines,
    models,
    parameters,
    permissions,
    restart,
    sandboxes,
    services,
    speed,
    trail,
)

for patches in (alarms, builds, formation, functions, gateway, issuer, keys, machines, parameters):
    patches.apply()
for patches in (accounts, permissions, restart, sandboxes, services, speed, trail):
    patches.apply()
# These wrap what the others have patched. A request meets the injected faults first, and then its service's model.
for patches in (history, models, faults, measuring):
    patches.apply()

try:
    app.main()
finally:
    sandboxes.end_all()
    builds.end_all()
# Executions that wait have threads, which would keep the process alive.
os._exit(0)
