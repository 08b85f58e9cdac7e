"""CloudWatch: metrics from log lines in the embedded format, a function's errors, and alarms that go by periods."""

import contextlib
import json
import operator
import threading
import time
from typing import Any

from ministack.services import cloudwatch, lambda_svc

from . import Function, around

STATISTICS: dict[str, Any] = {"Maximum": max, "Sum": sum}
COMPARISONS = {"GreaterThanThreshold": operator.gt}
MISSING_DATA_BREACHES = {"breaching": True, "notBreaching": False}


def extract_metrics(log: str) -> None:
    """A line that does not follow the format gives no metric, and no error."""
    for line in log.splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line) if '"_aws"' in line else {}
            for directive in entry["_aws"]["CloudWatchMetrics"]:
                for names in directive["Dimensions"]:
                    dimensions = {name: entry[name] for name in names}
                    for name in (metric["Name"] for metric in directive["Metrics"]):
                        cloudwatch.record_metric(directive["Namespace"], name, entry[name], dimensions=dimensions)


def period_of(alarm: Any) -> float:
    return float(alarm["Period"])


def is_breached(alarm: Any) -> bool:
    """In each of its last periods, by the metric with exactly its dimensions."""
    dimensions = cloudwatch._dims_key(cloudwatch._dims_from_list(alarm["Dimensions"]))
    points = cloudwatch._metric_bucket((alarm["Namespace"], alarm["MetricName"], dimensions))
    period, now = period_of(alarm), time.time()
    by_period: list[list[float]] = [[] for _ in range(alarm["EvaluationPeriods"])]
    for point in reversed(points):
        periods_ago = int(max(0, now - point["Timestamp"]) / period)
        if periods_ago >= len(by_period):
            break
        by_period[periods_ago].append(point["Value"])
    statistic, exceeds = STATISTICS[alarm["Statistic"]], COMPARISONS[alarm["ComparisonOperator"]]
    return all(
        exceeds(statistic(values), alarm["Threshold"]) if values else MISSING_DATA_BREACHES[alarm["TreatMissingData"]]
        for values in by_period
    )


def watch() -> None:
    while True:
        time.sleep(2)
        for alarm in list(cloudwatch._alarms.values()):
            # One of the user's own may have settings that the template's do not.
            with contextlib.suppress(KeyError):
                before, state = alarm["StateValue"], "ALARM" if is_breached(alarm) else "OK"
                if state != before:
                    alarm["StateValue"] = state
                    cloudwatch._dispatch_alarm_actions(alarm, before, state, "Its last periods say so")


def apply() -> None:
    # The emulator's own goes by no dimension or period, and counts no error of an event.
    around(cloudwatch, "_evaluate_alarm")(lambda *_: None)
    around(lambda_svc, "_emit_lambda_metrics")(lambda *_, **__: None)

    @around(lambda_svc, "_execute_function_dispatch")
    def _(original: Function, function: Any, config: Any, *rest: Any) -> Any:
        result = original(function, config, *rest)
        extract_metrics(result.get("log") or "")
        if result.get("error"):
            cloudwatch.record_metric("AWS/Lambda", "Errors", 1, dimensions={"FunctionName": config["FunctionName"]})
        return result

    threading.Thread(target=watch, daemon=True).start()
