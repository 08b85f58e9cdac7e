//! Metrics, as log lines in CloudWatch's embedded format.

use serde_json::{Value, json};

use super::Control;

impl Control {
    /// The stack is the only dimension, since each further one is billed. `context` can be searched in the log.
    pub fn measure(&self, name: &str, value: u64, mut context: Value) {
        let metrics = json!([{"Namespace": "plangate", "Dimensions": [["Stack"]], "Metrics": [{"Name": name}]}]);
        context["_aws"] =
            json!({"Timestamp": self.now().0.as_millisecond(), "CloudWatchMetrics": metrics});
        (context["Stack"], context[name]) = (self.settings.stack.as_str().into(), value.into());
        (self.ports.metrics)(context);
    }
}
