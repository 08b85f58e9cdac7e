"""Runs the pinned MiniStack, patched to behave as AWS does wherever plangate depends on it."""

import os

from ministack import app

from . import faults
from .patches import builds, functions, machines, permissions, services

for patches in (builds, functions, machines, permissions, services, faults):
    patches.apply()

try:
    app.main()
finally:
    functions.end_all()
    builds.end_all()
# Executions that wait have threads, which would keep the process alive.
os._exit(0)
